"""StarCraft II's `env.*` keys, and the engine and the sizes that they describe."""

import re
import tempfile
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np

from envs_bridged.engine import Engines
from envs_bridged.env import POLICY, EngineEnv, check_opponents
from rtsjax.base.errors import UserError, check
from rtsjax.base.fields import OneOf, Range
from rtsjax.base.outputs import new_files

from . import install, planes, session, tables
from .client import TIMEOUT, Client
from .engine import BOTS, HUMAN, StarCraft2Engine
from .features import FeatureSizes
from .session import LEVELS, LOOPS_A_SECOND, MAX_LOOPS, RACES
from .tables import GameData

Races = list[Annotated[str, OneOf(RACES)]]
Opponents = list[Annotated[str, OneOf((POLICY, *BOTS))]]


@dataclass
class StarCraft2Lobby:
    """The `env.lobby` config."""

    # `[HOST:PORT,...]` of running games on one machine, to use instead of launching any. Each agent
    # takes one that is free, so name as many as play at once. They keep running.
    servers: list[str] = field(default_factory=list)
    serve: bool = False  # In `rtsjax.play`, open a second game for a human.
    race: Annotated[str, OneOf((*RACES, "random"))] = "random"  # The race that the human plays.

    def __post_init__(self) -> None:
        for server in self.servers:
            found = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", server)
            if not (found and 0 < int(found[1]) < 2**16):
                raise UserError(f"A server must look like 127.0.0.1:5000, not {server!r}.")


@dataclass(eq=False)
class StarCraft2Config(EngineEnv):
    """All of the env that its tools need. `env.StarCraft2` adds the frames, and those tools."""

    # The processes that run the game. `timeout` also covers the start of a game, with its launches.
    engines: Engines = field(default_factory=partial(Engines, 4, own_process=True, timeout=TIMEOUT))
    # Each game draws one: a path under Maps/, a name, for the last such map there, or any .SC2Map
    # file.
    maps: list[str] = field(default_factory=lambda: ["KairosJunctionLE"])
    # `[policy]` seats two agents. Otherwise each game draws one: `random`, or a level of the
    # built-in AI, which does not play itself.
    opponents: Opponents = field(default_factory=lambda: [POLICY])
    # Each agent draws one of these races, and only a replay's players of these races are imitated.
    races: Races = field(default_factory=lambda: [*RACES])
    ai_races: Races = field(default_factory=lambda: [*RACES])  # The built-in AI draws one of these.
    # Minutes of game time, after which the game is truncated, as a draw.
    minutes: Annotated[float, Range(0.01, MAX_LOOPS // LOOPS_A_SECOND // 60)] = 75.0
    entities: Annotated[int, Range(2, 512)] = 512  # The most units in an observation.
    cell: Annotated[int, Range(1, 16)] = 1  # The side of the grid's blocks, in the map's cells.
    unit_orders: bool = True  # Show, for each command, whether any own unit is carrying it out.
    replays: str | None = None  # A folder for the replay of every game. None keeps none.
    # Games that are already running, and a human opponent.
    lobby: StarCraft2Lobby = field(default_factory=StarCraft2Lobby)
    # The names of the units, commands, upgrades, buffs and effects that a policy knows. A run fills
    # them in from the game, so leave this out.
    tables: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for key in ("maps", "races", "ai_races"):
            check(f"The number of env.{key}", len(getattr(self, key)), 1)
        check_opponents(self.opponents)
        if self.tables and not all(self.tables.get(key) for key in tables.KEYS):
            raise UserError("env.tables is filled in by a run. Leave it out.")
        self.CANDIDATES, self.ENTITIES = self.entities, 1 + self.entities  # type: ignore[misc]

    def settle(self, earlier: Mapping[str, Any]) -> dict[str, Any]:
        self.tables = self.tables or earlier.get("tables") or tables.derive(self._map_data[0][1])
        return {"tables": self.tables}

    @cached_property
    def sizes(self) -> FeatureSizes:
        """The grid has room for the largest map."""
        shapes = [planes.shape(info.start_raw, self.cell) for info, _ in self._map_data]
        for _, data in self._map_data:  # For its warnings, which nobody would see in a worker.
            GameData(self.settle({})["tables"], data)
        return self.sizes_for(tuple(np.max(shapes, axis=0).tolist()))

    def sizes_for(self, grid: tuple[int, int]) -> FeatureSizes:
        return FeatureSizes(self.entities, self.cell, grid, self.unit_orders)

    @cached_property
    def spool(self) -> Path:
        return Path(tempfile.mkdtemp(dir=_scratch().name))

    def engine(self) -> StarCraft2Engine:
        if kept := Path(self.replays).expanduser().absolute() if self.replays else None:
            new_files(kept, [], "env.replays")
        return StarCraft2Engine(
            tables=self.settle({})["tables"],
            sizes=self.sizes,
            situations=self.spec.situations,
            seats=self.spec.players,
            maps=[*map(install.find_map, self.maps)],
            opponents=[HUMAN] if self.lobby.serve else self.opponents,
            races=self.races,
            opponent_races=[self.lobby.race] if self.lobby.serve else self.ai_races,
            loops=round(self.minutes * 60 * LOOPS_A_SECOND),
            spool=self.spool,
            replays=kept,
            servers=self.lobby.servers,
            timeout=self.engines.timeout,
        )

    def seating(self, players: int) -> Self:
        return self if players == self.spec.players else replace(self, opponents=[POLICY])

    @property
    def _map_data(self) -> tuple[tuple[Any, Any], ...]:
        servers = tuple(self.lobby.servers)
        program = None if servers else install.program().path
        maps = tuple(map(install.find_map, self.maps))
        return _fetch_map_data(program, servers, maps, timeout=self.engines.timeout)


@cache
def _scratch() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="rtsjax-replays-")


@cache
def _fetch_map_data(
    program: Path | None, servers: tuple[str, ...], maps: tuple[Path, ...], timeout: float
) -> tuple[tuple[Any, Any], ...]:
    """Each map's `game_info` and `data`. The game tells them only once a game has begun."""
    found = []
    with closing(Client(servers, timeout)) as client:
        for area in maps:
            session.join([client], area, races=RACES, level=LEVELS[0], seed=0)
            found.append((client.ask("game_info"), client.ask("data", **session.TABLES)))
    return tuple(found)
