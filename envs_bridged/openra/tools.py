"""What the framework's commands may ask of OpenRA: see `rtsjax.env.Tools`."""

from typing import Any, NoReturn

from rtsjax.errors import UserError

from .demonstrations import demonstrate
from .live import play_live
from .orarep import SUFFIX, recognises
from .replays import save_replay, verify_replay
from .viewer import view_replays

EVALUATION: dict[str, Any] = {}
EXPORTS = ()

__all__ = [
    "SUFFIX",
    "demonstrate",
    "play_live",
    "recognises",
    "save_replay",
    "verify_replay",
    "view_replays",
]


def play_outside(*_: Any, **__: Any) -> NoReturn:
    raise UserError("OpenRA takes no agent files. Name policies and built-in bots in agents=.")


def write_submission(*_: Any, **__: Any) -> NoReturn:
    raise UserError("OpenRA has no Kaggle competition. Use format=orbax or format=stablehlo.")
