"""What a config's field may hold, declared in its type.

    games: Annotated[int, Range(1, 4096)] = 64  # Games that are played in parallel.
    optimizer: Literal["adamw", "muon"] = "adamw"  # The optimiser.

`rtsjax.config.build` enforces it. `--help` and docs/reference.md show it, with the default and
with the comment beside or above the field. Rules that span fields go in `__post_init__`.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated

from .errors import UserError, check, check_choice
from .imports import is_path


@dataclass(frozen=True)
class Range:
    """Both ends are allowed. NaN and infinity are not."""

    lowest: float
    highest: float = math.inf

    def __str__(self) -> str:
        if self.highest == math.inf:
            return f"at least {self.lowest}"
        return f"{self.lowest} to {self.highest}"

    def enforce(self, key: str, value: float) -> None:
        check(key, value, self.lowest, self.highest)


class OneOf:
    """Like `Literal`, for choices that a table already lists."""

    def __init__(self, choices: Collection[object]) -> None:
        self.choices = choices

    def __str__(self) -> str:
        return f"one of {', '.join(map(str, self.choices))}"

    def enforce(self, key: str, value: object) -> None:
        check_choice(key, value, self.choices)


class OneOfOrPath(OneOf):
    """A built-in name, or the import path of the user's own class or function."""

    def __str__(self) -> str:
        return f"{super().__str__()} or an import path"

    def enforce(self, key: str, value: object) -> None:
        if value not in self.choices and not is_path(value):
            raise UserError(f"{key} must be {self} (MODULE.NAME), not {value!r}.")


Count = Annotated[int, Range(0)]
Positive = Annotated[int, Range(1)]
NonNegative = Annotated[float, Range(0)]
Fraction = Annotated[float, Range(0, 1)]
Seed = Annotated[int, Range(0, 2**31 - 1)]
Temperature = Annotated[float, Range(0, 100)]
