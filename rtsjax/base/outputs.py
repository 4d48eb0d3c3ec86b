"""Files that are complete or absent. One that the user names is never written over another."""

import itertools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from .errors import UserError


def refuse_existing(path: Path, key: str) -> None:
    if os.path.lexists(path):
        raise UserError(f"{path} already exists. Remove it, or choose another {key}=.")


def unused(path: Path) -> Path:
    """`path`, or if that exists, the first of `NAME_2.EXT`, `NAME_3.EXT`, ... that does not."""
    stem, dot, suffixes = path.name.partition(".")
    numbered = (path.with_name(f"{stem}_{n}{dot}{suffixes}") for n in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if not os.path.lexists(each))


@contextmanager
def atomic_output(path: Path, key: str) -> Iterator[Path]:
    """Yield a path at which to make a file or folder. It moves to `path` if all goes well."""
    refuse_existing(path, key)
    with _scratch(path.parent, key) as scratch:
        draft = Path(scratch, path.name).absolute()
        yield draft
        refuse_existing(path, key)
        draft.rename(path)


def new_files(folder: Path, names: list[str], key: str) -> list[Path]:
    """Paths in a folder, made if need be, after checking that each of them can be created."""
    paths = [folder / name for name in names]
    for path in paths:
        refuse_existing(path, key)
    _scratch(folder, key).cleanup()
    return paths


def _scratch(folder: Path, key: str) -> tempfile.TemporaryDirectory:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix=".rtsjax-", dir=folder)
    except OSError as error:
        advice = f"Choose another {key}=."
        raise UserError(f"Cannot write in {folder}: {error.strerror}. {advice}") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report the file system's refusals as a `UserError`."""
    try:
        yield
    except OSError as error:
        advice = "Check its permissions and free space, or choose another run_dir."
        raise UserError(f"Cannot write to {path}: {error.strerror or error}. {advice}") from error


@contextmanager
def replacing(file: Path) -> Iterator[TextIO]:
    """Write `file` anew, so that a crash leaves either the old text or the new."""
    draft = file.with_name(f"{file.name}.tmp")
    try:
        with draft.open("w", encoding="utf-8") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(file: Path, text: str) -> None:
    with replacing(file) as stream:
        stream.write(text)
