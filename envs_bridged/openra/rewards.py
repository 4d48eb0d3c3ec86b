"""The named parts of the reward. Each is the change in a score, so they add up over a game."""

from dataclasses import dataclass, fields
from typing import Annotated

import numpy as np

from rtsjax.base.fields import Range

from .layout import Result, Scalar

CREDITS = 10_000
Weight = Annotated[float, Range(0, 1000)]


@dataclass
class OpenRARewards:
    """The `env.rewards` config: the weight of each part."""

    win: Weight = 1.0  # The reward for a win, and the penalty for a loss.
    assets: Weight = 0.2  # The reward for 10,000 credits more of units and buildings.
    combat: Weight = 0.3  # The reward for 10,000 credits of enemies destroyed, less own losses.
    harvest: Weight = 0.05  # The reward for 10,000 credits of income.
    exploration: Weight = 0.1  # The reward for uncovering the whole map.

    def score(self, scalars: np.ndarray, result: int) -> np.ndarray:
        parts = (
            (result == Result.won) - (result == Result.lost),
            scalars[Scalar.assets] / CREDITS,
            (scalars[Scalar.killed] - scalars[Scalar.lost]) / CREDITS,
            scalars[Scalar.earned] / CREDITS,
            scalars[Scalar.explored] / scalars[Scalar.cells],
        )
        return np.multiply(parts, [*vars(self).values()])


NAMES = tuple(each.name for each in fields(OpenRARewards))
