"""Maps as the game stores them, one byte a tile, and as the cells that the land rules use."""

import gzip
import lzma
import math
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from rtsjax.base.errors import UserError
from rtsjax.base.files import read_json

from .scene import BLOCK, CELL

LAND, MAGNITUDE, IMPASSABLE = 0x80, 0x1F, 31
LONGEST = 6144  # Tiles along a side.
BUCKETS = sorted(step << shift for step in (64, 96) for shift in range(7))
MANIFEST_BYTES = 2**20
NAME_BYTES = 32
OPENERS: dict[str, Any] = {"": open, ".xz": lzma.open, ".gz": gzip.open}


class Terrain(NamedTuple):
    """uint8 [rows, columns] of cells."""

    inside: Any  # 0 in the padding
    land: Any  # tiles that can be owned
    height: Any  # the sum over land tiles of 0 for plains, 1 for highland and 2 for mountain
    east: Any  # pairs of land tiles across the edge to the next cell in the row
    south: Any  # pairs of land tiles across the edge to the next cell in the column
    shore: Any  # 1 if a land tile touches water or the edge of the map
    disc: Any  # land tiles that a spawn in the middle of the cell's block would take
    mass: Any  # the share of all land that can be reached on foot, where 255 is all


def pack_name(name: str) -> np.ndarray:
    """A map's folder as uint8 [NAME_BYTES], which a level can hold."""
    return np.frombuffer(name.encode().ljust(NAME_BYTES, b"\0"), np.uint8)


def unpack_name(name: Any) -> str:
    return np.asarray(name, np.uint8).tobytes().rstrip(b"\0").decode(errors="replace")


def load(folder: Path, name: str, compact: bool) -> np.ndarray:
    """uint8 [height, width]: the tiles of an official map."""
    path = folder / name / "manifest.json"
    key = "map4x" if compact else "map"
    if not path.is_file():
        known = ", ".join(sorted(file.parent.name for file in folder.glob("*/manifest.json")))
        raise UserError(f"There is no map {name!r} in {folder}. It holds: {known or 'none'}.")
    manifest = read_json(path, MANIFEST_BYTES, MANIFEST_BYTES)
    try:
        height, width = manifest[key]["height"], manifest[key]["width"]
        if not all(type(side) is int and BLOCK <= side <= LONGEST for side in (height, width)):
            raise ValueError(f"its sides must be integers from {BLOCK} to {LONGEST} tiles")
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} gives no valid size for {key}: {error}.") from None
    files = {path.with_name(f"{key}.bin{suffix}"): opener for suffix, opener in OPENERS.items()}
    if not (found := next(filter(Path.is_file, files), None)):
        raise UserError(f"{next(iter(files))} is missing. Try env.compact={not compact}.")
    try:
        with files[found](found, "rb") as file:
            data = file.read(height * width + 1)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise UserError(f"Cannot read {found}: {error}.") from None
    if len(data) != height * width:
        count = f"{len(data):,}" if len(data) < height * width else "more"
        sizes = f"{width} x {height} = {height * width:,} tiles, and the file holds {count}"
        raise UserError(f"{found} disagrees with its manifest: that says {sizes}.")
    tiles = np.frombuffer(data, np.uint8).reshape(height, width)
    if not passable(tiles).any():
        raise UserError(f"{found} has no land.")
    return tiles


def generate(seed: int, side: int) -> np.ndarray:
    """A continent with lakes, rivers and hills. Islands have at most a tenth of the land."""
    rng = np.random.default_rng([seed, side])

    def noise(scale: int) -> np.ndarray:
        waves = np.fft.fftfreq(side)[:, None] ** 2 + np.fft.rfftfreq(side) ** 2
        spectrum = np.fft.rfft2(rng.standard_normal((side, side))) / (waves + scale**-2) ** 1.5
        field = np.fft.irfft2(spectrum, (side, side))
        return (field - field.mean()) / field.std()

    ground = noise(128)
    land = ground > np.quantile(ground, rng.uniform(0.05, 0.35))
    banks = noise(256) > rng.uniform(-0.5, 0.5)
    land &= (banks == ndimage.minimum_filter(banks, 3)) | (noise(256) > 0)
    masses = ndimage.label(land)[0]
    sizes = np.bincount(masses.ravel(), land.ravel())
    order = sizes.argsort()
    land &= np.isin(masses, [order[-1], *order[sizes[order].cumsum() < sizes.max() / 9]])
    magnitude = np.clip(rng.uniform(0, 28) + 8 * noise(64), 0, 30).astype(np.uint8)
    return land * (LAND | magnitude)


def passable(tiles: np.ndarray) -> np.ndarray:
    return (tiles >= LAND) & (tiles & MAGNITUDE != IMPASSABLE)


def heights(tiles: np.ndarray) -> np.ndarray:
    """Of land: 0 for plains, 1 for highland and 2 for mountain."""
    return np.minimum((tiles & MAGNITUDE) // 10, 2)


def bucket(side: int) -> int:
    """The padded length of a side. There are few, because each is compiled for."""
    return next(length for length in BUCKETS if length >= side)


def coarsen(tiles: np.ndarray, shape: tuple[int, int] | None = None) -> Terrain:
    """The cells of a map that is padded to `shape` tiles, or else to whole blocks."""
    padded = shape or [math.ceil(side / BLOCK) * BLOCK for side in tiles.shape]

    def cells(values: np.ndarray) -> np.ndarray:
        """[rows, columns, CELL, CELL]"""
        values = np.pad(values, [(0, gap) for gap in np.subtract(padded, values.shape)])
        return values.reshape(padded[0] // CELL, CELL, -1, CELL).swapaxes(1, 2)

    def total(values: np.ndarray) -> np.ndarray:
        return cells(values * ground).sum(axis=(2, 3))

    ground = passable(tiles)
    main = _largest_pieces(cells(ground))
    east = (main[:, :-1, :, -1] & main[:, 1:, :, 0]).sum(axis=-1)
    south = (main[:-1, :, -1, :] & main[1:, :, 0, :]).sum(axis=-1)
    y, x = (np.arange(side) % BLOCK - (BLOCK - 1) / 2 for side in tiles.shape)
    masses = ndimage.label(ground)[0]
    mass = cells((np.bincount(masses.ravel()) / ground.sum())[masses] * ground).max(axis=(2, 3))
    terrain = Terrain(
        inside=cells(np.ones_like(ground)).any(axis=(2, 3)),
        land=total(np.ones_like(tiles)),
        height=total(heights(tiles)),
        east=np.pad(east, ((0, 0), (0, 1))),
        south=np.pad(south, ((0, 1), (0, 0))),
        shore=total(~ndimage.binary_erosion(ground)) > 0,
        disc=total(y[:, None] ** 2 + x**2 <= 16),
        mass=np.round(255 * mass),
    )
    return Terrain(*(plane.astype(np.uint8) for plane in terrain))


def _largest_pieces(land: np.ndarray) -> np.ndarray:
    """Only a cell's largest piece of land joins it to others, so that a river still divides."""
    within = np.zeros((3, 3, 3), bool)
    within[1] = ndimage.generate_binary_structure(2, 1)
    pieces = ndimage.label(land.reshape(-1, CELL, CELL), within)[0].reshape(-1, CELL * CELL)
    sizes = np.bincount(pieces.ravel())[pieces] * (pieces > 0)
    largest = np.take_along_axis(pieces, sizes.argmax(axis=1, keepdims=True), axis=1)
    return land & (pieces == largest).reshape(land.shape)
