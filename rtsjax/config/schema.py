"""From settings to a dataclass, whose fields' types decide how each value is read."""

import dataclasses
import difflib
import itertools
import re
import typing
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar

from rtsjax.base.errors import UserError, check_choice
from rtsjax.base.fields import OneOf, Range

from . import scalars
from .tree import Key, flatten, merge, place_of, plain, renamed, unflatten

Schema = TypeVar("Schema")
_SCALARS = {bool: scalars.as_switch, int: scalars.as_whole_number, float: scalars.as_number}
_KEY_PATTERN = r"[A-Za-z_](?:[\w.*]*[\w*])?"  # In a message. It may have wildcards.


def build(
    schema: type[Schema],
    values: Mapping[str, Any],
    base: Any = None,
    prefix: str = "",
    *,
    env: type | None = None,
) -> Schema:
    """An instance of a dataclass: its defaults, then `base`, then `values` by dotted key.

    `env` is the class whose keys the stages of a curriculum change.
    """
    usual = defaults(schema)
    tree = merge(usual, base or {}, prefix=prefix)
    for key, value in values.items():
        path = [renamed(key, name) for name in re.sub(r"\[(-?\d+)\]", r".\1", key).split(".")]
        tree = _updated(tree, path, value, prefix)
    known = flatten(usual, prefix)
    if env:  # A stage's keys are judged last, since the mistake may be to have stages at all.
        _Reader(known, None).group(schema, tree, prefix)
    return _Reader(known, env).group(schema, tree, prefix)


def _updated(tree: Any, path: list[str], value: Any, prefix: str) -> Any:
    """A copy of the tree with that value in it. A number in the path picks an item of a list."""
    if not path:
        both = isinstance(tree, Mapping) and isinstance(value, Mapping)
        return merge(tree, value, prefix=prefix) if both else value
    name, *rest = path
    key = f"{prefix}{name}"
    if isinstance(tree, list):
        if not (re.fullmatch(r"-?\d+", name) and -len(tree) <= int(name) < len(tree)):
            raise UserError(f"Unknown key {key}. {prefix[:-1]} is a list of {len(tree)}, from 0.")
        items = list(tree)
        items[int(name)] = _updated(items[int(name)], rest, value, f"{key}.")
        return items
    tree = tree if isinstance(tree, Mapping) else {}
    return merge(tree, {name: _updated(tree.get(name), rest, value, f"{key}.")}, prefix=prefix)


def defaults(schema: Any) -> dict[str, Any]:
    tree = {}
    for field in dataclasses.fields(schema):
        if field.default_factory is not dataclasses.MISSING and field.init:
            tree[field.name] = _as_tree(field.default_factory())
        elif field.default is not dataclasses.MISSING and field.init:
            tree[field.name] = _as_tree(field.default)
    return tree


def _as_tree(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_as_tree(item) for item in value]
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return {each.name: _as_tree(getattr(value, each.name)) for each in fields if each.init}
    return value


