"""The `goals` config."""

from dataclasses import dataclass, field
from typing import Annotated

from rtsjax.base.fields import Fraction, NonNegative, Range

FOREVER = 2**31 - 1


@dataclass
class Goals:
    """Strategy goals (AlphaStar's z): each player draws a build order, and is rewarded for it."""

    file: str | None = None  # A file of goals, such as the goals.json that `imitate` writes.
    only: list[str] = field(default_factory=list)  # Builds. Each adds a goal to build only that.
    blank: Fraction = 0.15  # The share of players that get no goal.
    order: NonNegative = 1.0  # Weight of the reward for the build order (edit distance).
    built: NonNegative = 0.25  # Weight of the reward for the set of builds (Hamming distance).
    # The set's reward counts 1, 0.5, 0.25 and 0 in successive spans of so many steps (or the
    # game's own unit of time). None: it does not decay.
    span: Annotated[int, Range(1, FOREVER)] | None = None
