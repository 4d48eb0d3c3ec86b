"""What a result is worth: 1 for a win, a half for a draw and 0 for a loss.

Everything that scores a game does it here, on numbers, NumPy arrays or JAX arrays.
"""

from typing import Any

import numpy as np

NO_RIVAL = 2**30  # A place behind all others.


def points(place: Any, rival: Any) -> Any:
    """For finishing in `place` against a rival in another, or in the same."""
    return (place < rival) + (place == rival) / 2


def against_seats(place: Any, valid: Any) -> Any:
    """float32 [..., P]: each seat's points against the best of the other `valid` seats."""
    others = valid[..., None, :] & ~np.eye(place.shape[-1], dtype=bool)
    rival = place.__array_namespace__().where(others, place[..., None, :], NO_RIVAL).min(axis=-1)
    return points(place, rival).astype(np.float32)


def against_all(place: Any, valid: Any) -> Any:
    """Likewise, but a seat that is behind one of the game's own AIs has lost."""
    return (place == 1) * against_seats(place, valid)


def signed(points: Any) -> Any:
    """As a reward: +1, 0 or -1."""
    return 2 * points - 1
