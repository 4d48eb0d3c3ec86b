"""The one exception that commands show as a message instead of a traceback."""

import importlib
import math
import platform
import sys
from collections.abc import Collection
from types import ModuleType

# From these versions of Python on, an extra cannot bring its library: see pyproject.toml.
BY_HAND = {
    "kaggle": ((3, 14), "pip install --no-deps kaggle-environments==1.33.2"),
    "pettingzoo": ((3, 15), "pip install --no-deps --ignore-requires-python pettingzoo"),
}


class UserError(Exception):
    """A mistake in the user's input. The text names the key or file and the way out."""


class EngineError(UserError):
    """A game's own engine is missing, or keeps failing. The text holds what the engine said."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        advice = f"run `pip install 'rtsjax[{extra}]'`"
        if sys.platform == "win32":  # Its command prompt knows no single quotes.
            advice = advice.replace("'", '"')
        if extra in BY_HAND and sys.version_info >= BY_HAND[extra][0]:
            advice += f", and on {this_platform()} also `{BY_HAND[extra][1]}`"
        problem = f"{module} is not installed. It comes with the `{extra}` extra"
        raise UserError(f"{problem}: {advice}.") from error


def this_platform() -> str:
    """As in `Windows with Python 3.13`."""
    system = platform.system().replace("Darwin", "macOS")
    return "{} with Python {}.{}".format(system, *sys.version_info[:2])


def check(key: str, value: float, lowest: float, highest: float = math.inf) -> None:
    """Refuse a number outside its range, ends included. NaN and infinity are outside any."""
    if not (lowest <= value <= highest and math.isfinite(value)):
        allowed = f"at least {lowest}" if highest == math.inf else f"from {lowest} to {highest}"
        raise UserError(f"{key} must be {allowed}, not {value}.")


def check_choice(key: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise UserError(f"{key} must be one of {', '.join(map(str, choices))}, not {value!r}.")


def one_line(error: Exception) -> str:
    """Another library's error text, short enough to quote in a message."""
    return " ".join(str(error).split())[:400].rstrip(".")
