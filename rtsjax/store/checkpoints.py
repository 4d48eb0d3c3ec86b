"""Orbax checkpoints that are complete, checksummed and pruned: `checkpoints/<update>/`.

Orbax writes under a temporary name. The folder gets its number only after every file's checksum
is recorded, so a numbered folder that fails them was damaged later. The layout is that of
`CheckpointManager`, whose own retention would trust the files of a damaged checkpoint.
"""

import hashlib
import itertools
import json
import logging
import math
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp

from rtsjax import hosts
from rtsjax.errors import UserError, one_line
from rtsjax.files import refuse_newer
from rtsjax.store.run import CHECKPOINTS

from .outputs import writing

PyTree = Any

FORMAT_VERSION = 1
PRETRAINED = "pretrained:"  # How the name of a policy that comes with rtsjax begins.
_SHIPPED = Path(__file__).parents[1] / "pretrained"
_MAX_JSON_BYTES = 64 * 2**20
_CHECKSUMS = "checksums.json"
_TEMPORARY = ".tmp"

_log = logging.getLogger("rtsjax")
# Orbax logs through absl, with a traceback for each failure that it also raises.
logging.getLogger("absl").setLevel(logging.CRITICAL)


class DamagedCheckpoint(UserError):
    """A checkpoint's files are not the ones that were saved."""


class Checkpoints:
    """Saves in the background, keeping the latest `keep` checkpoints and the best one."""

    def __init__(self, run: Path, keep: int) -> None:
        self._folder = run.absolute() / CHECKPOINTS
        if jax.process_index() == 0:
            with writing(self._folder):
                self._folder.mkdir(parents=True, exist_ok=True)
            _sweep(self._folder)

        class Draft(ocp.path.atomicity.AtomicRenameTemporaryPath):
            async def finalize(self, *args: Any, **kwargs: Any) -> None:
                """Orbax's last step, run in the background on the first host."""
                await super().finalize(*args, **kwargs)
                draft = Path(self.get_final())
                _publish(draft)
                _prune(draft.parent, keep)

        self._orbax = ocp.AsyncCheckpointer(
            ocp.CompositeCheckpointHandler(),
            async_options=ocp.options.AsyncOptions(create_directories_asynchronously=False),
            temporary_path_class=Draft,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._saving():
            self._orbax.close()

    def save(self, update: int, items: dict[str, PyTree], meta: dict, score: float | None) -> None:
        """Start a save; its failure is raised by the next call or on exit.

        The arrays are on the host when this returns, so the caller may donate or change them.
        """
        args: dict[str, Any] = {
            name: ocp.args.StandardSave(_without_empty(tree)) for name, tree in items.items()
        }
        snapshot = json.loads(json.dumps({**meta, "format_version": FORMAT_VERSION}))
        args["meta"] = ocp.args.JsonSave(snapshot)
        finite = float(score) if score is not None and math.isfinite(score) else None
        args["score"] = ocp.args.JsonSave({"score": finite})
        with self._saving():
            self._orbax.wait_until_finished()
            if not (self._folder / str(update)).exists():
                draft = self._folder / f"{update}{_TEMPORARY}"
                self._orbax.save(draft, args=ocp.args.Composite(**args), force=True)

    def restore(
        self, targets: Callable[[dict], dict[str, PyTree]]
    ) -> tuple[int, dict[str, PyTree], dict] | None:
        """The newest intact checkpoint as (update, items, meta), or None if none was saved.

        `targets` gives the items' shapes, from the meta.
        """
        with self._saving():
            self._orbax.wait_until_finished()
        damaged: dict[Path, str] = {}
        for checkpoint in reversed(_numbered(self._folder)):
            try:
                meta = read_meta(checkpoint)
            except DamagedCheckpoint as error:
                damaged[checkpoint] = str(error.__cause__)
                continue
            shapes = targets(meta)
            items = {name: restore_item(checkpoint, name, tree) for name, tree in shapes.items()}
            ocp.multihost.sync_global_processes("rtsjax:restored")
            if damaged and jax.process_index() == 0:
                moves = [f"{path} ({why}) to {_set_aside(path)}" for path, why in damaged.items()]
                _log.warning(
                    "Resuming from update %s. Moved damaged %s.", checkpoint.name, ", ".join(moves)
                )
            ocp.multihost.sync_global_processes("rtsjax:set_aside")
            return int(checkpoint.name), items, meta
        if damaged:
            reasons = "; ".join(f"{path.name}: {why}" for path, why in damaged.items())
            raise UserError(
                f"Every checkpoint in {self._folder} is damaged ({reasons}). "
                "Copy one back from a backup, or choose another run_dir to start afresh."
            )
        return None

    @contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            with hosts.watching():
                yield
        except (OSError, ValueError) as error:  # TensorStore reports I/O errors as ValueError.
            raise UserError(
                f"Cannot save a checkpoint in {self._folder}: {one_line(error)}. Earlier ones are "
                "intact: check permissions and free space, then run the same command to resume."
            ) from error


def find_checkpoint(path: Path) -> Path:
    """A run folder's best checkpoint, else its latest. A checkpoint stands for itself."""
    if str(path).startswith(PRETRAINED):
        shipped = {f"{PRETRAINED}{each.name}": each for each in sorted(_SHIPPED.glob("*/"))}
        if str(path) not in shipped:
            raise UserError(f"There is no {path}. This release has {', '.join(shipped) or 'none'}.")
        path = shipped[str(path)]
    path = path.expanduser().absolute()
    try:
        if (path / _CHECKSUMS).exists() or (path / "meta" / "metadata").exists():
            return path
        if checkpoints := _numbered(path / CHECKPOINTS):
            return _best(checkpoints) or checkpoints[-1]
        problem = "holds no checkpoint" if path.exists() else "does not exist"
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
    raise UserError(
        f"{path} {problem}. Give a run folder that has saved a checkpoint, "
        f"or a folder in its {CHECKPOINTS}/."
    )


def read_meta(checkpoint: Path) -> dict:
    """The JSON saved with a checkpoint, after verifying all of its files."""
    with _reading(checkpoint):
        meta = _read_json(checkpoint, "meta/metadata")
        refuse_newer(checkpoint, meta["format_version"], FORMAT_VERSION)
        _verify(checkpoint)
    return meta


def read_item(checkpoint: Path, name: str) -> PyTree:
    """One item as nested dicts of NumPy arrays, whatever devices saved it."""
    read_meta(checkpoint)
    item = checkpoint.absolute() / name
    if not item.is_dir():
        raise UserError(f"{checkpoint} has no item {name!r}. Choose another checkpoint.")
    with _reading(checkpoint), ocp.PyTreeCheckpointer() as orbax:
        tree = orbax.metadata(item).item_metadata.tree
        as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), tree)
        return orbax.restore(item, restore_args=as_numpy)


