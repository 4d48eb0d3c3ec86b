"""Real responses of StarCraft II, each in a file of its own."""

import lzma
from functools import cache
from pathlib import Path
from typing import Any

from s2clientprotocol import sc2api_pb2 as protocol


@cache
def _unpacked(path: Path) -> bytes:
    return lzma.decompress(path.read_bytes())


def load(folder: Path, name: str, part: str) -> Any:
    """A new copy of the payload: `part` is `data`, `game_info` or `observation`."""
    data = _unpacked(folder / f"{name}.{part}.pb.xz")
    if part == "observation":
        return protocol.ResponseObservation.FromString(data)
    return getattr(protocol.Response.FromString(data), part)
