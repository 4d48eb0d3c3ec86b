"""From `key=value` arguments and config files to checked, typed configs and envs."""

import dataclasses
import importlib
import traceback
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rtsjax.base.errors import UserError

from .arguments import argument, parse, take_group  # noqa: F401
from .groups import compose, env_name, options, sources  # noqa: F401
from .scalars import refuse_url  # noqa: F401
from .schema import build
from .tree import flatten, merge, plain  # noqa: F401

if TYPE_CHECKING:
    from rtsjax.env import Env


def make_env(name: str, values: Mapping[str, Any], base: Mapping[str, Any] | None = None) -> "Env":
    """The env called `name`, with the settings in `base` and then those in `values`.

    Only the installed config names the class. A stored file never chooses what is imported.
    """
    schema, config = env_preset(name)
    return build(schema, values, merge(config, base or {}, prefix="env."), prefix="env.")


def env_preset(name: str) -> tuple[Any, dict[str, Any]]:
    """The class that the env's file names, and the settings that it gives."""
    config = compose({"env": name}).get("env", {})
    try:
        return _import_class(config.pop("_target_", None)), config
    except UserError as error:
        file = sources("env", name)[0]
        raise UserError(f"Cannot import the _target_ of env={name}, in {file}: {error}") from error


def env_class(name: str) -> Any:
    return env_preset(name)[0]


def _import_class(target: Any) -> Any:
    advice = "Write `_target_: MODULE.CLASS`, and put the module's folder on PYTHONPATH."
    parts = target.replace(":", ".").split(".") if isinstance(target, str) else []
    if len(parts) < 2 or not all(parts):
        raise UserError(f"it is {'missing' if target is None else repr(target)}. {advice}")
    found = None
    for depth, part in enumerate(parts, 1):
        name = ".".join(parts[:depth])
        is_class = depth == len(parts) and hasattr(found, part)
        module = None if is_class else _module(name)
        found = module or getattr(found, part, None)
        if found is None:
            raise UserError(f"there is no {name}. {advice}")
    if not (isinstance(found, type) and dataclasses.is_dataclass(found)):
        raise UserError(f"{target} is not a dataclass. Name the env's class, and add @dataclass.")
    return found


def _module(name: str) -> Any:
    """The module, or None if there is none. One that is there but fails is the user's to mend."""
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == name:
            return None
        frames = traceback.extract_tb(error.__traceback__)
        modules = [frame for frame in frames if frame.name == "<module>"]
        where = f" at {modules[-1].filename}, line {modules[-1].lineno}," if modules else ""
        cause = f"{type(error).__name__}: {error}"
        raise UserError(f"importing {name} fails{where} with {cause}") from error