def restore_item(checkpoint: Path, name: str, target: PyTree) -> PyTree:
    """One item, in the shapes and shardings of `target`."""

    def fill(wanted: Any, found: Any) -> Any:
        if found is None:
            return jnp.zeros(wanted.shape, wanted.dtype, device=wanted.sharding)
        return found

    # Without x64, float64 leaves would silently come back as float32.
    with jax.enable_x64(True), ocp.Checkpointer(ocp.StandardCheckpointHandler()) as orbax:
        try:
            args = ocp.args.StandardRestore(_without_empty(target))
            return jax.tree.map(fill, target, orbax.restore(checkpoint / name, args=args))
        except (OSError, ValueError) as error:
            raise UserError(
                f"{checkpoint / name} does not fit this run: {one_line(error)}. "
                "Resume with the config and release that saved it, or choose another run_dir."
            ) from error


def _without_empty(tree: PyTree) -> PyTree:
    """Orbax refuses arrays of size zero, so they are stored as None."""
    return jax.tree.map(lambda leaf: None if 0 in getattr(leaf, "shape", ()) else leaf, tree)


def _publish(draft: Path) -> None:
    for marker in draft.rglob("commit_success.txt"):  # Orbax notes the folder's path in these.
        marker.write_text("Complete.\n")
    files = sorted(file for file in draft.rglob("*") if file.is_file())
    checksums = {file.relative_to(draft).as_posix(): _checksum(file) for file in files}
    (draft / _CHECKSUMS).write_text(json.dumps(checksums, indent=1))
    draft.rename(draft.with_suffix(""))


def _prune(folder: Path, keep: int) -> None:
    checkpoints = _numbered(folder)
    for old in set(checkpoints[:-keep]) - {_best(checkpoints)}:
        old.rename(old.with_suffix(_TEMPORARY))  # A kill must not leave it half deleted.
    _sweep(folder)


def _sweep(folder: Path) -> None:
    for leftover in folder.glob(f"[0-9]*{_TEMPORARY}*"):
        shutil.rmtree(leftover, ignore_errors=True)


def _numbered(folder: Path) -> list[Path]:
    found = (path for path in folder.glob("*") if path.name.isdecimal())
    return sorted(found, key=lambda path: int(path.name))


def _best(checkpoints: list[Path]) -> Path | None:
    """The highest scored of `checkpoints`, which are oldest first; the later one wins a tie."""
    best, highest = None, -math.inf
    for checkpoint in checkpoints:
        try:
            with _reading(checkpoint):
                _verify(checkpoint, "score/")
                score = _read_json(checkpoint, "score/metadata")["score"]
        except DamagedCheckpoint as error:
            if checkpoint.exists():  # Otherwise a running trainer has just pruned it.
                _log.warning("Ignoring the score of damaged %s (%s).", checkpoint, error.__cause__)
            continue
        if score is not None and score >= highest:
            best, highest = checkpoint, score
    return best


def _set_aside(checkpoint: Path) -> str:
    names = (checkpoint.with_suffix(f".damaged-{n}") for n in itertools.count(1))
    with writing(checkpoint.parent):
        return checkpoint.rename(next(name for name in names if not name.exists())).name


@contextmanager
def _reading(checkpoint: Path) -> Iterator[None]:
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
        if name.startswith(prefix) and _checksum(checkpoint / name) != checksum:
            raise ValueError(f"{name} fails its checksum")


def _read_json(checkpoint: Path, name: str) -> dict:
    if (checkpoint / name).stat().st_size > _MAX_JSON_BYTES:
        raise ValueError(f"{name} is past the limit of {_MAX_JSON_BYTES >> 20} MiB")
    try:
        value = json.loads((checkpoint / name).read_bytes())
    except (ValueError, RecursionError):
        value = None
    if not value or not isinstance(value, dict):
        raise ValueError(f"{name} is garbled")
    return value


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
