"""A run's `checkpoints/<update>/` folders: which there are, which is best, and which are whole.

A folder gets its number only after every file's checksum is recorded, so a numbered folder that
fails them was damaged later. Nothing here needs Orbax, which is slow to import.
"""

import hashlib
import itertools
import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from os import PathLike
from pathlib import Path

from rtsjax.base.errors import UserError, one_line
from rtsjax.base.files import refuse_newer
from rtsjax.base.outputs import writing

from .run import CHECKPOINTS, METRICS

FORMAT_VERSION = 2  # The games in progress are items of their own.
WITHOUT_GAMES = 1  # The format of what holds none, such as an export. Earlier releases open it.
PRETRAINED = "pretrained:"  # How the name of a policy that comes with rtsjax begins.
_SHIPPED = Path(__file__).parents[1] / "pretrained"
_MAX_JSON_BYTES = 64 * 2**20
_CHECKSUMS = "checksums.json"
_META = "meta/metadata"
TEMPORARY = ".tmp"

_log = logging.getLogger("rtsjax")


class DamagedCheckpoint(UserError):
    """A checkpoint's files are not the ones that were saved."""


def find_checkpoint(path: Path) -> Path:
    """The checkpoint that a run folder stands for. A checkpoint stands for itself."""
    if str(path).startswith(PRETRAINED):
        shipped = {f"{PRETRAINED}{each.name}": each for each in sorted(_SHIPPED.glob("*/"))}
        if str(path) not in shipped:
            raise UserError(f"There is no {path}. This release has {', '.join(shipped) or 'none'}.")
        path = shipped[str(path)]
    path = path.expanduser().absolute()
    try:
        if (path / _CHECKSUMS).exists() or (path / _META).exists():
            return path
        if checkpoints := numbered(path / CHECKPOINTS):
            return _chosen(checkpoints)
        problem = "holds no checkpoint" if path.exists() else "does not exist"
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
    advice = f"Give a run folder that has saved a checkpoint, or a folder in its {CHECKPOINTS}/."
    raise UserError(f"{path} {problem}. {advice}")


def as_named(path: str | PathLike[str], checkpoint: Path) -> str:
    """The name of the checkpoint that was found at `path`, in the user's own terms."""
    if checkpoint.parent == Path(path).expanduser().absolute() / CHECKPOINTS:
        return str(Path(path, CHECKPOINTS, checkpoint.name))
    return str(path)


def read_meta(checkpoint: Path) -> dict:
    """The JSON saved with a checkpoint, after verifying all of its files."""
    with reading(checkpoint):
        meta = _read_json(checkpoint, _META)
        refuse_newer(checkpoint, meta["format_version"], FORMAT_VERSION)
        _verify(checkpoint)
    return meta


def saved_config(path: str) -> dict:
    """The config that was saved with the checkpoint that `path` stands for. It loads no weights."""
    return read_meta(find_checkpoint(Path(path))).get("config", {})


def publish(draft: Path) -> None:
    """Record the checksums of a finished draft, and give it its number."""
    for marker in draft.rglob("commit_success.txt"):  # Orbax notes the folder's path in these.
        marker.write_text("Complete.\n")
    files = sorted(file for file in draft.rglob("*") if file.is_file())
    checksums = {file.relative_to(draft).as_posix(): _checksum(file) for file in files}
    (draft / _CHECKSUMS).write_text(json.dumps(checksums, indent=1))
    if (checkpoint := draft.with_suffix("")).exists():
        checkpoint.rename(draft.with_suffix(f"{TEMPORARY}-replaced"))
    draft.rename(checkpoint)


def prune(folder: Path, keep: int) -> None:
    """Delete all but the latest `keep` and the best."""
    checkpoints = numbered(folder)
    for old in set(checkpoints[:-keep]) - set(_ranked(checkpoints)[:1]):
        old.rename(old.with_suffix(TEMPORARY))  # A kill must not leave it half deleted.
    sweep(folder)


