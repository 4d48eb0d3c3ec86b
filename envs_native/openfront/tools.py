"""What the framework's commands may ask of the native OpenFront: see `rtsjax.tools.Tools`."""

# ruff: noqa: F401
from .replays.files import recognises
from .replays.rerun import verify_replay
from .replays.saving import save_replay
from .replays.stories import view_replays, write_video

EVALUATION: dict[str, object] = {}
SUFFIX = ".json"
