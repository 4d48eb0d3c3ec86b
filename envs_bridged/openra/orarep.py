"""The engine's replay files, read without the engine.

A file is a stream of packets, each after its client and its length, and then a summary in the
engine's YAML. A packet begins with its frame, and holds orders or a hash of the world.
"""

import re
import struct
from pathlib import Path
from typing import Any, NamedTuple

from rtsjax.base.errors import UserError
from rtsjax.base.files import looks_like, read_whole

SUFFIX = ".orarep"
MAX_BYTES = 64 * 2**20  # After unpacking.
MAX_TICKS = 1_000_000
TICKS_A_HASH = 3
VERSION = 1  # Of the summary.
SUMMARY, END = -1, -2  # The markers around it.
SYNC, SYNC_BYTES = 0x65, 17  # A hash's packet.
OPENING = re.compile(rb"(?s).{8}\0{4}[\xfe\xff].(SyncInfo|Handshake)")
PASSWORD = re.compile(rb"(?<=\n\tPassword: )[^\r\n]+")  # In our answer to the handshake.
PAIR = struct.Struct("<ii")
CUT_OFF = "is cut off: it ends too early. Copy it again, once its game has closed."


class Recording(NamedTuple):
    path: Path
    data: bytes  # Unpacked.
    mod: str
    release: str
    map_uid: str
    map_title: str
    ticks: int  # 0 if the recorder did not see the game end.
    outcomes: list[str]  # For each player: Won, Lost or Undefined.
    hashes: dict[int, bytes]  # The first such packet of each frame.
    map: Any = None  # The install's `MapInfo` for it, which `playback.load` looks up.


def recognises(path: Path) -> bool:
    return looks_like(path, SUFFIX, OPENING)


def hide_password(path: Path) -> None:
    """The engine records what it sent to the server. Stars keep each packet's length."""
    if path.is_file():
        with path.open("r+b") as file:
            if found := PASSWORD.search(file.read()):
                file.seek(found.start())
                file.write(b"*" * len(found[0]))


def read(path: Path) -> Recording:
    data = read_whole(path, MAX_BYTES)
    if not OPENING.match(data):
        raise UserError(f"{path} is not an OpenRA replay: it does not begin with a lobby.")
    hashes, start = _packets(path, data)
    text = _summary(path, data[start:])

    def field(key: str, pattern: str = r"[^\r\n]{1,200}") -> str:
        if not (found := re.search(rf"(?m)^\t{key}: ({pattern})$", text)):
            raise UserError(f"{path} is damaged: its summary has no valid {key}.")
        return found[1].replace("\\#", "#")

    keys = {"mod": "Mod", "release": "Version", "map_uid": "MapUid", "map_title": "MapTitle"}
    names = {name: field(key) for name, key in keys.items()}
    if (ticks := int(field("FinalGameTick", r"[0-9]{1,10}"))) > MAX_TICKS:
        raise UserError(f"{path} lasts {ticks:,} ticks, and the limit is {MAX_TICKS:,}.")
    outcomes = re.findall(r"(?m)^\tOutcome: (\w+)$", text)
    return Recording(path, data, **names, ticks=ticks, outcomes=outcomes, hashes=hashes)


def _packets(path: Path, data: bytes) -> tuple[dict[int, bytes], int]:
    """The hashes, and where the summary starts."""
    hashes: dict[int, bytes] = {}
    at = 0
    while at + PAIR.size <= len(data):
        client, size = PAIR.unpack_from(data, at)
        if client == SUMMARY:
            return hashes, at
        if client < 0 or not 4 <= size <= MAX_BYTES:
            raise UserError(f"{path} is damaged: there is no packet at byte {at:,}.")
        at += PAIR.size + size
        packet = data[at - size : at]
        if len(packet) == SYNC_BYTES and packet[4] == SYNC:
            hashes.setdefault(int.from_bytes(packet[:4], "little"), packet)
            if (len(hashes) - 1) * TICKS_A_HASH > MAX_TICKS:  # The summary may not say.
                raise UserError(f"{path} lasts longer than the limit of {MAX_TICKS:,} ticks.")
    raise UserError(f"{path} {CUT_OFF}")


def _summary(path: Path, data: bytes) -> str:
    """Its marker, version and length come before the text, and the length and `END` after."""
    if (version := PAIR.unpack_from(data)[1]) != VERSION:
        raise UserError(f"{path} has replay format {version}, and only {VERSION} can be read.")
    size = int.from_bytes(data[8:12], "little")
    if len(data) < 20 + size:
        raise UserError(f"{path} {CUT_OFF}")
    if data[12 + size :] != PAIR.pack(4 + size, END):
        raise UserError(f"{path} is damaged: it does not end with its summary.")
    return data[12 : 12 + size].decode(errors="replace")
