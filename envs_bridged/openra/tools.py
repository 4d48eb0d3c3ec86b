"""What the framework's commands may ask of OpenRA: see `rtsjax.env.Tools`."""

from typing import Any, NoReturn

from rtsjax.errors import UserError

EVALUATION: dict[str, Any] = {}
EXPORTS = ()
SUFFIX = ".orarep"


def play_outside(*_: Any, **__: Any) -> NoReturn:
    raise UserError("OpenRA takes no agent files. Name policies and built-in bots in agents=.")


def write_submission(*_: Any, **__: Any) -> NoReturn:
    raise UserError("OpenRA has no Kaggle competition. Use format=orbax or format=stablehlo.")