@cache
def field_types(schema: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(schema, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(schema)}


def declared(kind: Any) -> tuple[Any, list[Range | OneOf]]:
    """A type without its annotations, and the limits among those."""
    inner = typing.get_args(kind)
    if typing.get_origin(kind) is Literal:
        return type(inner[0]), [OneOf(inner)]
    if typing.get_origin(kind) is Annotated:
        return inner[0], [each for each in inner[1:] if isinstance(each, Range | OneOf)]
    return kind, []


class _Placed(UserError):
    """A mistake whose file, if it is in one, has been named."""


@contextmanager
def _naming_file(key: object) -> Iterator[None]:
    try:
        yield
    except _Placed:
        raise
    except UserError as error:
        raise _Placed(f"{error} See {place}." if (place := place_of(key)) else str(error)) from None


def unknown_key(key: str, name: str, known: Mapping[str, Any] | list[str]) -> UserError:
    """`key` is as it was written, and `name` is its dotted name."""
    meant = _meant(name, known)
    hint = f"Did you mean {meant}?" if meant else "See --help for the keys."
    if re.fullmatch(r"[0-9]+", key):  # What {start: 0,001} leaves.
        hint = f"A comma may have split a number. {scalars.SEPARATORS}"
    elif isinstance(key, Key) and key.package:
        hint += f" For a key outside {key.package}, start the file with `# @package _global_`."
    return UserError(f"Unknown key {name}. {hint}")


def _meant(name: str, known: Iterable[str]) -> str | None:
    """The key that `name` abbreviates or gives without its group, or else a similar one."""
    group, _, last = name.rpartition(".")
    for key in known:
        for parts in itertools.accumulate([part] for part in key.split(".")):
            initials = "".join(word[:1] for word in parts[-1].split("_"))
            named = last == parts[-1] or (len(last) > 1 and last == initials)
            if named and group in ("", ".".join(parts[:-1])):
                return ".".join(parts)
    return next(iter(difflib.get_close_matches(name, known, 1)), None)


@dataclasses.dataclass
class _Reader:
    known: Mapping[str, Any]  # By dotted key, to suggest one for a misspelling.
    env: type | None

    def group(self, schema: Any, tree: Mapping[str, Any], prefix: str) -> Any:
        values = self._fields(schema, tree, prefix)
        later = {}  # The class does not take these, so they are set on the instance.
        for field in dataclasses.fields(schema):
            if field.init and field.name not in values:
                raise UserError(f"{prefix}{field.name} has no default. Give it a value.")
            if not field.init and field.name in values:
                later[field.name] = values.pop(field.name)
        try:
            instance = schema(**values)
        except UserError as error:
            raise _Placed(f"{error}{_places(str(error), tree, prefix)}") from None
        except (TypeError, ValueError) as error:
            text = f"Bad value for {prefix[:-1] or 'a key'}: {error}"
            raise _Placed(f"{text}{_places(text, tree, prefix)}") from None
        for name, value in later.items():
            object.__setattr__(instance, name, value)
        return instance

    def _fields(
        self, schema: Any, tree: Mapping[str, Any], prefix: str, *, some: bool = False
    ) -> dict[str, Any]:
        """With `some`, the tree changes only some of the keys, so its groups stay dicts."""
        types = field_types(schema)
        values = {}
        for key in tree:
            if key not in types:
                with _naming_file(key):
                    raise unknown_key(key, f"{prefix}{key}", self.known)
        for key, value in tree.items():
            kind = types[key]
            name = f"{prefix}{key}"
            with _naming_file(key):
                if some and dataclasses.is_dataclass(kind) and isinstance(value, Mapping):
                    values[str(key)] = self._fields(kind, value, f"{name}.", some=True)
                else:
                    values[str(key)] = self._value(kind, value, name, key)
        return values

    def _value(self, kind: Any, value: Any, name: str, key: object) -> Any:
        """`name` is the value's dotted key, and `key` the nearest one as it was written."""
        kind, limits = declared(kind)
        value = self._typed(kind, value, name, key)
        for limit in limits if value is not None else ():
            limit.enforce(name, value)
        return value

    def _typed(self, kind: Any, value: Any, name: str, key: object) -> Any:
        if kind is Any and isinstance(value, Mapping) and scalars.PATHS.fullmatch(name):
            kind = dict[str, str]
        origin = _class_of(kind)
        if origin in (typing.Union, UnionType):
            return self._value(_member(typing.get_args(kind), value), value, name, key)
        if dataclasses.is_dataclass(origin):
            return self._instance(origin, value, name)
        if origin in (list, tuple):
            return origin(self._items(kind, value, name, key))
        if origin is dict:
            return self._entries(kind, value, name)
        if origin in _SCALARS:
            return _SCALARS[origin](name, value)
        if origin in (str, Path):
            return origin(_text(value, name, key))
        if isinstance(origin, type) and issubclass(origin, Enum) and not isinstance(value, origin):
            member = _text(value, name, key).removeprefix(f"{origin.__name__}.")
            check_choice(name, member, origin.__members__)
            return origin[member]
        return plain(value)

    def _instance(self, schema: Any, value: Any, name: str) -> Any:
        if isinstance(value, schema):
            return value
        if not isinstance(value, Mapping):
            inside = flatten(dict.fromkeys(field_types(schema)) | defaults(schema), f"{name}.")
            raise UserError(f"{name} is a group. Set one of: {', '.join(inside)}.")
        if not re.search(r"\.\d+$", name):
            return self.group(schema, merge(defaults(schema), value), f"{name}.")
        try:
            return self._stage(schema, merge(defaults(schema), value))
        except UserError as error:
            raise type(error)(f"In {name}: {error}") from None

    def _stage(self, schema: Any, tree: dict[str, Any]) -> Any:
        """An item of a list of groups. Its `env` holds some keys of the env."""
        if self.env and isinstance(tree.get("env"), Mapping):
            changes = unflatten(tree["env"])
            reader = _Reader(flatten(defaults(self.env), "env."), None)
            tree["env"] = flatten(reader._fields(self.env, changes, "env.", some=True))
        return _Reader(field_types(schema), None).group(schema, tree, "")

    def _items(self, kind: Any, value: Any, name: str, key: object) -> list[Any]:
        if not isinstance(value, list | tuple):
            found = scalars.shown(value)
            raise UserError(f"{name} must be a list in brackets, as [a,b], not {found}.")
        kinds = [each for each in typing.get_args(kind) if each is not ...] or [Any]
        if declared(kinds[0])[0] in (int, float):
            scalars.refuse_split_number(name, list(value))
        return [
            self._value(kinds[min(number, len(kinds) - 1)], item, f"{name}.{number}", key)
            for number, item in enumerate(value)
        ]

    def _entries(self, kind: Any, value: Any, name: str) -> dict[Any, Any]:
        if not isinstance(value, Mapping):
            raise UserError(f"{name} is a group. Set its keys, as {name}.KEY=VALUE.")
        key_kind, value_kind = typing.get_args(kind) or (Any, Any)
        numeric = declared(value_kind)[0] in (int, float)
        entries = {}
        for key, each in value.items():
            with _naming_file(key):
                if each is None and numeric and str(key).isdecimal():
                    raise unknown_key(str(key), f"{name}.{key}", [])
                typed = self._value(key_kind, key, f"A key of {name}", None)
                entries[typed] = self._value(value_kind, each, f"{name}.{key}", key)
        return entries


def _member(kinds: tuple[Any, ...], value: Any) -> Any:
    """The member of a union that the value looks like, or else the first."""
    looks = type(plain(value))
    alike = [kind for kind in kinds if _class_of(kind) is looks]
    return (alike or [kind for kind in kinds if kind is not NoneType])[0]


def _class_of(kind: Any) -> Any:
    bare, _ = declared(kind)
    return typing.get_origin(bare) or bare


def _text(value: Any, name: str, key: object) -> str:
    if value is None and isinstance(key, Key) and not key.place:
        return "null"  # An argument, whose key cannot be None.
    text = scalars.as_text(name, value)
    if isinstance(key, Key) and scalars.PATHS.fullmatch(name):
        scalars.refuse_url(re.sub(r"\.\d+$", "", name), text)
    return text


def _places(message: str, tree: Mapping[str, Any], prefix: str) -> str:
    """Where in the user's files the keys are set that a message names."""
    words = [word.removeprefix(prefix) for word in re.findall(_KEY_PATTERN, message)]
    places = ""
    for key in filter(place_of, flatten(tree)):
        if any(fnmatchcase(key, word) or word.startswith(f"{key}.") for word in words):
            places += f" {prefix}{key} is set in {place_of(key)}."
    return places
