"""What a result is worth: 1 for a win, a half for a draw and 0 for a loss.

Everything that scores a game does it here, on numbers, NumPy arrays or JAX arrays.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

NO_OPPONENT = 2**30  # A place behind all others.


def points(place: Any, other: Any) -> Any:
    """For finishing in `place` against an opponent who finished in `other`."""
    return (place < other) + (place == other) / 2


def against_seats(place: Any, valid: Any, teams: Sequence[int] = ()) -> Any:
    """float32 [..., P]: each seat's points against the best `valid` seat of another team."""
    team = np.array(teams or range(place.shape[-1]))
    others = valid[..., None, :] & (team != team[:, None])
    places = place.__array_namespace__().where(others, place[..., None, :], NO_OPPONENT)
    return points(place, places.min(axis=-1)).astype(np.float32)


def against_all(place: Any, valid: Any, teams: Sequence[int] = ()) -> Any:
    """`against_seats`, except that a seat behind one of the game's own AIs has lost."""
    return (place == 1) * against_seats(place, valid, teams)


def signed(points: Any) -> Any:
    """As a reward: +1, 0 or -1."""
    return 2 * points - 1
