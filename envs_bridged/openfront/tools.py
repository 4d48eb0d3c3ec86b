"""What the framework's commands may ask of OpenFront's engine: see `rtsjax.tools.Tools`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .live.player import play_live
from .replays import records
from .replays.demonstrations import demonstrate
from .replays.records import recognises
from .replays.video import write_video
from .viewer import view_replays

EVALUATION: dict[str, Any] = {}
SUFFIX = ".json"

__all__ = ["demonstrate", "play_live", "recognises", "view_replays", "write_video"]


def save_replay(env: Any, path: Path, seed: int, names: Sequence[str], moves: Any) -> None:
    start = {key: steps[0] for key, steps in moves["start"].items()}
    given = moves["orders"]
    orders = [dict(zip(given, step, strict=True)) for step in zip(*given.values(), strict=True)]
    records.write(path, records.record(env.engine(), start, orders, names), "replays")


def verify_replay(path: Path) -> str:
    return records.verify(None, path)
