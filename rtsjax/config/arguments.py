"""The syntax of `key=value` arguments."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rtsjax.base.errors import UserError

from .scalars import refuse_split_number
from .tree import Bare, Bracketed, Key, plain, renamed

MAX_DEPTH = 20  # Of brackets.
# Backslashes are ordinary, as in a Windows path, except just before a quote.
_QUOTED = re.compile(r"""(["'])((?:\\.|(?!\1)[^\\])*)\1""", re.DOTALL)
_PLAIN = re.compile(r"""[^\s,'"\[\]{}]+( +[^\s,'"\[\]{}]+)*""")


class _List(Bracketed, list):
    pass


class _Dict(Bracketed, dict):
    pass


def parse(arguments: Sequence[str]) -> dict[str, Any]:
    """Values by dotted key: None, lists, dicts, and text to which `build` gives a type."""
    values: dict[str, Any] = {}
    for given in arguments:
        key, equals, text = given.lstrip("+").partition("=")
        if not (key and equals):
            raise UserError(f"Expected key=value, not {given!r}. See --help.")
        values.pop(key, None)  # The last one counts, also against the keys between the two.
        values[Key(key)] = _read(text)
    return values


def parse_sweep(arguments: Sequence[str]) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """The keys with one value, and those with several between commas, as in `seed=0,1`."""
    values, grid = parse(arguments), {}
    texts = {key: text for key, _, text in (each.lstrip("+").partition("=") for each in arguments)}
    for key in [*values]:
        if len(items := _items(texts[key])) > 1:
            if "" in items:
                raise UserError(f"{key}={texts[key]} has an empty value. Remove a comma.")
            refuse_split_number(key, [*map(Bare, items)])
            grid[key] = [*map(_read, items)]
            del values[key]
    return values, grid


def take_group(values: dict[str, Any], group: str) -> dict[str, Any]:
    """Remove the keys under `group.` from `values`, and return them without that prefix."""
    keys = [key for key in values if key.startswith(f"{group}.")]
    return {renamed(key, key.removeprefix(f"{group}.")): values.pop(key) for key in keys}


def argument(key: str, value: Any) -> str:
    """The argument, before any quoting for a shell, that is read back as exactly this value."""
    return f"{key}={spell(value)}"


def _read(text: str, depth: int = 0) -> Any:
    if text == "null":
        return None
    if quoted := _QUOTED.fullmatch(text):
        return _unquote(quoted)
    brackets = text[:1] + text[-1:]
    if brackets not in ("[]", "{}") or depth > MAX_DEPTH:
        return Bare(text)
    items = _items(text[1:-1])
    value: _List | _Dict | None
    if brackets == "[]":
        value = _List(_read(item, depth + 1) for item in items)
    else:
        value = _mapping(items, depth + 1)
    if value is None or "" in items:
        return Bare(text)
    value.text = text
    return value


def _items(text: str, nesting: bool = True) -> list[str]:
    """What stands between the outermost commas. Brackets that do not pair up are parts of names."""
    items = []
    depth = start = at = 0
    opening = True  # A quote opens only where a value starts, unlike that of `Bob's bot.py`.
    while at < len(text):
        if opening and (quoted := _QUOTED.match(text, at)):
            at = quoted.end()
            opening = False
            continue
        letter = text[at]
        if nesting:
            depth += (letter in "[{") - (letter in "]}")
        if depth < 0:
            break
        if letter == "," and not depth:
            items.append(text[start:at].strip())
            start = at + 1
        opening = letter in "[{,:" or (opening and letter.isspace())
        at += 1
    if last := text[start:].strip():
        items.append(last)
    return _items(text, nesting=False) if depth else items


def _mapping(items: Iterable[str], depth: int) -> _Dict | None:
    mapping = _Dict()
    for item in items:
        quoted = _QUOTED.match(item)
        name, colon, text = item[quoted.end() if quoted else 0 :].partition(":")
        if not (colon or (mapping and item.isdecimal())):  # `build` explains {start:0,001}.
            return None
        key = Key(_unquote(quoted) if quoted else name.strip())
        mapping[key] = _read(text.strip(), depth) if colon else None
    return mapping


def _unquote(quoted: re.Match[str]) -> str:
    quote, text = quoted.groups()
    return re.sub(rf"\\+(?={quote}|\Z)", lambda run: "\\" * (len(run[0]) // 2), text)


def _quote(text: str) -> str:
    doubled = re.sub(r'(\\+)(?="|\Z)', r"\1\1", text)
    return '"' + doubled.replace('"', r"\"") + '"'


def spell(value: Any) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Bracketed):
        return value.text
    if isinstance(value, Mapping):
        names = [key if re.fullmatch(r"[\w.]+", key) else _quote(key) for key in map(str, value)]
        spelled = zip(names, map(spell, value.values()), strict=True)
        return "{" + ",".join(f"{name}:{each}" for name, each in spelled) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(spell, value)) + "]"
    text = str(value)
    if isinstance(value, Bare) or not isinstance(value, str | os.PathLike):
        return text
    unmistakable = _PLAIN.fullmatch(text) and plain(_read(text)) == text
    return text if unmistakable else _quote(text)
