"""What the framework's commands may ask of Orbit Wars: see `rtsjax.env.Tools`."""

from pathlib import Path

from rtsjax.files import read_json

from .demonstrations import demonstrate
from .episodes import MAX_BYTES, MAX_VALUES, save_replay, verify_replay
from .outside import play_outside
from .submission import write_submission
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


def recognises(path: Path) -> bool:
    data = read_json(path, MAX_BYTES, MAX_VALUES)
    return isinstance(data, dict) and bool(data.keys() & {"name", "steps"})
