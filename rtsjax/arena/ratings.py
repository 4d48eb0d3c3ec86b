"""From the results of games to each agent's record and rating."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rtsjax.base import scoring

from .match import MatchSpec, Result

Games = Sequence[tuple[MatchSpec, Result]]
OUTCOMES = {1: "wins", 0.5: "draws", 0: "losses"}  # By their points.
COUNTS = ("games", *OUTCOMES.values(), "errors")


def wilson(wins: int, games: int) -> tuple[float, float]:
    """The 95% score interval for a win rate."""
    if not games:
        return 0.0, 1.0
    z = 1.959964
    centre = wins + z * z / 2
    half = z * math.sqrt(wins * (games - wins) / games + z * z / 4)
    return max((centre - half) / (games + z * z), 0.0), min((centre + half) / (games + z * z), 1.0)


def places(match: MatchSpec, result: Result) -> dict[int, float]:
    """Each agent's best place. An agent that failed in any of its seats is behind all others."""
    best: dict[int, float] = {}
    for agent, place in zip(match.seats, result.places, strict=True):
        best[agent] = min(place, best.get(agent, place))
    return best | {match.seats[fault.seat]: math.inf for fault in result.faults}


def points(agent: int, match: MatchSpec, result: Result) -> float:
    """Against the best of the other agents. Alone, only a first place wins. An error loses."""
    ranks = places(match, result)
    own = ranks.pop(agent)
    return 0.0 if own == math.inf else scoring.points(own, min(ranks.values(), default=1.5))


def record(agent: int, games: Games) -> dict[str, Any]:
    count: Counter[str] = Counter()
    for game in (game for game in games if agent in game[0].seats):
        count.update(["games", OUTCOMES[points(agent, *game)]])
        count["errors"] += places(*game)[agent] == math.inf
    rate = count["wins"] / max(count["games"], 1)
    interval = list(wilson(count["wins"], count["games"]))
    return {key: count[key] for key in COUNTS} | {"win_rate": rate, "win_rate_interval": interval}


def lost(agent: int, games: Mapping[int, tuple[MatchSpec, Result]]) -> list[int]:
    """The numbers of the games that count among its losses."""
    own = {number: game for number, game in games.items() if agent in game[0].seats}
    return [number for number, game in own.items() if points(agent, *game) == 0]


def episode_return(agent: int, match: MatchSpec, result: Result) -> float:
    """The mean over the agent's seats."""
    own = [value for seat, value in zip(match.seats, result.returns, strict=True) if seat == agent]
    return sum(own) / len(own)


def mean_return(agent: int, games: Games) -> float | None:
    returns = [episode_return(agent, *game) for game in games if agent in game[0].seats]
    return sum(returns) / len(returns) if returns else None


def elo(agents: int, games: Games) -> list[float]:
    """Bradley-Terry ratings with a mean of 0, from every pair of agents in every game.

    Each pair also gets one imagined draw, which keeps an unbeaten agent's rating finite.
    """
    won = (1 - np.eye(agents)) / 2
    for game in games:
        for (a, own), (b, other) in itertools.permutations(places(*game).items(), 2):
            won[a, b] += scoring.points(own, other)
    return bradley_terry(won).tolist()


def bradley_terry(points: np.ndarray) -> np.ndarray:
    """Elo ratings with a mean of 0, given the points that each row has won from each column."""
    met = points + points.T
    strength = np.zeros(len(points))
    for _ in range(100):  # Newton's method on the log-likelihood, in bounded steps.
        chance = 1 / (1 + np.exp(strength - strength[:, None]))
        weight = met * chance * chance.T
        curvature = np.diag(weight.sum(axis=1)) - weight + 1  # The 1 pins the mean.
        step = np.linalg.solve(curvature, (points - met * chance).sum(axis=1)).clip(-1, 1)
        strength += step
        if abs(step).max() < 1e-9:
            break
    return 400 / math.log(10) * (strength - strength.mean())
