"""Questions about a replay: who played, who holds a tile, and where two players meet."""

import numpy as np
from scipy import ndimage

from envs_native.openfront.scene import HUMAN, NOBODY

from .files import Replay


def indices(replay: Replay) -> dict[int, int]:
    """By row, each player's index. An empty seat has none, nor has an AI that found no room."""
    played = replay.moments.tiles.any(axis=0)
    kinds = enumerate(replay.kinds, 1)
    rows = [row for row, kind in kinds if kind == HUMAN or (kind != NOBODY and played[row])]
    return {row: index for index, row in enumerate(rows)}


def human_seats(replay: Replay) -> list[int]:
    return [seat for seat, kind in enumerate(replay.kinds) if kind == HUMAN]


def owner_at(replay: Replay, state: int, x: int, y: int) -> int:
    """The row that holds a tile."""
    owner = replay.moments.owner[state]
    row, column = np.clip([y // replay.cell, x // replay.cell], 0, np.array(owner.shape) - 1)
    return int(owner[row, column])


def front(replay: Replay, state: int, by: int, on: int) -> tuple[int, int] | None:
    """A tile near the middle of the border between two rows, if their cells touch."""
    owner = replay.moments.owner[state]
    cells = np.argwhere(ndimage.binary_dilation(owner == by) & (owner == on))
    if not len(cells):
        return None
    nearest = cells[np.square(cells - cells.mean(axis=0)).sum(axis=1).argmin()]
    y, x = (replay.cell * nearest + replay.cell // 2).tolist()
    return x, y


def troops_sent(replay: Replay, state: int, seat: int) -> int:
    """What the share in a seat's order comes to. It is worked out in float32, as by the rules."""
    troops = np.float32(replay.moments.troops[state, seat + 1])
    return int(replay.orders.share[state, seat] * troops)
