"""Replay files: what they say of themselves, read without the game."""

import bz2
import io
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from envs_bridged.starcraft2.install import SUFFIX, Version
from rtsjax.base.errors import UserError, require
from rtsjax.base.files import looks_like, read_whole, walk

MAX_BYTES = 64 * 2**20  # Of the file, and of what it unpacks to.
MAX_MEMBERS = 4096  # Of its archive. A replay has a few dozen at most.
FIRST_PLAYABLE = 55958  # The build of patch 3.16.1, which brought the API.
OPENING = re.compile(rb"(?s)MPQ\x1b.{1,32}StarCraft II replay")
# How a packed sector begins: the archive's code for the method, and then the stream's own header.
BZIP2, ZLIB = re.compile(rb"\x10BZh"), re.compile(rb"\x02[\x08\x18\x28\x38\x48\x58\x68\x78]")


class ReplayFile(NamedTuple):
    data: bytes
    archive: Any  # mpyq's
    release: tuple[int, ...]  # Such as 3, 16, 1 and the number of that release's build.
    version: Version
    loops: int


def recognises(path: Path) -> bool:
    return looks_like(path, SUFFIX, OPENING)


def among(named: Sequence[Path]) -> list[Path]:
    """The files that are named, and the replays in the folders that are."""
    paths: list[Path] = []
    for path in named:
        paths += filter(recognises, walk(path)) if path.is_dir() else [path]
    return paths


def read(path: Path) -> ReplayFile:
    data = read_whole(path, MAX_BYTES)
    mpyq = require("mpyq", "starcraft2")
    decoder = require("sc2reader.decoders", "starcraft2").BitPackedDecoder
    if not OPENING.match(data):
        raise UserError(f"{path} is not a StarCraft II replay.")
    try:
        header = int.from_bytes(data[8:12], "little")
        if max(struct.unpack_from("<II", data, header + 24)) <= MAX_MEMBERS:  # Its tables' lengths.
            archive = mpyq.MPQArchive(io.BytesIO(data), listfile=False)
            if all(total <= MAX_BYTES for total in accumulate(_sizes(mpyq, archive, data))):
                about = decoder(archive.header["user_data_header"]["content"]).read_struct()
                return _described(data, archive, about)
    except Exception:  # The archive's reader has no exception of its own.
        raise UserError(f"{path} is damaged or cut off. Download or copy it again.") from None
    raise UserError(
        f"{path} is too large to read: the limit is {MAX_BYTES >> 20} MiB unpacked "
        f"and {MAX_MEMBERS:,} members."
    )


def playable(path: Path) -> ReplayFile:
    """`read`, for a replay that the game is to open."""
    replay = read(path)
    if replay.version.build < FIRST_PLAYABLE:
        problem = f"It is from patch {replay.version.patch}. The game's API came with 3.16.1"
        raise UserError(f"Cannot play {path}. {problem}.")
    return replay


def _sizes(mpyq: Any, archive: Any, data: bytes) -> Iterator[int]:
    """Of each sector, unpacked as far as the limit. mpyq would go on, whatever size is declared."""
    if (declared := sum(block.size for block in archive.block_table)) > MAX_BYTES:
        yield declared
    for block in archive.block_table:
        if not (block.flags & mpyq.MPQ_FILE_EXISTS and block.archived_size):
            continue
        stored = memoryview(data)[archive.header["offset"] + block.offset :][: block.archived_size]
        edges: tuple[int, ...] = (0, len(stored))
        if not block.flags & mpyq.MPQ_FILE_SINGLE_UNIT:
            count = 2 + block.size // (512 << archive.header["sector_size_shift"])
            edges = struct.unpack_from(f"<{count}I", stored)
        for sector in (stored[start:end] for start, end in pairwise(edges)):
            unpacked = b""
            if BZIP2.match(sector):
                unpacked = bz2.BZ2File(io.BytesIO(sector[1:])).read(MAX_BYTES + 1)
            elif ZLIB.match(sector):
                unpacked = zlib.decompressobj().decompress(sector[1:], MAX_BYTES + 1)
            yield max(len(sector), len(unpacked))


def _described(data: bytes, archive: Any, header: dict[int, Any]) -> ReplayFile:
    """The header is the one part that every patch writes. Its fields have numbers for names."""
    _, *release, base_build = header[1].values()
    data_hash = header.get(5, {}).get(1)
    patch = ".".join(map(str, release[:3]))
    version = Version(base_build, data_hash.hex() if data_hash else None, patch)
    return ReplayFile(data, archive, tuple(release), version=version, loops=header[3])


def map_name(title: str, file: str) -> str:
    """A title is in the player's language, so a local map goes by its file, as an env's does."""
    return PureWindowsPath(file).stem or title
