"""What a result is worth: 1 for a win, a half for a draw and 0 for a loss.

Everything that scores a game does it here, on numbers, NumPy arrays or JAX arrays.
"""

from typing import Any

import numpy as np

NO_OPPONENT = 2**30  # A place behind all others.


def points(place: Any, other: Any) -> Any:
    """For finishing in `place` against an opponent who finished in `other`."""
    return (place < other) + (place == other) / 2


def against_seats(place: Any, valid: Any) -> Any:
    """float32 [..., P]: each seat's points against the best of the other `valid` seats."""
    others = valid[..., None, :] & ~np.eye(place.shape[-1], dtype=bool)
    places = place.__array_namespace__().where(others, place[..., None, :], NO_OPPONENT)
    return points(place, places.min(axis=-1)).astype(np.float32)


def against_all(place: Any, valid: Any) -> Any:
    """`against_seats`, except that a seat behind one of the game's own AIs has lost."""
    return (place == 1) * against_seats(place, valid)


def signed(points: Any) -> Any:
    """As a reward: +1, 0 or -1."""
    return 2 * points - 1
