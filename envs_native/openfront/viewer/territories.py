"""The map from frame to frame: what changes hands, where names go, and who gets which colour."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from envs_native.openfront import maps
from rtsjax.viewer.story import COLOURS, FOLLOWED

from .chronicle import Json

SIDE = 512  # A larger map keeps every second tile, or third, and so on.
# Water, then land by height. All are darker and greyer than any player.
GROUND = [(14, 26, 48), (62, 66, 70), (76, 79, 82), (92, 94, 96)]
RIVER = 5  # Pixels across which two players still look like neighbours.
STEADY = 0.7  # A name stays put while it has this share of the room that it could have.


def encode_runs(grid: np.ndarray) -> list[int]:
    """Row by row: a value, how often it repeats, the next value, and so on."""
    flat = grid.ravel()
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
    return np.c_[flat[starts], np.diff(starts, append=len(flat))].ravel().tolist()


def decode_runs(pairs: list[int], columns: int) -> np.ndarray:
    return np.repeat(pairs[::2], pairs[1::2]).reshape(-1, columns)


def to_rgb(colour: str) -> tuple[int, ...]:
    """Of a name in COLOURS."""
    return tuple(bytes.fromhex(COLOURS[colour][1:]))


def ground_of(tiles: np.ndarray) -> tuple[np.ndarray, int]:
    """A map as pixels, which are places in GROUND, and the tiles along a pixel."""
    step = math.ceil(max(tiles.shape) / SIDE)
    tiles = tiles[::step, ::step]
    return (tiles >= maps.LAND) * (1 + maps.heights(tiles)), step


class Territories:
    """Follows a game's map, in pixels of `step` tiles along a side."""

    def __init__(self, ground: np.ndarray, step: int, rows: int) -> None:
        self.ground, self.step = ground, step
        self._owner = np.zeros(ground.shape, np.uint16)
        self._spots: dict[int, int] = {}  # By row, the pixel that had its name.
        self._touching = np.zeros((rows, rows), bool)

    def advance(self, owner: np.ndarray) -> Json:
        """A frame's `changes`, which are 1 + each pixel's new row or else 0, and its `names`.

        `owner` holds each pixel's row, which is 1 + a player's index, or 0.
        """
        changes = np.where(owner != self._owner, owner + 1, 0)
        self._owner = owner
        for gap in (1, RIVER):
            for near, far in (owner[gap:], owner[:-gap]), (owner[:, gap:], owner[:, :-gap]):
                border = near != far
                self._touching[near[border], far[border]] = True
        return {"changes": encode_runs(changes), "names": self._names()}

    def neighbours(self) -> np.ndarray:
        """bool [players, players]: whether the two have had a border in any frame."""
        return (self._touching | self._touching.T)[1:, 1:]

    def _names(self) -> list[list[int]]:
        """Each player, x and y deep inside its land, and the tiles from there to its edge."""
        owner = self._owner.ravel()
        room = _room(self._owner).ravel()
        most = np.zeros(len(self._touching), room.dtype)
        np.maximum.at(most, owner, room)
        deepest = np.flatnonzero((room == most[owner]) & (owner > 0))
        names = []
        for row in np.unique(owner[deepest]).tolist():
            spot = self._spots.get(row)
            if spot is None or owner[spot] != row or room[spot] < STEADY * most[row]:
                choices = deepest[owner[deepest] == row]
                spot = self._spots[row] = int(choices[len(choices) // 2])
            y, x = divmod(spot, self.ground.shape[1])
            names.append([row - 1, *(self.step * each for each in (x, y, int(most[row])))])
        return names


def _room(owner: np.ndarray) -> np.ndarray:
    """How many pixels each is from the nearest that has another owner, or from the map's edge."""
    padded = np.pad(owner, 1)
    sides = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    inside = np.all([side == owner for side in sides], 0) & (owner > 0)
    return 1 + ndimage.distance_transform_cdt(inside)


def choose_colours(neighbours: np.ndarray, prominent: Sequence[bool]) -> list[str]:
    """Names in COLOURS for the players, each as far as it can be from those of its neighbours.

    The `prominent` choose first, and count as neighbours of each other. Then come those with the
    most neighbours.
    """
    palette = [name for name in COLOURS if name != FOLLOWED]
    rgb = np.array([to_rgb(name) for name in palette], float)
    # The eye is keenest for green, and dullest for red.
    distance = np.sqrt(np.square(rgb[:, None] - rgb) @ [2, 4, 3] / 9)
    likeness = np.exp(-distance / 15)
    weights = neighbours + 0.5 * np.outer(prominent, prominent)
    chosen = np.zeros((len(prominent), len(palette)))
    for player in np.lexsort([-neighbours.sum(1), np.logical_not(prominent)]):
        chosen[player, np.argmin(weights[player] @ chosen @ likeness)] = 1
    return [palette[place] for place in chosen.argmax(1)]
