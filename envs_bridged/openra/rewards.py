"""The named parts of the reward. Each is the change in a score, so they add up over a game."""

from dataclasses import dataclass, fields

import numpy as np

from rtsjax.base.errors import check

from .layout import Result, Scalar

CREDITS = 10_000


@dataclass
class Rewards:
    """The `env.rewards` config: the weight of each part."""

    win: float = 1.0  # For a win, and against a loss.
    assets: float = 0.2  # For 10,000 credits of units and buildings,
    combat: float = 0.3  # of enemies destroyed less own losses,
    harvest: float = 0.05  # and of income.
    exploration: float = 0.1  # For the whole map.

    def __post_init__(self) -> None:
        for name, weight in vars(self).items():
            check(f"env.rewards.{name}", weight, 0, 1000)

    def score(self, scalars: np.ndarray, result: int) -> np.ndarray:
        parts = (
            (result == Result.won) - (result == Result.lost),
            scalars[Scalar.assets] / CREDITS,
            (scalars[Scalar.killed] - scalars[Scalar.lost]) / CREDITS,
            scalars[Scalar.earned] / CREDITS,
            scalars[Scalar.explored] / scalars[Scalar.cells],
        )
        return np.multiply(parts, [*vars(self).values()])


NAMES = tuple(each.name for each in fields(Rewards))
