"""A learner's strength during its run: against the env's bots, and against its own past."""

import dataclasses
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh

from rtsjax.env import Env, Tree
from rtsjax.nets.network import Network
from rtsjax.runs import LAST_BEST, Eval

from .match import Agent, Arena, Fixture, Result, Weights
from .schedule import fixtures


class Tracker:
    def __init__(self, env: Env, network: Network, mesh: Mesh, config: Eval, seed: int) -> None:
        self._network, self._config, self._seed = network, config, seed
        # A copy, so that it has engines of its own and the training games go on.
        self._arena = Arena(dataclasses.replace(env.seating(2)), mesh, env.at_once(config.games))  # type: ignore[type-var]

    def play(self, params: Tree, last_best: Tree, update: int, replays: Path) -> dict[str, float]:
        """Win rates by opponent, at the smallest table. A draw is half a win.

        Games end once they are decided, but for those against the last bot that go to `replays`.
        """
        config, env, tools = self._config, self._arena.env, self._arena.env.tools()
        bots = env.spec.opponents if config.bots is None else config.bots
        learner, past = (Weights(self._network, p) for p in jax.device_get((params, last_best)))
        opponents: dict[str, Agent] = {**{bot: bot for bot in bots}, LAST_BEST: past}
        seed, rates = self._seed * 2**32 + update, {}
        schedule = fixtures(2, min(env.spec.player_counts), config.games, seed)
        with env:
            for name, opponent in opponents.items():
                keep = config.replays if tools and name in bots[-1:] else 0
                agents = [learner, opponent]
                results = self._arena.play(agents, schedule, play_out=keep, record=keep > 0)
                played = list(zip(schedule, results, strict=True))
                rates[name] = float(np.mean([_points(*game) for game in played]))
                for number, (fixture, result) in enumerate(played[:keep]):
                    assert tools
                    path = replays / f"{update:06}-{name}-{number}{tools.SUFFIX}"
                    replays.mkdir(exist_ok=True)
                    path.unlink(missing_ok=True)  # Left by an update that a resume has taken back.
                    names = [name if agent else f"update {update}" for agent in fixture.seats]
                    tools.save_replay(env, path, fixture.seed, names, result.moves)
        return rates


def _points(fixture: Fixture, result: Result) -> float:
    best = min(result.places)
    return (result.places[fixture.seats.index(0)] == best) / result.places.count(best)


def merit(win_rates: dict[str, float], ladder: float) -> float:
    """What ranks checkpoints: the mean win rate against the bots, plus progress over the past.

    Bots alone stop telling policies apart once they always lose, and the past alone can be
    beaten while play collapses. `ladder` sums the margins of all earlier promotions.
    """
    bots = [rate for name, rate in win_rates.items() if name != LAST_BEST]
    return sum(bots) / max(len(bots), 1) + (ladder + win_rates[LAST_BEST] - 0.5) / 2
