"""The one exception that commands show as a message instead of a traceback."""

import importlib
from types import ModuleType


class UserError(Exception):
    """A mistake in the user's input. The text names the key or file and the way out."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{module} is not installed. It comes with the `{extra}` extra: "
            f"run `pip install '.[{extra}]'` in the rtsjax checkout."
        ) from error
