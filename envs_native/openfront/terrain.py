"""A map as the cells that the rules use, with its sea and its places to spawn."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from . import charts, maps
from .charts import FORD, Sea
from .scene import BLOCK, CELL

DISC = 52  # Tiles of a spawn disc.
ISLET_SHIFT = 4  # The most cells by which an islet is moved.
HOMES = 128  # The most nations of a manifest that keep their place.
SPAWNS = 32  # Sites that are proposed to a seat.


class Terrain(NamedTuple):
    """The first fields are integers [rows, columns] of cells."""

    inside: Any  # 0 in the padding
    land: Any  # tiles that can be owned
    height: Any  # the sum over land tiles of 0 for plains, 1 for highland and 2 for mountain
    east: Any  # pairs of land tiles across the edge to the next cell in the row
    south: Any  # pairs of land tiles across the edge to the next cell in the column
    shore: Any  # 1 if a land tile touches water or the edge of the map
    disc: Any  # land tiles that a spawn in the cell's block would take
    mass: Any  # the share of all land that can be reached on foot, where 255 is all

    cell: Any  # int32: tiles along a cell
    side: Any  # int32: tiles along the map's longer side
    sea: Sea
    homes: Any  # int32 [HOMES, 2]: x and y near which nations spawn, and then zeros
    spawns: Any  # int32 [SPAWNS, 2]: x and y of sites that are far apart, the roomiest first
    room: Any  # float32 [SPAWNS]: how much easy land is near each, where 1 is the most

    @property
    def block(self) -> Any:
        """Tiles along a block."""
        return self.cell * (BLOCK // CELL)


def cell_size(side: int, cells: int) -> int:
    """The smallest cell of which no more than `cells` span a side."""
    return max(CELL, math.ceil(side / cells))


def coarsen(
    tiles: np.ndarray, shape: tuple[int, int] | None = None, cell: int = CELL, homes: Any = ()
) -> Terrain:
    """The cells of a map, padded to `shape` cells, or else to whole blocks."""
    rows, columns = shape or [2 * math.ceil(side / (2 * cell)) for side in tiles.shape]
    needed = [math.ceil(side / cell) for side in tiles.shape]

    def cells(values: np.ndarray) -> np.ndarray:
        """[rows, columns, cell, cell], without the padding."""
        values = np.pad(values, [(0, -side % cell) for side in values.shape])
        return values.reshape(needed[0], cell, -1, cell).swapaxes(1, 2)

    def padded(plane: np.ndarray, dtype: type = np.uint16) -> np.ndarray:
        return np.pad(plane, ((0, rows - len(plane)), (0, columns - plane.shape[1]))).astype(dtype)

    def total(values: Any) -> np.ndarray:
        return cells(values * ground).sum(axis=(2, 3), dtype=np.int32)

    tiles = tiles if cell == CELL else _with_islets_apart(tiles, cell)
    ground = maps.passable(tiles)
    land = padded(total(True))
    height = padded(total(maps.heights(tiles)), np.int32)
    main = _largest_pieces(cells(ground))
    edges = _edges(main)
    dry = main.any(axis=(2, 3), keepdims=True)
    bridged = _edges(_largest_pieces(cells(_with_fords(ground))) & dry)
    inland = ndimage.minimum_filter(ground, footprint=charts.CROSS, mode="constant")
    masses = ndimage.label(ground)[0]
    landmass = (cells(masses) * main).max(axis=(2, 3))
    sizes = np.bincount(masses.ravel())[landmass] * (landmass > 0)
    mass = padded(np.round(255 * sizes / ground.sum()))
    if cell == CELL:
        y, x = (np.arange(side) % BLOCK - (BLOCK - 1) / 2 for side in tiles.shape)
        disc = padded(total(y[:, None] ** 2 + x**2 <= 16))
    else:
        disc = _disc_in_one_cell(land)
    fords = [(wet > 0) & (edge == 0) for wet, edge in zip(bridged, edges, strict=True)]
    spawns, room = _spawns(land * (1 - height / (4 * land.clip(1))) * (mass / 255) ** 0.5, disc)
    homes = np.reshape(homes, (-1, 2))[:HOMES]
    return Terrain(
        inside=padded(np.ones(needed), np.uint8),
        land=land,
        height=height,
        east=padded(edges[0], np.uint8),
        south=padded(edges[1], np.uint8),
        shore=padded(total(~inland) > 0, np.uint8),
        disc=disc.astype(np.uint8),
        mass=mass.astype(np.uint8),
        cell=np.int32(cell),
        side=np.int32(max(tiles.shape)),
        sea=charts.chart(tiles, cell, landmass=landmass, sizes=sizes, fords=fords),
        homes=np.pad(homes, ((0, HOMES - len(homes)), (0, 0))).astype(np.int32),
        spawns=(cell * (2 * spawns + 1)).astype(np.int32),
        room=room,
    )


def _with_islets_apart(tiles: np.ndarray, cell: int) -> np.ndarray:
    """Move each islet into a cell of open water nearby, so that it does not fall with a coast."""
    tiles = tiles.copy()
    rows, columns = (side // cell for side in tiles.shape)
    water = tiles[: rows * cell, : columns * cell] < maps.LAND
    empty = water.reshape(rows, cell, columns, cell).min(axis=(1, 3))
    masses = ndimage.label(maps.passable(tiles))[0]
    for number, box in enumerate(ndimage.find_objects(masses), 1):
        if max(side.stop - side.start for side in box) > 2 * cell or not empty.any():
            continue
        own = masses[box] == number
        width = math.ceil(math.sqrt(own.sum()))
        places = np.argwhere(empty)
        gaps = abs(places - [(side.start + side.stop) / (2 * cell) - 0.5 for side in box]).sum(1)
        if width > cell - 2 or gaps.min() > ISLET_SHIFT:
            continue
        place = places[gaps.argmin()]
        top, left = cell * place + (cell - width) // 2
        y, x = np.divmod(np.arange(own.sum()), width)
        tiles[top + y, left + x] = tiles[box][own]
        tiles[box][own] = 0
        empty[tuple(place)] = False
    return tiles


def _largest_pieces(land: np.ndarray) -> np.ndarray:
    """Only a cell's largest piece of land joins it to others, so that a river still divides."""
    cell = land.shape[-1]
    mixed = land.any(axis=(2, 3)) & ~land.all(axis=(2, 3))
    within = np.zeros((3, 3, 3), bool)
    within[1] = charts.CROSS
    pieces = ndimage.label(land[mixed], within)[0].reshape(-1, cell * cell)
    sizes = np.bincount(pieces.ravel(), minlength=1)[pieces] * (pieces > 0)
    largest = np.take_along_axis(pieces, sizes.argmax(axis=1, keepdims=True), axis=1)
    main = land.copy()
    main[mixed] = (pieces == largest).reshape(-1, cell, cell)
    return main


