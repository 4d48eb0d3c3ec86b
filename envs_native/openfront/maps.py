"""Maps as the game stores them, one byte a tile."""

import gzip
import lzma
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from rtsjax.base.errors import UserError
from rtsjax.base.files import read_json

from .scene import BLOCK

LAND, MAGNITUDE, IMPASSABLE = 0x80, 0x1F, 31
LONGEST = 6144  # Tiles along a side.
BUCKETS = sorted(step << shift for step in (64, 96) for shift in range(7))
MANIFEST_BYTES = 2**20
NAME_BYTES = 32
OPENERS: dict[str, Any] = {"": open, ".xz": lzma.open, ".gz": gzip.open}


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


def nation_homes(folder: Path, name: str, compact: bool) -> np.ndarray:
    """int [nations, 2]: the x and y near which the manifest lets each of its nations spawn."""
    path = folder / name / "manifest.json"
    try:
        nations = read_json(path, MANIFEST_BYTES, MANIFEST_BYTES).get("nations", [])
        places = [nation["coordinates"] for nation in nations if "coordinates" in nation]
        homes = np.array(places, np.int32).reshape(len(places), 2)
    except (ValueError, TypeError, OverflowError):
        raise UserError(f"{path} must give each nation's coordinates as [x, y].") from None
    return homes // (2 if compact else 1)


def passable(tiles: np.ndarray) -> np.ndarray:
    return (tiles >= LAND) & (tiles & MAGNITUDE != IMPASSABLE)


def heights(tiles: np.ndarray) -> np.ndarray:
    """Of land: 0 for plains, 1 for highland and 2 for mountain."""
    return np.minimum((tiles & MAGNITUDE) // 10, 2)


def bucket(side: int) -> int:
    """The padded length of a side. There are few, because each is compiled for."""
    return next(length for length in BUCKETS if length >= side)
