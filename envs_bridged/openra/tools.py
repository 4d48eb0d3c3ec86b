"""What the framework's commands may ask of OpenRA: see `rtsjax.tools.Tools`."""

# ruff: noqa: F401
from .live.player import play_live
from .orarep import SUFFIX, recognises
from .replays.demonstrations import demonstrate
from .replays.playback import save_replay, verify_replay
from .viewer import view_replays

EVALUATION: dict[str, object] = {}
