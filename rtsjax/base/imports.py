"""A user's own classes and functions, by the import paths that a run records."""

import importlib
import importlib.machinery
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from .errors import UserError

_given: dict[str, Any] = {}  # What this process was handed itself, and need not import.
_importing: list[str] = []  # The user's modules whose top level is running.


def is_path(name: object) -> bool:
    """As opposed to a built-in name."""
    return isinstance(name, str) and "." in name.replace(":", ".")


def path_of(thing: Any) -> str:
    """The path by which `find` gives it from now on. A script is named as if it were imported."""
    module = getattr(thing, "__module__", None)
    if not (module and hasattr(thing, "__qualname__")):
        raise UserError(f"{thing!r} has no import path. Give a class or a function with a name.")
    if module == "__main__" and (file := getattr(sys.modules[module], "__file__", None)):
        spec = sys.modules[module].__spec__
        module = spec.name if spec else Path(file).stem
    public = module.partition("._")[0]  # Such as `optax`, for `optax._src.alias`.
    if getattr(sys.modules.get(public), thing.__qualname__, None) is thing:
        module = public
    path = f"{module}.{thing.__qualname__}"
    _given[path] = thing
    return path


def was_given(path: str) -> bool:
    return path in _given


def find(path: str, advice: str = "Put the module's folder on PYTHONPATH.") -> Any:
    """What `MODULE.NAME` stands for. The error's text is made to follow a colon."""
    if path in _given:
        return _given[path]
    if path.startswith("__main__.") or "<" in path:
        where = "inside a function" if "<" in path else "in a notebook or at a prompt"
        raise UserError(f"{path} was defined {where}. Move it to the top of a module.")
    parts = path.replace(":", ".").split(".")
    if len(parts) < 2 or not all(parts):
        raise UserError(f"it is {path!r}. {advice}")
    found = None
    for depth, name in enumerate(_prefixes(path), 1):
        part = parts[depth - 1]
        is_member = depth == len(parts) and hasattr(found, part)
        is_package = found is None or hasattr(found, "__path__")
        module = _module(name) if is_package and not is_member else None
        found = module or getattr(found, part, None)
        if found is None:
            raise UserError(f"there is no {name}. {advice}")
    return found


def load(key: str, path: str) -> Any:
    """`find`, for the value of a key."""
    try:
        return find(path)
    except UserError as error:
        raise UserError(f"Cannot import {key}={path}: {error}") from error


def refuse_code_in(folder: Path, path: str) -> None:
    """A stored policy may name installed code, but not code that came with it, nor a program."""
    if was_given(path):
        return
    where = None
    for name in _prefixes(path):
        spec = None
        with suppress(ImportError, ValueError):  # This search runs nothing.
            spec = importlib.machinery.PathFinder.find_spec(name.rpartition(".")[2], where)
        if spec is None:
            return
        inside = spec.origin and Path(spec.origin).resolve().is_relative_to(folder.resolve())
        if inside or name.endswith(".__main__"):
            problem = f"{folder} asks to run {spec.origin}, which a stored policy may not do"
            raise UserError(f"{problem}. If you trust that code, install it elsewhere.")
        where = [*spec.submodule_search_locations] if spec.submodule_search_locations else []


def refuse_while_importing(function: str) -> None:
    if _importing:
        guard = '`if __name__ == "__main__":`'
        raise UserError(
            f"{_importing[-1]} calls {function} as it is imported. Put that under {guard}"
        )


def _prefixes(path: str) -> Iterator[str]:
    parts = path.replace(":", ".").split(".")
    return (".".join(parts[:depth]) for depth in range(1, len(parts) + 1))


def _module(name: str) -> Any:
    """The module, or None if there is none. One that is there but fails is the user's to mend."""
    _importing.append(name)
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == name:
            return None
        frames = traceback.extract_tb(error.__traceback__)
        modules = [frame for frame in frames if frame.name == "<module>"]
        where = f" at {modules[-1].filename}, line {modules[-1].lineno}," if modules else ""
        cause = f"{type(error).__name__}: {error}"
        raise UserError(f"importing {name} fails{where} with {cause}") from error
    finally:
        _importing.pop()
