"""The text of `--help`: a command's own words, and then the keys of its config classes."""

import textwrap
from collections.abc import Iterable, Sequence

from rtsjax.config import env_preset, options
from rtsjax.config.groups import PRESET_GROUPS
from rtsjax.config.keys import KeyDoc, describe


def command_keys(schemas: Sequence[type]) -> list[KeyDoc]:
    """Where several classes have a key, the first describes it."""
    keys: dict[str, KeyDoc] = {}
    for schema in schemas:
        for key in describe(schema):
            keys.setdefault(key.name, key)
    presets = PRESET_GROUPS if "model" in keys else ["env"]  # The others are for a policy's run.
    for group in keys.keys() & presets:
        keys[group] = keys[group]._replace(type=f"one of {', '.join(options(group))}")
    return list(keys.values())


def env_keys(name: str) -> list[KeyDoc]:
    """With the defaults that the env's file gives them."""
    schema, settings = env_preset(name)
    return list(describe(schema, "env.", settings))


def text(usage: str, schemas: Sequence[type], env: str | None) -> str:
    parts = [usage.strip()]
    if keys := command_keys(schemas):
        parts.append(_listing("Keys, with their defaults:", keys))
    if env:
        parts.append(_listing(f"Keys of env={env}:", env_keys(env)))
    elif any(key.name == "env" for key in keys):
        parts.append("Add env=NAME to list that env's keys too.")
    return "\n\n".join(parts)


def _listing(title: str, keys: Iterable[KeyDoc]) -> str:
    lines = [title]
    for key in keys:
        example = f"{key.name}.*" if key.type == "group" else f"{key.name}={key.default}"
        lines.append(f"  {example:34} {key.type}")
        lines += textwrap.wrap(key.meaning, 96, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join(lines)
