"""From a name and settings to an env, and back. A name is a config file's, or a class's path."""

import dataclasses
import inspect
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rtsjax.base import imports
from rtsjax.base.errors import UserError, one_line

from .groups import compose, options, sources, target_of
from .schema import build
from .tree import merge
from .wrappers import text_of, wrap

if TYPE_CHECKING:
    from rtsjax.env import Env

WRAPPERS = "wrappers"  # The setting of every env that lists its wrappers, from the inside out.
_NAME = "_made_as"  # The attribute in which an env keeps the name that it was made by.


@dataclasses.dataclass
class _Wrapping:
    wrappers: list[str]


def make_env(name: str, values: Mapping[str, Any], base: Mapping[str, Any] | None = None) -> "Env":
    """The env called `name`, with the settings in `base` and then those in `values`."""
    from rtsjax.env import Env, as_env

    schema, config = env_preset(name)
    values, base = dict(values), merge(config, base or {}, prefix="env.")
    wrappers = values.pop(WRAPPERS, base.pop(WRAPPERS, []))
    game = build(schema, values, base, prefix="env.")
    vars(game)[_NAME] = name
    if not isinstance(env := as_env(game), Env):
        raise UserError(f"env={name} is neither an rtsjax.env.Env nor a SingleGame.")
    for text in build(_Wrapping, {WRAPPERS: wrappers}, prefix="env.").wrappers:
        env = wrap(env, text)
    return env


def env_preset(name: str) -> tuple[Any, dict[str, Any]]:
    """The class that the env's file names, and the settings that it gives."""
    config = compose({"env": name}).get("env", {})
    target = config.pop("_target_", None)
    advice = "Write `_target_: MODULE.CLASS`, and put the module's folder on PYTHONPATH."
    try:
        if not isinstance(target, str):
            raise UserError(f"it is {'missing' if target is None else repr(target)}. {advice}")
        found = imports.find(target, advice)
        if not (isinstance(found, type) and dataclasses.is_dataclass(found)):
            raise UserError(
                f"{target} is not a dataclass. Name the env's class, and add @dataclass."
            )
    except UserError as error:
        files = sources("env", name)
        what = f"the _target_ of env={name}, in {files[0]}" if files else f"env={name}"
        raise UserError(f"Cannot import {what}: {error}") from error
    return found, config


def env_class(name: str) -> Any:
    return env_preset(name)[0]


def former_settings(name: str) -> dict[str, Any]:
    """What goes under the stored settings of that env: see `Env.former_settings`."""
    return dict(getattr(env_class(name), "former_settings", {}))


def name_of(env: "Env") -> str:
    """The name by which `make_env` makes it, given its `settings_of`."""
    game = _game(env)
    if name := vars(game).get(_NAME):
        return name
    fields = {each.name for each in dataclasses.fields(game)}
    if others := [name for name in inspect.signature(type(game)).parameters if name not in fields]:
        problem = f"{type(game).__name__} takes `{others[0]}`, which a run cannot record"
        raise UserError(f"{problem}. Make it a field of a @dataclass, in place of `__init__`.")
    path = imports.path_of(type(game))
    return next((name for name in options("env") if target_of(name) == path), path)


def settings_of(env: "Env") -> dict[str, Any]:
    from rtsjax.env import unwrapped

    settings = dataclasses.asdict(_game(env))
    try:
        json.dumps(settings)
    except TypeError as error:
        problem = f"A run cannot record the fields of {type(_game(env)).__name__}"
        advice = "Keep them to numbers, text, lists and dataclasses of those."
        raise UserError(f"{problem}: {one_line(error)}. {advice}") from None
    wrappers = [*map(text_of, unwrapped(env)[1])]
    return settings | ({WRAPPERS: wrappers} if wrappers else {})


def copy_of(env: "Env") -> "Env":
    """The same env, with engines of its own."""
    from rtsjax.env import as_env, unwrapped

    copy = as_env(dataclasses.replace(_game(env)))
    for wrapper in unwrapped(env)[1]:
        copy = wrapper.rewrap(copy)
    return copy


def _game(env: "Env") -> Any:
    """The dataclass whose fields are the env's settings."""
    from rtsjax.env import BatchedGame, unwrapped

    inner, _ = unwrapped(env)
    game = inner.game if isinstance(inner, BatchedGame) else inner
    if not dataclasses.is_dataclass(game):
        raise UserError(f"{type(game).__name__} is not a dataclass. Add @dataclass to the env.")
    return game
