"""A learner's strength during its run: against the env's bots, and against its own past."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh

from rtsjax.arena import ratings
from rtsjax.arena.match import Agent, Arena, MatchSpec, PolicyAgent
from rtsjax.arena.pairings import make_pairings
from rtsjax.env import Env, Tree
from rtsjax.nets.network import Network
from rtsjax.tools import tools_of

from .config import LAST_BEST, Train

ALONE = "alone"  # In place of an opponent's name, in a game for one.


class Evaluator:
    """Plays at the run's own table sizes. A game for one gets a second seat, if it can have one."""

    def __init__(self, env: Env, network: Network, mesh: Mesh, config: Train) -> None:
        self._network = network
        self._config = config
        env = env if max(env.spec.player_counts) > 1 else env.seating(2)
        self._tables = _share_out(config.eval.games, env.table_sizes())
        # A copy has engines of its own, so that the training games go on.
        own: Env = dataclasses.replace(env)  # type: ignore[type-var]
        self._arena = Arena(own, mesh, env.at_once(config.eval.games))

    def play(self, params: Tree, last_best: Tree, update: int, replays: Path) -> dict[str, float]:
        """The mean score by opponent, who holds every seat but one.

        Games end once they are decided, but for those against the last bot that go to `replays`.
        """
        config, env = self._config, self._arena.env
        learner = PolicyAgent(self._network, jax.device_get(params), config.temperature)
        past = PolicyAgent(self._network, jax.device_get(last_best), config.temperature)
        seed = config.seed * 2**32 + update
        if [*self._tables] == [1]:
            schedule = make_pairings(1, 1, config.eval.games, seed)
            with env:
                now, before = (self._match({ALONE: agent}, schedule) for agent in (learner, past))
            return {ALONE: now, LAST_BEST: (1 + now - before) / 2}

        schedule = []
        for players, games in self._tables.items():
            schedule += make_pairings(2, players, games, seed)
        bots = env.spec.opponents if config.eval.bots is None else config.eval.bots
        opponents: dict[str, Agent] = {**{bot: bot for bot in bots}, LAST_BEST: past}
        rates = {}
        with env:
            for name, opponent in opponents.items():
                saved = self._replays(replays, update, name) if name in bots[-1:] else []
                agents = {f"update {update}": learner, name: opponent}
                rates[name] = self._match(agents, schedule, saved)
        return rates

    def as_duels(self, rates: dict[str, float]) -> dict[str, float]:
        """The win rates at a table of two that these imply, if chances go by strength (Luce)."""
        games = sum(self._tables.values())
        par = sum(count / max(players, 2) for players, count in self._tables.items()) / games
        return {
            name: rate * (1 - par) / (rate * (1 - par) + (1 - rate) * par)
            for name, rate in rates.items()
        }

    def _replays(self, folder: Path, update: int, opponent: str) -> list[Path]:
        if not (tools := self._arena.env.tools()):
            return []
        numbers = range(self._config.eval.replays)
        return [folder / f"{update:06}-{opponent}-{number}{tools.SUFFIX}" for number in numbers]

    def _match(
        self, by_name: dict[str, Agent], schedule: list[MatchSpec], saved: Sequence[Path] = ()
    ) -> float:
        """The first agent's mean score. The first games are written to the paths in `saved`."""
        env = self._arena.env
        names, agents = [*by_name], [*by_name.values()]
        results = dict(self._arena.play(agents, schedule, play_out=len(saved), record=bool(saved)))
        for number, (path, match) in enumerate(zip(saved, schedule, strict=False)):
            path.parent.mkdir(exist_ok=True)
            path.unlink(missing_ok=True)  # Left by an update that a resume has taken back.
            table = [names[agent] for agent in match.seats]
            tools_of(env, "").save_replay(env, path, match.seed, table, results[number].moves)
        return float(np.mean([ratings.points(0, schedule[n], end) for n, end in results.items()]))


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
