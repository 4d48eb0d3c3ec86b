"""Reading one config file. Its values stay as they are written, and its keys know their lines."""

import re
from pathlib import Path
from typing import Any

import yaml

from rtsjax.base.errors import UserError

from .tree import Bare, Key, flatten, merge, nested

MAX_BYTES = 2**18
MAX_VALUES = 100_000  # With each use of an alias counted.
MAX_DEPTH = 20
_NULL = ("", "~", "null", "Null", "NULL")
_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("map", "seq", "str", "int", "float", "bool")}


def read(file: Path) -> tuple[dict[str, Any], str | None]:
    """The file's keys, and the package that its `# @package` comment names."""
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UserError(f"{file} is larger than the {MAX_BYTES // 1024} KiB of a config file.")
        # Given bytes, YAML detects the encoding.
        text = data.decode(yaml.BaseLoader(data).encoding or "utf-8").lstrip("\ufeff")
        text = text.replace("\N{NO-BREAK SPACE}", " ")  # As pasted from a web page.
        documents = list(yaml.compose_all(text, yaml.BaseLoader))
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}.") from None
    except (UnicodeError, yaml.reader.ReaderError):
        raise UserError(f"{file} is not plain text in UTF-8. Save it with that encoding.") from None
    except yaml.MarkedYAMLError as error:
        raise UserError(_syntax_error(file, text, error)) from None
    except RecursionError:
        raise UserError(f"{file} nests more than {MAX_DEPTH} deep.") from None
    trees = [_Walk(file).value(document, []) for document in documents]
    tree, *others = [each for each in trees if each is not None] or [{}]
    if others:
        raise UserError(f"{file} holds several YAML documents. Remove the `---` between them.")
    if not isinstance(tree, dict):
        found = "a list" if isinstance(tree, list) else repr(tree[:80])
        raise UserError(f"{file} must hold lines of `key: value`, not {found}.")
    package = re.search(r"^\s*#\s*@package[\s:]+(\S+)", text, re.MULTILINE)
    return tree, package[1] if package else None


def _syntax_error(file: Path, text: str, error: yaml.MarkedYAMLError) -> str:
    marks = [mark for mark in (error.context_mark, error.problem_mark) if mark]
    lines = [*text.splitlines(), ""]
    numbers = sorted({min(mark.line, len(lines) - 1) for mark in marks})
    quoted = " to ".join(f"line {number + 1} ({lines[number][:80]!r})" for number in numbers)
    problem = str(error.problem)
    if "'\\t'" in problem:
        problem = "it has a tab. Use spaces"
    elif "'`'" in problem:
        problem = "it has Markdown's backticks. Remove them"
    elif "escape" in f"{error.context} {problem}" or "hexadecimal" in problem:
        problem = "a backslash in double quotes starts an escape. Use single quotes"
    return f"{file} is not valid YAML at {quoted}: {problem}."


class _Walk:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._count = 0

    def value(self, node: yaml.Node, path: list[str]) -> Any:
        self._count += 1
        if self._count > MAX_VALUES or len(path) > MAX_DEPTH:
            problem = f"holds more than {MAX_VALUES:,} values, or nests more than {MAX_DEPTH} deep"
            raise UserError(f"{self._file} {problem}.")
        if node.tag not in _TAGS:
            raise self._mistake(node, path, f"has the tag {node.tag}. Remove it, or quote the text")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, [*path, str(n)]) for n, item in enumerate(node.value)]
        return self._scalar(node, path)

    def _scalar(self, node: Any, path: list[str]) -> str | None:
        if "${" in node.value and node.style != "'":
            advice = "Write out the value, or keep it as text in single quotes"
            raise self._mistake(node, path, f"has ${{...}}, which is not expanded. {advice}")
        if node.style == '"' and re.search(r"[\x00-\x1f\x85\u2028\u2029]", node.value):
            advice = "as in a Windows path. Use single quotes"
            raise self._mistake(node, path, f"has a backslash that starts an escape, {advice}")
        if node.style:
            return node.value.removesuffix("\n") if node.style in "|>" else node.value
        return None if node.value in _NULL else Bare(node.value)

    def _mapping(self, node: yaml.MappingNode, path: list[str]) -> dict[str, Any]:
        tree: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        seen: set[str] = set()
        for name, content in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise self._mistake(name, path, "has a list or a mapping where a key belongs")
            inner = [*path, name.value]
            value = self.value(content, inner)
            if name.value == "<<":
                for other in value if isinstance(value, list) else [value]:
                    if not isinstance(other, dict):
                        raise self._mistake(name, inner, "must name a mapping")
                    inherited = other | inherited
                continue
            # A dotted key is read as in an argument. One in `defaults` names a file.
            whole = name.style or path[:1] == ["defaults"]
            parts = [name.value] if whole else name.value.split(".")
            entry = nested([Key(part, self._place(name)) for part in parts], value)
            keys = {name.value, *flatten(entry)}
            if twice := keys & seen:
                raise self._mistake(name, [*path, min(twice)], "is set twice. Keep one")
            seen |= keys
            tree = merge(tree, entry) if parts[0] in tree else tree | entry
        return tree | {key: value for key, value in inherited.items() if key not in tree}

    def _place(self, node: yaml.Node) -> str:
        return f"{self._file}, line {node.start_mark.line + 1}"

    def _mistake(self, node: yaml.Node, path: list[str], text: str) -> UserError:
        return UserError(f"{'.'.join(path) or 'The file'} {text}. See {self._place(node)}.")
