"""What the framework's commands may ask of OpenRA: see `rtsjax.tools.Tools`."""

from typing import Any

from .live.player import play_live
from .orarep import SUFFIX, recognises
from .replays.demonstrations import demonstrate
from .replays.playback import save_replay, verify_replay
from .viewer import view_replays

EVALUATION: dict[str, Any] = {}
SHOWS_POLICY = False  # Its page takes no `agent=`.

__all__ = [
    "SUFFIX",
    "demonstrate",
    "play_live",
    "recognises",
    "save_replay",
    "verify_replay",
    "view_replays",
]
