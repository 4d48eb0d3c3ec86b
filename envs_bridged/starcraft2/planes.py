"""The grid of an observation. Rows are the world's y and columns its x."""

from math import ceil, floor, sqrt
from typing import Any

import numpy as np

from .tables import GameData, Tables

STATIC = ("map", "playable", "pathable", "placeable", "height", "rival_start")
CHANGING = ("explored", "visible", "creep", "own", "enemy", "neutral", "powered", "enemy_effect")
COLUMN = {name: column for column, name in enumerate(STATIC + CHANGING)}
ENEMY = 4  # An alliance.


def names(tables: Tables) -> tuple[str, ...]:
    return (*COLUMN, *(f"effect/{name}" for name in tables["effects"]))


def unpack(image: Any) -> np.ndarray:
    """An `ImageData` as [y, x]. The same layer may come with 1 bit a cell or with 8."""
    kind = {1: np.uint8, 8: np.uint8, 16: np.uint16, 32: np.int32}[image.bits_per_pixel]
    values: np.ndarray = np.frombuffer(image.data, kind)
    if image.bits_per_pixel == 1:
        values = np.unpackbits(values, count=image.size.x * image.size.y)
    return values.reshape(image.size.y, image.size.x)


def _row_order(flags: Any) -> int:
    """Old builds send a byte for each flag, and the rows of every layer from the top down."""
    return 1 if flags.bits_per_pixel == 1 else -1


def shape(start: Any, cell: int) -> tuple[int, int]:
    """Of the grid for a `StartRaw`."""
    return -(-start.map_size.y // cell), -(-start.map_size.x // cell)


class Planes:
    """A block of `cell` x `cell` holds the most of any of its cells. The rest is padding."""

    def __init__(self, game_data: GameData, start: Any, cell: int, grid: tuple[int, int]) -> None:
        self._game_data = game_data
        self._cell = cell
        self._base = np.zeros((*grid, len(names(game_data.tables))), np.uint8)
        playable = np.zeros(shape(start, 1), bool)
        area = start.playable_area
        playable[area.p0.y : area.p1.y, area.p0.x : area.p1.x] = True
        self._put(self._base, "map", np.ones_like(playable))
        self._put(self._base, "playable", playable)
        rows = _row_order(start.pathing_grid)  # Those builds also mark what is blocked instead.
        self._put(self._base, "pathable", (unpack(start.pathing_grid)[::rows] > 0) ^ (rows < 0))
        self._put(self._base, "placeable", unpack(start.placement_grid)[::rows] > 0)
        self._put(self._base, "height", unpack(start.terrain_height)[::rows])
        for point in start.start_locations:
            self._disc(self._base[..., COLUMN["rival_start"]], point, 3)
        self.playable = self._base[..., COLUMN["playable"]] > 0

    def draw(self, raw: Any, places: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """`places` [units, 2] are x and y, and `sides` are 0 for own, 1 enemy or 2 neutral."""
        grid = self._base.copy()
        rows = _row_order(raw.map_state.creep)
        visibility = unpack(raw.map_state.visibility)[::rows]
        self._put(grid, "explored", visibility > 0)
        self._put(grid, "visible", visibility == 2)
        self._put(grid, "creep", unpack(raw.map_state.creep)[::rows] > 0)
        x, y = (places.astype(int) // self._cell).clip(0, np.array(grid.shape[1::-1]) - 1).T
        grid[y, x, COLUMN["own"] + sides] = 255
        for source in raw.player.power_sources:
            self._disc(grid[..., COLUMN["powered"]], source.pos, source.radius)
        for effect in raw.effects:
            columns = [len(COLUMN) + self._game_data.effect.take(effect.effect_id, mode="clip")]
            for column in columns + [COLUMN["enemy_effect"]] * (effect.alliance == ENEMY):
                for point in effect.pos:
                    self._disc(grid[..., column], point, effect.radius)
        return grid

    def _put(self, grid: np.ndarray, name: str, values: np.ndarray) -> None:
        values = values.view(np.uint8) * np.uint8(255) if values.dtype == bool else values
        for axis in (0, 1) if self._cell > 1 else ():
            values = np.maximum.reduceat(values, range(0, values.shape[axis], self._cell), axis)
        grid[: values.shape[0], : values.shape[1], COLUMN[name]] = values

    def _disc(self, plane: np.ndarray, point: Any, radius: float) -> None:
        """The blocks whose middles are within the radius, and at least the nearest."""
        x, y = point.x / self._cell - 0.5, point.y / self._cell - 0.5
        reach = max(radius / self._cell, 0.71)
        for row in range(max(ceil(y - reach), 0), min(floor(y + reach) + 1, len(plane))):
            half = sqrt(max(reach**2 - (row - y) ** 2, 0))
            plane[row, max(ceil(x - half), 0) : max(floor(x + half) + 1, 0)] = 255
