"""Settings as nested dicts, as they were written and before their keys' types are applied."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

from rtsjax.base.errors import UserError

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
NUMBER = re.compile(rf"[-+]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?{_DIGITS})?")
NOT_FINITE = re.compile(r"[-+]?\.?(inf|nan)", re.IGNORECASE)
LEADING_ZERO = re.compile(r"[-+]?0[0-9_]+")


class Key(str):
    """A key that the user wrote: at a `place` in a file, or else in an argument."""

    place: str
    package = ""  # The group that it went into, for want of a `# @package` comment in its file.

    def __new__(cls, name: str, place: str = "") -> Self:
        key = super().__new__(cls, name)
        key.place = place
        return key


class Bare(str):
    """A value without quotes. Only its key's type says whether `1.10` is a number or a name."""


class Bracketed:
    """A list or a mapping, unless its key holds text: a folder may be called `[old]`."""

    text: str

    def __str__(self) -> str:
        return self.text


def place_of(key: object) -> str:
    return key.place if isinstance(key, Key) else ""


def renamed(key: str, name: str) -> str:
    """`name`, as written wherever `key` was."""
    return Key(name, key.place) if isinstance(key, Key) else name


def plain(value: Any) -> Any:
    """The value in Python's own types, where no type is declared: it is what it looks like."""
    if isinstance(value, Mapping):
        return {plain(key): plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [plain(each) for each in value]
    if not isinstance(value, Bare):
        return str(value) if isinstance(value, Key) else value
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    if NOT_FINITE.fullmatch(value):
        return float(value.replace(".", ""))
    if NUMBER.fullmatch(value) and not LEADING_ZERO.fullmatch(value):
        return float(value) if re.search("[.eE]", value) else int(value)
    return str(value)


def merge(*trees: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A new tree in which later values win. Groups are merged key by key, and lists replaced."""
    merged: dict[str, Any] = {}
    for tree in trees:
        written = {key: key for key in merged}
        for key, value in tree.items():
            earlier = merged.get(key)
            may_be_text = isinstance(value, Bracketed) and not isinstance(earlier, Mapping)
            if isinstance(value, Mapping) and not may_be_text:
                if not isinstance(earlier, Mapping | None) and (place := place_of(written[key])):
                    inside = ", ".join(flatten(value, f"{prefix}{key}."))
                    problem = f"cannot both be one value and hold {inside or 'keys'}"
                    raise UserError(f"{prefix}{key} {problem}. See {place}.")
                earlier = earlier if isinstance(earlier, Mapping) else {}
                value = merge(earlier, value, prefix=f"{prefix}{key}.")
            if key in merged:  # It keeps its position, and takes the place of the later one.
                merged = {key if other == key else other: each for other, each in merged.items()}
            merged[key] = value
    return merged


def nested(keys: list[str], value: Any) -> Any:
    for key in reversed(keys):
        value = {key: value}
    return value


def flatten(tree: Any, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[renamed(key, f"{prefix}{key}")] = value
    return flat


def overlaps(key: str, others: Iterable[str]) -> bool:
    """Whether a dotted key is one of the others, is inside one, or holds one."""
    return any(f"{key}.".startswith(f"{each}.") or each.startswith(f"{key}.") for each in others)


def unflatten(flat: Mapping[str, Any]) -> dict[str, Any]:
    paths = ([renamed(key, name) for name in key.split(".")] for key in flat)
    return merge(*map(nested, paths, flat.values()))
