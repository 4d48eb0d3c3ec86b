"""Runs that differ only in their seed, and the keys that tell such groups apart."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rtsjax.autoencoder.config import Pretrain
from rtsjax.base import imports
from rtsjax.base.errors import UserError
from rtsjax.base.passwords import without_passwords
from rtsjax.config import env_preset, flatten, former_settings, merge, plain
from rtsjax.config.arguments import spell
from rtsjax.config.schema import defaults
from rtsjax.env import LOCAL_KEYS
from rtsjax.imitation.config import Imitate
from rtsjax.training.config import Train

from .runs import Run

Keys = dict[str, str]  # Values as an argument would spell them, by dotted key.

COMMANDS = (Train, Imitate, Pretrain)  # Their defaults stand for the keys that a run lacks.
COMMAND, ENV = "command", "env.name"
# These keys, and those under them, do not make a run another experiment. What `scale` decides
# shows in `total_steps`.
IGNORED = (
    *("seed", "run_dir", "devices", "log", "checkpoint", "given", "distributed", "profile"),
    *("scale", "cache", "workers", *(f"env.{key}" for key in LOCAL_KEYS)),
)
MAX_KEYS_IN_LABEL = 3


@dataclass
class Group:
    label: str
    runs: list[Run]
    keys: dict[str, str | None]  # Those that differ between groups. None if it has no such key.


def group_runs(runs: Sequence[Run]) -> list[Group]:
    """In the order of each group's first run."""
    usual: dict[type, Any] = {command: flatten(defaults(command)) for command in COMMANDS}
    env_keys: dict[Any, set[str]] = {}
    for run in runs:
        own = (key for key in run.config if key.startswith("env."))
        env_keys.setdefault(run.config.get(ENV), set()).update(own)
    members: dict[frozenset, list[Run]] = {}
    configs = []
    for run in runs:
        command = _command(run)
        config = {COMMAND: command.__name__.lower()} | usual[command] | run.config
        if lacking := env_keys[run.config.get(ENV)] - run.config.keys():
            config |= {key: value for key, value in _env_defaults(run).items() if key in lacking}
        keys = _experiment(config)
        if (identity := frozenset(keys.items())) not in members:
            configs.append(keys)
        members.setdefault(identity, []).append(run)
    differing = _differing(configs)
    shown = [{key: keys.get(key) for key in differing} for keys in configs]
    pairs = zip(members.values(), shown, strict=True)
    return [Group(_label(own, keys), own, keys) for own, keys in pairs]


def _command(run: Run) -> type:
    """The first of the config classes that have most of the run's keys."""
    stored = {key.partition(".")[0] for key in run.config}
    return max(COMMANDS, key=lambda each: len(stored & {f.name for f in dataclasses.fields(each)}))


def _env_defaults(run: Run) -> dict[str, Any]:
    """The values of keys that are newer than the run. Empty if the env is not installed here."""
    with suppress(UserError):
        name = str(run.config.get(ENV))
        if imports.is_path(name):
            imports.refuse_code_in(run.folder, name)
        schema, settings = env_preset(name)
        return flatten(
            without_passwords(merge(defaults(schema), plain(settings), former_settings(name))),
            "env.",
        )
    return {}


def _experiment(config: dict[str, Any]) -> Keys:
    """What runs must share to be one group."""
    if config.get("total_steps"):  # Then `max_minutes` only pauses the run.
        config = config | {"max_minutes": None}
    ignored = tuple(f"{key}." for key in IGNORED)
    return {
        key: spell(_normal(value))
        for key, value in config.items()
        if value != {} and not f"{key}.".startswith(ignored)
    }


def _normal(value: Any) -> Any:
    """1.0 is 1, and a curriculum's stage is the same with or without a key that is None."""
    if isinstance(value, list):
        return [*map(_normal, value)]
    if isinstance(value, dict):
        kept = (key for key in sorted(value, key=str) if value[key] is not None)
        return {key: _normal(value[key]) for key in kept}
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return int(value) if whole else value


def _differing(configs: Sequence[Keys]) -> list[str]:
    """A key that only one command or one env has is no difference from the others."""
    found = []
    for key in dict.fromkeys([COMMAND, ENV, *(key for config in configs for key in config)]):
        kind = ENV if key.startswith("env.") else COMMAND
        kinds = {config.get(kind) for config in configs if key in config}
        if len({config.get(key) for config in configs if config.get(kind) in kinds}) > 1:
            found.append(key)
    return found


def _label(runs: list[Run], keys: dict[str, str | None]) -> str:
    """The keys that differ if they are few, or else its first run's name."""
    named = [f"{key}={value}" for key, value in keys.items() if value is not None]
    if named and len(keys) <= MAX_KEYS_IN_LABEL:
        return " ".join(named)
    return runs[0].name + (f" and {len(runs) - 1} more" if runs[1:] else "")
