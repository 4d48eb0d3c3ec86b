"""What the framework's commands may ask of Orbit Wars: see `rtsjax.tools.Tools`."""

from .demonstrations import demonstrate
from .episodes import recognises, save_replay
from .outside import play_outside
from .submission import write_submission
from .verify import verify_replay
from .viewer import view_replays

# Several times the fleets that policies or bots keep in flight, so that no launch is dropped.
EVALUATION = {"fleet_capacity": 2048}
SUFFIX = ".json"

__all__ = [
    "EVALUATION",
    "SUFFIX",
    "demonstrate",
    "play_outside",
    "recognises",
    "save_replay",
    "verify_replay",
    "view_replays",
    "write_submission",
]
