"""Replay files: what they say of themselves, and their playback in the game."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from rtsjax.errors import UserError, require
from rtsjax.files import read_bytes

from . import install
from .client import Client
from .engine import SUFFIX, attend
from .install import Version
from .match import MAX_LOOPS, OPTIONS, Match

MAX_BYTES = 64 * 2**20  # Of the file, and of what it unpacks to.
OPENING = re.compile(rb"(?s)MPQ\x1b.{1,32}StarCraft II replay")
STRIDE = 50  # Loops between two looks at a replay whose commands are being gathered.


class Replay(NamedTuple):
    data: bytes
    version: Version


def recognises(path: Path) -> bool:
    with suppress(UserError):
        named = path.name.lower().removesuffix(".gz").endswith(SUFFIX.lower())
        return named or bool(OPENING.match(read_bytes(path, 64)))
    return False


def read(path: Path) -> Replay:
    data, mpyq = read_bytes(path, MAX_BYTES + 1), require("mpyq", "starcraft2")
    if not OPENING.match(data):
        raise UserError(f"{path} is not a StarCraft II replay.")
    too_large = UserError(f"{path} is too large: the limit is {MAX_BYTES >> 20} MiB unpacked.")
    if len(data) > MAX_BYTES:
        raise too_large
    try:
        archive = mpyq.MPQArchive(io.BytesIO(data), listfile=False)
        if sum(block.size for block in archive.block_table) <= MAX_BYTES:
            about = json.loads(archive.read_file("replay.gamemetadata.json"))
            build, patch = int(about["BaseBuild"].removeprefix("Base")), about.get("DataVersion")
            return Replay(data, Version(build, patch and re.fullmatch(r"\w{32}", patch)[0]))  # type: ignore[index]
    except Exception:  # The archive's reader has no exception of its own.
        raise UserError(f"{path} is damaged or cut off. Download or copy it again.") from None
    raise too_large


class Playback:
    def __init__(self, client: Client, replay: Replay) -> None:
        self.client, self.info = client, client.ask("replay_info", replay_data=replay.data)
        self._source = {"replay_data": replay.data}
        if self.info.local_map_path.lower().endswith(
            ".sc2map"
        ):  # Otherwise, the game looks in its Battle.net cache.
            self._source["map_data"] = install.find_map(self.info.local_map_path).read_bytes()
        self.players = [p for p in self.info.player_info if p.player_info.type != 3]  # Observers.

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
        with closing(attend(servers, timeout, replay.version)) as client:
            yield Playback(client, replay)
    except UserError as error:
        raise type(error)(f"Cannot play {path}. {error}") from None
