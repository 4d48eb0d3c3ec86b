"""What the framework's commands may ask of OpenFront's engine: see `rtsjax.tools.Tools`."""

# ruff: noqa: F401
from .live.player import play_live
from .replays.demonstrations import demonstrate
from .replays.records import recognises, save_replay, verify_replay
from .replays.stories import view_replays, write_video

EVALUATION: dict[str, object] = {}
SUFFIX = ".json"
