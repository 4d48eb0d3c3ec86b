"""The syntax of `key=value` arguments."""

import os
import re
from collections.abc import Mapping
from typing import Any

_PLAIN = re.compile(r"(?!(null|true|false|inf|nan)$)([^\W\d]|/|\.+/)[\w./:@-]*", re.I | re.A)


def argument(key: str, value: Any) -> str:
    """The argument, before any quoting for a shell, that is read back as exactly this value."""
    return f"{key}={_spell(value)}"


def _spell(value: Any) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{_spell(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_spell, value)) + "]"
    text = str(value)
    if not isinstance(value, str | os.PathLike) or _PLAIN.fullmatch(text):
        return text
    doubled = re.sub(r'(\\+)(?="|\Z)', r"\1\1", text)  # Only before a quote do they escape.
    return '"' + doubled.replace('"', r"\"") + '"'
