"""What the framework's commands may ask of StarCraft II: see `rtsjax.tools.Tools`."""

# ruff: noqa: F401
from .distar_z import read_goals
from .install import SUFFIX
from .live.player import play_live
from .replays.demonstrations import demonstrate
from .replays.files import recognises
from .replays.playback import save_replay, verify_replay

EVALUATION: dict[str, object] = {"replays": None}
