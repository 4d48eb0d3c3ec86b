"""StarCraft II as one of the pool's engines. A step lasts until either agent's delay is over."""

import time
import uuid
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from envs_bridged.engine import STATS, Engine, Record
from rtsjax.base.errors import UserError

from . import actions, session
from .client import Client
from .features import AgentSeat, FeatureSizes, Observer
from .install import SUFFIX
from .session import LEVELS, LOOPS_A_SECOND, Session, win_reward
from .tables import GameData, Tables

BOTS = ("random", *LEVELS)
HUMAN = "human"
RELAUNCH = 10  # Games, after which its processes are renewed. They grow with each.
SPOOLED = 16  # Replays that wait in the spool.


@dataclass
class StarCraft2Engine(Engine):
    """A start has `seed`, `bots` and a `token`, which tells games of one seed apart."""

    tables: Tables
    sizes: FeatureSizes
    situations: Sequence[str]
    seats: int
    maps: Sequence[Path]
    opponents: Sequence[str]
    races: Sequence[str]
    opponent_races: Sequence[str]  # Of the built-in AI, or of a human.
    loops: int
    spool: Path  # Its latest replays wait here, in case they are asked for.
    replays: Path | None  # A folder that keeps every replay.
    servers: Sequence[str]
    timeout: float
    realtime: bool = False
    clients: list[Client] = field(default_factory=list, init=False)

    def start(self) -> None:
        self._games = 0
        self._saved = deque[Path]()
        self._game_data: dict[Path, GameData] = {}
        self._connect(1)

    def reset(self, start: Record) -> Record:
        seed = int(start["seed"])
        rng = self._rng = np.random.default_rng(seed)
        area = self.maps[int(rng.integers(len(self.maps)))]
        races = [rng.choice(each) for each in (self.races, self.races, self.opponent_races)]
        drivers = [None if bot < 0 else BOTS[bot] for bot in start["bots"]]
        self.drivers = drivers = [*drivers, rng.choice(self.opponents)][:2]
        places = [place for place, name in enumerate(drivers) if name not in (*LEVELS, HUMAN)]
        if not places:
            raise UserError("The built-in AI plays only against a policy or `random`.")
        level = next((name for name in drivers if name in LEVELS), None)
        self._leave()
        clients = self._connect(1 if level else 2)
        races = [races[0], races[3 - len(places)]]
        ids = session.join(clients, area, races, level=level, seed=seed, realtime=self.realtime)
        self._shared = not level
        self.session = game = Session(clients[: len(places)], ids, self.realtime)
        if area not in self._game_data:  # A map may bring its own balance.
            self._game_data[area] = GameData(self.tables, clients[0].ask("data", **session.TABLES))
        self.agents: dict[int, AgentSeat] = {}  # By their place among the two players.
        for place, *own in zip(places, game.infos, ids, game.seen, strict=False):
            observer = Observer(self._game_data[area], self.sizes, *own)
            self.agents[place] = AgentSeat(observer, area.stem, self.situations)
        self._replay = self.spool / replay_name(start)
        self._end = game.loop + self.loops
        return self._frame(game.loop, {}, {})

    def step(self, orders: Record) -> Record:
        game = self.session
        meant = {}
        counts = {"orders": 0, "orders_failed": 0}
        for number, (place, agent) in enumerate(self.agents.items()):
            if game.loop < agent.due:
                continue
            if self.drivers[place]:
                action = meant[place] = actions.at_random(agent.observer, agent.view, self._rng)
            else:
                action = meant[place] = orders["action"][place, 0]
            command = actions.decode(agent.observer, action)
            failed = bool(command and not game.order(number, command))
            actions.remember(agent.observer, action, failed)
            agent.due = game.loop + agent.observer.last.delay
            counts["orders"] += bool(command)
            counts["orders_failed"] += failed
        before = game.loop
        agents = self.agents.values()
        responses = game.advance(min(self._end, *(agent.due for agent in agents)))
        for agent, response in zip(agents, responses, strict=True):
            if response.action_errors and not agent.observer.last.failed:  # Such as a blocked site.
                agent.observer.last = agent.observer.last._replace(failed=True)
                counts["orders_failed"] += 1
        frame = self._frame(before, meant, counts)
        if frame["truncated"] or game.over:
            self.save_replay()
        return frame

    def save_replay(self) -> Path:
        data = self.session.clients[0].ask("save_replay").data
        self._replay.write_bytes(data)
        self._saved.append(self._replay)
        if len(self._saved) > SPOOLED and (old := self._saved.popleft()) not in self._saved:
            old.unlink(missing_ok=True)
        if self.replays:
            name = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:8]}{SUFFIX}"
            (self.replays / name).write_bytes(data)
        return self._replay

    def close(self) -> None:
        while self.clients:
            self.clients.pop().close()

    def _connect(self, count: int) -> list[Client]:
        while len(self.clients) < count:
            human = bool(self.clients) and HUMAN in self.opponents
            self.clients.append(Client(self.servers, self.timeout, human=human))
        return self.clients[:count]

    def _leave(self) -> None:
        """A game against the AI gives way to the next. One of two agents has to be left."""
        if self._games and self._shared:
            session.ask_all(self.clients, "leave_game")
        if self._games and not (self.servers or self._games % RELAUNCH):
            self.close()
        self._games += 1

    def _frame(self, before: int, meant: dict[int, Any], counts: dict[str, int]) -> Record:
        game = self.session
        places = range(self.seats)
        agents = zip(self.agents.items(), game.seen, strict=True)
        views = {place: agent.observe(seen) for (place, agent), seen in agents}
        first, agent = next(iter(self.agents.items()))
        for place in {0, 1} - views.keys():  # Nothing is known of the built-in AI.
            views[place] = {name: np.zeros_like(x) for name, x in views[first].items()}
        frame = {name: np.stack([views[place][name] for place in places]) for name in views[0]}
        frame["present"][:, 0] = True
        frame["secrets"] = np.stack([views[1 - place]["secrets"] for place in places])
        frame |= {name: x.sum() for name, x in frame.items() if name.startswith(STATS)}
        score = win_reward(game.results.get(agent.observer.player))
        scores = np.array([score if place == first else -score for place in places])
        idle = actions.idle(agent.observer)
        return frame | {
            **{STATS + name: count for name, count in counts.items()},
            "reward": scores[:, None],
            "terminated": np.full(self.seats, bool(game.results)),
            "place": 1 + (scores < 0 if self.seats == 2 else scores < 1),  # Two seats can draw.
            "truncated": game.over or game.loop >= self._end,
            "elapsed": np.full(self.seats, (game.loop - before) / LOOPS_A_SECOND),
            "meant": np.stack([meant.get(place, idle) for place in places])[:, None],
        }


def replay_name(start: Record) -> str:
    return f"{int(start['seed'])}-{int(start['token'])}{SUFFIX}"
