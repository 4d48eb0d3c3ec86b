"""The run folder: who may write to it, and which config it was started with."""

import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import filelock
import yaml

from rtsjax.errors import UserError

FORMAT_VERSION = 1
CONFIG = "config.yaml"
CHECKPOINTS = "checkpoints"
METRICS = "metrics.jsonl"
_LOCK = ".rtsjax.lock"
# What a start that died early, a file manager or a fresh volume leaves in an unused folder.
_LEFTOVERS = {_LOCK, f"{CONFIG}.tmp", ".DS_Store", "lost+found"}


@contextmanager
def open_run(path: Path, config: dict, free: Collection[str]) -> Iterator[Path]:
    """Create or reopen a run folder, lock it and yield its absolute path.

    Once the run has made progress, only the dotted keys or prefixes in `free` may change.
    """
    run = path.expanduser().absolute()
    text = yaml.safe_dump({"format_version": FORMAT_VERSION, **config}, sort_keys=False)
    with ExitStack() as stack:
        with writing(run):
            _refuse_foreign(run)
            run.mkdir(parents=True, exist_ok=True)
            run = run.resolve()
            try:
                stack.enter_context(filelock.FileLock(run / _LOCK, timeout=0))
            except filelock.Timeout:
                raise UserError(
                    f"{run} is in use by another trainer. Stop it, or choose another run_dir."
                ) from None
            if _has_progress(run):
                _refuse_changes(run, yaml.safe_load(text), free)
            write_atomically(run / CONFIG, text)
            (run / CHECKPOINTS).mkdir(exist_ok=True)
            (run / METRICS).touch()
        yield run


def read_config(run: Path) -> dict:
    """The config that the run was last started with."""
    file = run / CONFIG
    try:
        config = yaml.safe_load(file.read_bytes())  # Given bytes, YAML detects the encoding.
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise UserError(
            f"Cannot read {file}: {one_line(error)}. Repair it, or choose another run folder."
        ) from error
    if not isinstance(config, dict) or not isinstance(config.get("format_version"), int):
        raise UserError(
            f"{file} is not the config of an rtsjax run: it has no format_version. "
            "Repair it, or choose another run folder."
        )
    refuse_newer(file, config.pop("format_version"), FORMAT_VERSION)
    return config


def has_checkpoint(run: Path) -> bool:
    return any(entry.name.isdecimal() for entry in (run / CHECKPOINTS).glob("*"))


def refuse_newer(path: Path, version: int, supported: int) -> None:
    """Refuse a file written by a later release."""
    if version > supported:
        raise UserError(
            f"{path} has format_version {version}, but this rtsjax reads up to {supported}. "
            "Upgrade rtsjax."
        )


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report the file system's refusals as a `UserError`."""
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot write to {path}: {error.strerror or error}. "
            "Check its permissions and free space, or choose another run_dir."
        ) from error


def write_atomically(file: Path, text: str) -> None:
    """Replace `file` so that a crash leaves either the old text or the new."""
    draft = file.with_name(f"{file.name}.tmp")
    try:
        with draft.open("w", encoding="utf-8") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def one_line(error: Exception) -> str:
    """Another library's error text, short enough to quote in a message."""
    return " ".join(str(error).split())[:400].rstrip(".")


def _refuse_foreign(run: Path) -> None:
    if not run.exists():
        return
    if not run.is_dir():
        raise UserError(f"{run} is a file. Set run_dir to a new or empty folder.")
    names = {entry.name for entry in run.iterdir()}
    if CONFIG in names and names & {_LOCK, CHECKPOINTS, METRICS}:
        read_config(run)
    elif names - _LEFTOVERS:
        raise UserError(
            f"{run} is not empty and is not an rtsjax run (a folder with rtsjax's {CONFIG} and "
            f"{CHECKPOINTS}/). Set run_dir to a new or empty folder."
        )


def _has_progress(run: Path) -> bool:
    logged = (run / METRICS).exists() and (run / METRICS).stat().st_size > 0
    return logged or has_checkpoint(run)


def _refuse_changes(run: Path, config: dict, free: Collection[str]) -> None:
    if changes := "".join(_changes(read_config(run), config, free)):
        raise UserError(
            f"{run} was started with a different config:\n{changes}"
            "Pass the stored values to resume it, or choose another run_dir to start afresh."
        )


def _changes(stored: dict, new: dict, free: Collection[str], prefix: str = "") -> Iterator[str]:
    for name, old in stored.items():
        key = f"{prefix}{name}"
        value: Any = new.get(name)
        if key in free or f"{key}." in free:
            continue
        if isinstance(old, dict) and isinstance(value, dict):
            yield from _changes(old, value, free, f"{key}.")
        elif old != value:
            yield f"  {key}: stored {old!r}, now {repr(value) if name in new else 'absent'}\n"
