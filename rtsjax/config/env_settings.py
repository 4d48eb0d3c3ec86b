"""An env's settings, as a report stores them and as they differ from its defaults."""

import shlex
from typing import Any

from rtsjax.base.passwords import without_passwords
from rtsjax.env import Env, of_the_game

from . import argument, flatten, make_env, settings_of


def of(env: Env) -> dict[str, Any]:
    return without_passwords(settings_of(env))


def changes(name: str, env: Env) -> list[str]:
    """The arguments that make the game of `env` out of the one called `name`."""
    usual = make_env(name, {})
    usual.settle(of(env))
    for_matches = getattr(env.tools(), "EVALUATION", {})
    own, default = (flatten(of_the_game(of(each))) for each in (env, usual))
    return [
        argument(f"env.{key}", value)
        for key, value in own.items()
        if value != default.get(key) and (key, value) not in for_matches.items()
    ]


def describe(changes: list[str]) -> list[str]:
    """A line to print, or none."""
    line = f"Settings that differ from the env's defaults: {shlex.join(changes)}"
    return [line] if changes else []
