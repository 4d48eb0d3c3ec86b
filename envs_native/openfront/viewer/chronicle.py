"""What a game tells of itself, whichever rules it is played on. Engine workers import this.

Players are named by their index in the story, or None for nobody, and places by a tile's x and y.
"""

from typing import Any, NamedTuple

Json = dict[str, Any]


class Deed(NamedTuple):
    """Something that a player did."""

    turn: int
    # attack, boat, landing, alliance, betrayal, expiry, bomb, build or elimination
    kind: str
    by: int | None
    on: int | None
    at: tuple[int, int] | None = None
    troops: int = 0
    unit: str = ""  # The engine's name for what was built or launched.


class Victory(NamedTuple):
    turn: int
    winners: list[int]
    team: str | None
    share: float  # Of the land.
    timed: bool  # Time had run out.


class Chronicle(NamedTuple):
    deeds: list[Deed]  # Those by or on a human, and every elimination, in order.
    victory: Victory | None


class Snapshot(NamedTuple):
    turn: int
    standings: dict[int, list[float]]  # Each living player's share of the land, troops and gold.
    # What viewer.js draws: `changes`, `names`, `units`, `attacks`, `alliances`, `orders` and
    # `opinions`.
    frame: Json
