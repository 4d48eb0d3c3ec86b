"""What a config class says of its keys, for `--help` and the reference."""

import ast
import dataclasses
import inspect
import itertools
import textwrap
import typing
from collections.abc import Iterator, Mapping
from types import NoneType, UnionType
from typing import Any, NamedTuple

from .arguments import spell
from .schema import declared, defaults, field_types


class KeyDoc(NamedTuple):
    name: str  # Dotted, as it is written on the command line.
    type: str  # With its limits.
    default: str  # Empty for a group, and for a key that must be given.
    meaning: str  # The field's comment.


def describe(
    schema: Any, prefix: str = "", base: Mapping[str, Any] | None = None
) -> Iterator[KeyDoc]:
    """Every key of a dataclass, depth first. `base` replaces its defaults."""
    values = defaults(schema) | dict(base or {})
    comments = _comments(schema)
    for field in dataclasses.fields(schema):
        if not (field.init and field.compare):  # No argument sets it.
            continue
        name = prefix + field.name
        kind = field_types(schema)[field.name]
        value = values.get(field.name, "")
        meaning = comments.get(field.name, "").replace("None", "`null`")
        if dataclasses.is_dataclass(kind):
            yield KeyDoc(name, "group", "", meaning)
            yield from describe(kind, f"{name}.", value)
            continue
        yield KeyDoc(name, _type_text(kind), "" if value in ("", {}) else spell(value), meaning)
        for item in filter(dataclasses.is_dataclass, typing.get_args(declared(kind)[0])):
            yield from describe(item, f"{name}.N." if isinstance(value, list) else f"{name}.")


def _comments(schema: type) -> dict[str, str]:
    """By field: the comment above it and the one beside it. A subclass's replaces its parent's."""
    comments = {}
    for owner in filter(dataclasses.is_dataclass, reversed(schema.__mro__)):
        source = textwrap.dedent(inspect.getsource(owner))
        lines = source.encode().splitlines()  # Columns count bytes.
        definition: Any = ast.parse(source).body[0]
        for node in definition.body:
            if isinstance(node, ast.AnnAssign):
                before = reversed(lines[: node.lineno - 1])
                above = itertools.takewhile(lambda line: line.strip().startswith(b"#"), before)
                beside = lines[(node.end_lineno or 0) - 1][node.end_col_offset :]
                parts = [part.strip(b"# ").decode() for part in (*reversed([*above]), beside)]
                if text := " ".join(parts).partition("type: ignore")[0].strip():
                    comments[ast.unparse(node.target)] = text
    return comments


def _type_text(kind: Any) -> str:
    kind, limits = declared(kind)
    origin = typing.get_origin(kind) or kind
    inner = [_type_text(each) for each in typing.get_args(kind) if each is not ...]
    if origin in (typing.Union, UnionType):
        text = " or ".join(inner)
    elif origin in (list, tuple) and inner:
        text = f"list of {inner[0]}"
    elif origin is dict or dataclasses.is_dataclass(origin):
        text = "mapping"
    else:
        text = "null" if origin is NoneType else origin.__name__
    return text + "".join(f" ({limit})" for limit in limits)
