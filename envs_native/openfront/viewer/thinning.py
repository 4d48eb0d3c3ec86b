"""Which of a long game's decisions get a frame."""

import math
from collections.abc import Sequence

FRAMES = 300  # A longer game keeps one of every two decisions, or three, and so on.


def kept_decisions(orders: Sequence[Sequence[str]]) -> list[int]:
    """Given the kinds of order at each decision. That leaves a frame for the spawn and the end."""

    def interest(number: int) -> tuple[int, int]:
        """Any other order says more than `expand`, which says more than waiting."""
        kinds = orders[number]
        return len(kinds) - kinds.count("expand"), len(kinds)

    numbers = range(len(orders))
    every = max(1, math.ceil(len(orders) / (FRAMES - 2)))
    return [max(numbers[start : start + every], key=interest) for start in numbers[::every]]
