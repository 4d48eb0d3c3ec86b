"""The `goals` config."""

from dataclasses import dataclass, field

from rtsjax.base.errors import check

FOREVER = 2**31 - 1


@dataclass
class Goals:
    """The `goals` config."""

    file: str | None = None  # As `rtsjax.imitate` writes from winners' games.
    only: list[str] = field(default_factory=list)  # For each, the goal to build nothing else.
    blank: float = 0.15  # This part of the players gets none.
    order: float = 1.0  # The weights of the rewards for the build order,
    built: float = 0.25  # and for the set of things built.
    span: int | None = None  # The latter halves after so long, twice, and then stops.

    def __post_init__(self) -> None:
        check("goals.blank", self.blank, 0, 1)
        check("goals.order", self.order, 0)
        check("goals.built", self.built, 0)
        check("goals.span", 1 if self.span is None else self.span, 1, FOREVER)
