"""From the reports of `rtsjax.evaluate` to each agent's results."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rtsjax.base import scoring

from .runs import Run

Report = dict[str, Any]


@dataclass
class Standings:
    """The agents are `runs`, and then the further ones that the user named."""

    runs: list[Run]
    setting: str  # The game that was played, as the arguments that would set it up.
    results: list[dict[str, Any]]  # Each agent's row of a report, with its `elo` if it met others.
    points: list[list[float]] = field(default_factory=list)  # What a row won from a column.
    games: list[list[int]] = field(default_factory=list)  # Both are empty in a game of one side.


def head_to_head(agents: int, played: Sequence[dict[str, Any]]) -> tuple[np.ndarray, np.ndarray]:
    """[agents, agents]: the points that each row won from each column, and the games they shared.

    In a game, that is the mean over the pairs of their seats, so more seats are no advantage.
    An agent that failed is behind all others.
    """
    points, games = np.zeros((agents, agents)), np.zeros((agents, agents), int)
    for game in played:
        seats = np.array(game["seats"])
        failed = np.isin(seats, [seats[error["seat"]] for error in game["errors"]])
        places = np.where(failed, math.inf, game["places"])
        for a, b in itertools.permutations(set(game["seats"]), 2):
            points[a, b] += scoring.points(places[seats == a, None], places[seats == b]).mean()
            games[a, b] += 1
    return points, games