def _edges(main: np.ndarray) -> list[np.ndarray]:
    """Pairs of tiles across each cell's east side, and across its south side."""
    east = (main[:, :-1, :, -1] & main[:, 1:, :, 0]).sum(axis=-1)
    south = (main[:-1, :, -1, :] & main[1:, :, 0, :]).sum(axis=-1)
    return [np.pad(east, ((0, 0), (0, 1))), np.pad(south, ((0, 1), (0, 0)))]


def _with_fords(ground: np.ndarray) -> np.ndarray:
    """The land, and the water that is narrow along a row or along a column."""
    along = [ndimage.grey_closing(ground, size) for size in ((1, FORD + 1), (FORD + 1, 1))]
    return along[0] | along[1]


def _disc_in_one_cell(land: np.ndarray) -> np.ndarray:
    """A disc that is smaller than a block goes into the cells that have the most land."""
    blocks = land.reshape(len(land) // 2, 2, -1, 2).swapaxes(1, 2).reshape(-1, 4).astype(int)
    order = np.argsort(-blocks, axis=1, kind="stable")
    ranked = np.take_along_axis(blocks, order, axis=1)
    disc = np.zeros_like(blocks)
    np.put_along_axis(disc, order, np.diff(ranked.cumsum(axis=1).clip(0, DISC), prepend=0), axis=1)
    return disc.reshape(len(land) // 2, -1, 2, 2).swapaxes(1, 2).reshape(land.shape)


def _spawns(worth: np.ndarray, disc: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The column and row of blocks with much `worth` around them, and how much that is."""
    worth, disc = (plane.reshape(len(plane) // 2, 2, -1, 2).sum((1, 3)) for plane in (worth, disc))
    across = math.sqrt(np.count_nonzero(worth))  # Blocks, were the land a square.
    score = ndimage.gaussian_filter(worth, across / 8, mode="constant") * (disc == disc.max())
    y, x = np.indices(score.shape)
    places, room = [], []
    for _ in range(SPAWNS):
        row, column = np.unravel_index(score.argmax(), score.shape)
        places.append((column, row))
        room.append(score[row, column])
        score *= np.hypot(y - row, x - column) > across / 7
    return np.array(places), (np.array(room) / max(room[0], 1e-9)).astype(np.float32)
