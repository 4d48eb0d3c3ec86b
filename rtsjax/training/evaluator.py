"""A learner's strength during its run: against the env's bots, and against its own past."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from rtsjax.arena import ratings
from rtsjax.arena.match import Agent, Arena, MatchSpec, PolicyAgent
from rtsjax.arena.pairings import make_pairings
from rtsjax.arena.tournament import seated
from rtsjax.base import scoring
from rtsjax.base.errors import UserError, check_choice
from rtsjax.config import copy_of
from rtsjax.env import Env, Tree
from rtsjax.nets.network import Network
from rtsjax.tools import tools_of

from .config import LAST_BEST, Train
from .programs import Programs
from .roster import Roster

ALONE = "alone"  # In place of an opponent's name, in a game for one.


class Evaluator:
    """Plays at the run's own table sizes. A game for one gets a second seat, if it can have one."""

    def __init__(
        self,
        env: Env,
        network: Network,
        mesh: Mesh,
        config: Train,
        *,
        roster: Roster,
        programs: Programs,
    ) -> None:
        self._network = network
        self._config = config
        if players := config.eval.players:
            env = env.seating(players)
            check_choice("eval.players", players, env.spec.player_counts)
        elif max(env.spec.player_counts) == 1:
            env = env.seating(2)
        tables = _share_out(config.eval.games, {players: 1} if players else env.table_sizes())
        self._tables = {env.spec.sides(players): games for players, games in tables.items()}
        self._alone = not any(map(max, self._tables))
        if config.eval.bots and self._alone and config.eval.games:
            raise UserError("eval.bots need a seat to hold, and these games have none.")
        usual = [*(env.spec.opponents or env.spec.bots), *filter(None, [config.opponent])]
        names = dict.fromkeys(usual if config.eval.bots is None else config.eval.bots)
        self._opponents = {
            name: roster.agent(f"eval_opponent_{number}", name, env, "each of eval.bots")
            for number, name in enumerate(names if config.eval.games and not self._alone else ())
        }

        def arena() -> Arena:
            own = copy_of(env)  # It has engines of its own, so that the training games go on.
            size = env.at_once(config.eval.games)
            table = roster.seating(own, [*self._opponents.values()], size)
            if table is not own:  # A bad agent file is refused now, and not after some training.
                table.check()
            return Arena(table, mesh, size)

        self._arena = programs.once("evaluation", arena)

    def play(
        self, params: Tree, last_best: Tree, update: int, replays: Path
    ) -> tuple[dict[str, float], float]:
        """The mean score by opponent, who holds every side but one, and the mean return.

        Games end once they are decided, but for those against the last bot that go to `replays`.
        """
        config, env = self._config, self._arena.env
        learner = PolicyAgent(self._network, jax.device_get(params), config.temperature)
        past = PolicyAgent(self._network, jax.device_get(last_best), config.temperature)
        seed = config.seed * 2**32 + update
        schedule = []
        for sides, games in self._tables.items():
            schedule += make_pairings(1 if self._alone else 2, sides, games, seed)
        if self._alone:
            with env:
                now, before = (self._match({ALONE: agent}, schedule) for agent in (learner, past))
            return _rates_alone(now, before, env.spec.winners), _mean_return(now)

        opponents: dict[str, Any] = {name: seated(each) for name, each in self._opponents.items()}
        last = [*opponents][-1:]
        played = {}
        with env:
            for name, opponent in (opponents | {LAST_BEST: past}).items():
                saved = self._replays(replays, update, name) if name in last else []
                agents = {f"update {update}": learner, name: opponent}
                played[name] = self._match(agents, schedule, saved)
        rates = {name: _mean_score(games) for name, games in played.items()}
        return rates, _mean_return([game for games in played.values() for game in games])

    def as_duels(self, rates: dict[str, float]) -> dict[str, float]:
        """The win rates at a table of two that these imply, if chances go by strength (Luce)."""
        games = sum(self._tables.values())
        par = sum(count / max(len(set(sides)), 2) for sides, count in self._tables.items()) / games
        return {
            name: rate * (1 - par) / (rate * (1 - par) + (1 - rate) * par)
            for name, rate in rates.items()
        }

    def _replays(self, folder: Path, update: int, opponent: str) -> list[Path]:
        if not (tools := self._arena.env.tools()):
            return []
        numbers = range(self._config.eval.replays)
        name = re.sub(r"[^\w.-]", "_", Path(opponent).name)
        return [folder / f"{update:06}-{name}-{number}{tools.SUFFIX}" for number in numbers]

    def _match(
        self, by_name: dict[str, Agent], schedule: list[MatchSpec], saved: Sequence[Path] = ()
    ) -> ratings.Games:
        """The games, in order. The first are written to the paths in `saved`."""
        env = self._arena.env
        names, agents = [*by_name], [*by_name.values()]
        results = dict(self._arena.play(agents, schedule, play_out=len(saved), record=bool(saved)))
        for number, (path, match) in enumerate(zip(saved, schedule, strict=False)):
            path.parent.mkdir(exist_ok=True)
            path.unlink(missing_ok=True)  # Left by an update that a resume has taken back.
            table = [names[agent] for agent in match.seats]
            tools_of(env, "").save_replay(env, path, match.seed, table, results[number].moves)
        return [(match, results[number]) for number, match in enumerate(schedule)]


def _mean_score(games: ratings.Games) -> float:
    return float(np.mean([ratings.points(0, *game) for game in games]))


def _mean_return(games: ratings.Games) -> float:
    return float(np.mean([ratings.episode_return(0, *game) for game in games]))


def _rates_alone(now: ratings.Games, before: ratings.Games, winners: bool) -> dict[str, float]:
    """Against last-best's play of the same games: by wins, or with none, by the larger return."""
    if winners:
        rate = _mean_score(now)
        return {ALONE: rate, LAST_BEST: (1 + rate - _mean_score(before)) / 2}
    own, other = (
        np.array([ratings.episode_return(0, *g) for g in games]) for games in (now, before)
    )
    return {LAST_BEST: float(scoring.points(-own, -other).mean())}


def _share_out(games: int, shares: dict[int, float]) -> dict[int, int]:
    """The games of each table size that gets any, commonest first. One alone needs no opponent."""
    sizes = sorted(shares, key=lambda players: -shares[players])
    sizes = [players for players in sizes if players > 1] or sizes
    ends = np.cumsum([shares[players] for players in sizes])
    counts = np.diff(np.round(games * ends / ends[-1]).astype(int), prepend=0).tolist()
    return {players: count for players, count in zip(sizes, counts, strict=True) if count}


def checkpoint_score(duels: dict[str, float], promotion_margin: float) -> float:
    """What ranks checkpoints: the mean win rate against the bots, plus progress over the past.

    Bots alone stop telling policies apart once they always lose, and the past alone can be
    beaten while play collapses. `promotion_margin` sums the margins of all earlier promotions.
    """
    bots = [rate for name, rate in duels.items() if name != LAST_BEST]
    return sum(bots) / max(len(bots), 1) + (promotion_margin + duels[LAST_BEST] - 0.5) / 2
