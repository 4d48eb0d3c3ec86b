"""Replay files: what they say of themselves, and their playback in the game."""

import bz2
import io
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import accumulate, pairwise
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from rtsjax.base.errors import UserError, require
from rtsjax.base.files import looks_like, read_whole

from . import install
from .client import Client, attend
from .install import SUFFIX, Version
from .match import MAX_LOOPS, OPTIONS, Match

MAX_BYTES = 64 * 2**20  # Of the file, and of what it unpacks to.
MAX_MEMBERS = 4096  # Of its archive. A replay has a few dozen at most.
OPENING = re.compile(rb"(?s)MPQ\x1b.{1,32}StarCraft II replay")
# How a packed sector begins: the archive's code for the method, and then the stream's own header.
BZIP2, ZLIB = re.compile(rb"\x10BZh"), re.compile(rb"\x02[\x08\x18\x28\x38\x48\x58\x68\x78]")
FIRST_PLAYABLE = 55958  # The build of patch 3.16.1, which brought the API.
OBSERVER = 3  # The protocol's type of player.
STRIDE = 50  # Loops between two looks at a replay whose commands are being gathered.


class Replay(NamedTuple):
    data: bytes
    archive: Any  # mpyq's
    release: tuple[int, ...]  # Such as 3, 16, 1 and the number of that release's build.
    version: Version
    loops: int

    @property
    def patch(self) -> str:
        return ".".join(map(str, self.release[:3]))


def recognises(path: Path) -> bool:
    return looks_like(path, SUFFIX, OPENING)


def read(path: Path) -> Replay:
    data, mpyq = read_whole(path, MAX_BYTES), require("mpyq", "starcraft2")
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


def _described(data: bytes, archive: Any, header: dict[int, Any]) -> Replay:
    """The header is the one part that every patch writes. Its fields have numbers for names."""
    _, *release, base_build = header[1].values()
    data_hash = header.get(5, {}).get(1)
    version = Version(base_build, data_hash.hex() if data_hash else None)
    return Replay(data, archive, tuple(release), version, loops=header[3])


def map_name(title: str, file: str) -> str:
    """A title is in the player's language, so a local map goes by its file, as an env's does."""
    return PureWindowsPath(file).stem or title


class Playback:
    def __init__(self, client: Client, replay: Replay) -> None:
        self.client, self.info = client, client.ask("replay_info", replay_data=replay.data)
        self._source = {"replay_data": replay.data}
        if self.info.local_map_path.lower().endswith(
            ".sc2map"
        ):  # Otherwise, the game looks in its Battle.net cache.
            self._source["map_data"] = install.find_map(self.info.local_map_path).read_bytes()
        self.players = [p for p in self.info.player_info if p.player_info.type != OBSERVER]

    def start(self, player: int) -> Match:
        self.client.ask("start_replay", observed_player_id=player, options=OPTIONS, **self._source)
        return Match([self.client], [player])

    def commands(self, player: int) -> tuple[list[tuple[int, Any]], int]:
        """A player's unit commands, each after the loop that ran it, and the last loop."""
        game, found = self.start(player), []
        end = min(self.info.game_duration_loops, MAX_LOOPS)
        while not game.over and game.loop < end:
            for action in game.advance(min(game.loop + STRIDE, end))[0].actions:
                if action.action_raw.HasField("unit_command"):
                    if not action.HasField("game_loop"):
                        raise UserError("Its build does not tell when a command was given.")
                    command = type(action.action_raw.unit_command)()  # Lets go of the response.
                    command.CopyFrom(action.action_raw.unit_command)
                    found.append((action.game_loop, command))
        return found, game.loop


@contextmanager
def playing(path: Path, servers: list[str], timeout: float) -> Iterator[Playback]:
    """In the build that recorded it. Any error names the file."""
    replay = read(path)
    try:
        if replay.version.build < FIRST_PLAYABLE:
            raise UserError(f"It is from patch {replay.patch}. The game's API came with 3.16.1.")
        with closing(attend(servers, timeout, replay.version)) as client:
            yield Playback(client, replay)
    except UserError as error:
        raise type(error)(f"Cannot play {path}. {error}") from None