def sweep(folder: Path) -> None:
    """Delete unfinished drafts and pruned checkpoints."""
    for leftover in folder.glob(f"[0-9]*{TEMPORARY}*"):
        shutil.rmtree(leftover, ignore_errors=True)


def numbered(folder: Path) -> list[Path]:
    found = (path for path in folder.glob("*") if path.name.isdecimal())
    return sorted(found, key=lambda path: int(path.name))


def _chosen(checkpoints: list[Path]) -> Path:
    """Of the intact ones: the latest if it has not been scored, or else the best."""
    intact = cache(_intact)  # So that each warns once.
    latest = next(filter(intact, reversed(checkpoints)), None)
    if latest is None:
        return checkpoints[-1]  # Reading it says what is wrong.
    if _score(latest) is None and not _scored_in_metrics(latest):
        return latest
    return next(filter(intact, _ranked(checkpoints)), latest)


def _ranked(checkpoints: list[Path]) -> list[Path]:
    """The scored ones of `checkpoints`, best first. The later one wins a tie."""
    scores = {each: score for each in checkpoints if (score := _score(each)) is not None}
    return sorted(scores, key=lambda each: (scores[each], int(each.name)), reverse=True)


def _score(checkpoint: Path) -> float | None:
    if not _intact(checkpoint, "score/"):
        return None
    with reading(checkpoint):
        return _read_json(checkpoint, "score/metadata")["score"]


def _scored_in_metrics(checkpoint: Path) -> bool:
    """Imitation runs of format 1 stored only those scores that were the best so far."""
    metrics = checkpoint.parents[1] / METRICS
    with reading(checkpoint):
        meta = _read_json(checkpoint, _META)
    if not (meta.get("best") and metrics.is_file()):
        return False
    opening = f'{{"update": {checkpoint.name},'.encode()
    with metrics.open("rb") as lines:
        return any(line.startswith(opening) and b'"loss/held_out"' in line for line in lines)


def _intact(checkpoint: Path, prefix: str = "") -> bool:
    try:
        with reading(checkpoint):
            _verify(checkpoint, prefix)
    except DamagedCheckpoint as error:
        if checkpoint.exists():  # Otherwise a running trainer has just pruned it.
            _log.warning("Passing over damaged %s (%s).", checkpoint, error.__cause__)
        return False
    return True


def set_aside(checkpoint: Path) -> str:
    names = (checkpoint.with_suffix(f".damaged-{n}") for n in itertools.count(1))
    with writing(checkpoint.parent):
        return checkpoint.rename(next(name for name in names if not name.exists())).name


@contextmanager
def reading(checkpoint: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DamagedCheckpoint(
            f"Checkpoint {checkpoint} is damaged: {one_line(error)}. Choose another checkpoint."
        ) from error


def _verify(checkpoint: Path, prefix: str = "") -> None:
    for name, checksum in _read_json(checkpoint, _CHECKSUMS).items():
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise ValueError(f"{_CHECKSUMS} names a file outside it")
        if name.startswith(prefix):
            status = (checkpoint / name).stat()
            _verify_file(checkpoint, name, checksum, version=(status.st_size, status.st_mtime_ns))


@lru_cache(4096)
def _verify_file(checkpoint: Path, name: str, checksum: str, version: tuple[int, int]) -> None:
    """A file that has passed is not hashed again until its `version` changes."""
    if _checksum(checkpoint / name) != checksum:
        raise ValueError(f"{name} fails its checksum")


def _read_json(checkpoint: Path, name: str) -> dict:
    if (checkpoint / name).stat().st_size > _MAX_JSON_BYTES:
        raise ValueError(f"{name} is past the limit of {_MAX_JSON_BYTES >> 20} MiB")
    with suppress(ValueError, RecursionError):
        value = json.loads((checkpoint / name).read_bytes())
        if value and isinstance(value, dict):
            return value
    raise ValueError(f"{name} is garbled")


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
