"""What the framework's commands may ask of Orbit Wars: see `rtsjax.tools.Tools`."""
# ruff: noqa: F401

from .kaggle.demonstrations import demonstrate
from .kaggle.episodes import recognises, save_replay
from .kaggle.file_bots import with_agent_files
from .kaggle.match_runner import play_agent_files
from .kaggle.verify import verify_replay
from .submission.archive import write_submission
from .viewer import view_replays

# Several times the fleets that policies or bots keep in flight, so that no launch is dropped.
EVALUATION = {"fleet_capacity": 2048}
SUFFIX = ".json"
