"""What the framework's commands may ask of Orbit Wars: see `rtsjax.env.Tools`."""

from .episodes import save_replay, verify_replay
from .outside import play_outside
from .submission import write_submission
from .viewer import view_replays

# Several times the fleets that policies or bots keep in flight, so that no launch is dropped.
EVALUATION = {"fleet_capacity": 2048}
EXPORTS = ("kaggle",)

__all__ = [
    "EVALUATION",
    "EXPORTS",
    "play_outside",
    "save_replay",
    "verify_replay",
    "view_replays",
    "write_submission",
]
