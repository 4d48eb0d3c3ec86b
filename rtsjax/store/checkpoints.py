"""Arrays saved to checkpoints by Orbax, and read back.

Orbax writes under a temporary name, which `catalog` publishes. The layout is that of
`CheckpointManager`, whose own retention would trust the files of a damaged checkpoint.
"""

import glob
import json
import logging
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from rtsjax.base import Tree
from rtsjax.base.errors import UserError, one_line
from rtsjax.base.outputs import writing
from rtsjax.runtime import distributed

from . import catalog
from .run import CHECKPOINTS
from .stored import Misfit, conform

Items = dict[str, Tree]  # The arrays of a checkpoint, in named parts that each load alone.

_log = logging.getLogger("rtsjax")
# Orbax logs through absl, with a traceback for each failure that it also raises.
logging.getLogger("absl").setLevel(logging.CRITICAL)
# After a failed save, asyncio would log one more for each array, hundreds of lines in all.
logging.getLogger("asyncio").addFilter(lambda record: "OCDBT database" not in str(record.exc_info))


class Checkpoints(AbstractContextManager["Checkpoints"]):
    """Saves in the background, keeping the latest `keep` checkpoints and the best one."""

    def __init__(self, run: Path, keep: int) -> None:
        self._folder = run.absolute() / CHECKPOINTS
        if distributed.is_main_process():
            with writing(self._folder):
                self._folder.mkdir(parents=True, exist_ok=True)
            catalog.sweep(self._folder)

        class Draft(ocp.path.atomicity.AtomicRenameTemporaryPath):
            async def finalize(self, *args: Any, **kwargs: Any) -> None:
                """Orbax's last step, run in the background on the first host."""
                await super().finalize(*args, **kwargs)
                draft = Path(self.get_final())
                catalog.publish(draft)
                catalog.prune(draft.parent, keep)

        self._orbax = ocp.AsyncCheckpointer(
            _handler(self._folder),
            async_options=ocp.options.AsyncOptions(create_directories_asynchronously=False),
            temporary_path_class=Draft,
        )

    def __exit__(self, *exception: object) -> None:
        with self._saving():
            self._orbax.close()

    def save(
        self, update: int, items: Items, meta: dict, score: float | None, replace: bool = False
    ) -> None:
        """Start a save; its failure is raised by the next call or on exit.

        The arrays are on the host when this returns, so the caller may donate or change them.
        """
        parts = {name: ocp.args.StandardSave(_without_empty(tree)) for name, tree in items.items()}
        snapshot = json.loads(json.dumps({"format_version": catalog.WITHOUT_GAMES, **meta}))
        if score is not None:
            score = float(score) if math.isfinite(score) else -sys.float_info.max
        notes = {"meta": ocp.args.JsonSave(snapshot), "score": ocp.args.JsonSave({"score": score})}
        with self._saving():
            self._orbax.wait_until_finished()
            if replace or not (self._folder / str(update)).exists():
                draft = self._folder / f"{update}{catalog.TEMPORARY}"
                self._orbax.save(draft, args=ocp.args.Composite(**parts, **notes), force=True)

    def restore(self, targets: Callable[[dict], Items]) -> tuple[int, Items, dict] | None:
        """The newest intact checkpoint as (update, items, meta), or None if none was saved.

        Given the meta, `targets` returns each item's shapes and shardings, or None for an item
        that is to come as `read_item` gives it.
        """
        with self._saving():
            self._orbax.wait_until_finished()
        if not (checkpoints := catalog.numbered(self._folder)):
            return None
        damaged: dict[Path, str] = {}  # With the reason.
        for checkpoint in reversed(checkpoints):
            try:
                meta = catalog.read_meta(checkpoint)
                break
            except catalog.DamagedCheckpoint as error:
                damaged[checkpoint] = str(error.__cause__)
        else:
            reasons = "; ".join(f"{path.name}: {why}" for path, why in damaged.items())
            advice = "Copy one back from a backup, or choose another run_dir to start afresh."
            raise UserError(f"Every checkpoint in {self._folder} is damaged ({reasons}). {advice}")
        update = int(checkpoint.name)
        items = {
            name: fit(str(checkpoint / name), read_item(checkpoint, name), target)
            for name, target in targets(meta).items()
        }
        ocp.multihost.sync_global_processes("rtsjax:restored")
        if damaged and distributed.is_main_process():
            moves = [f"{bad} ({why}) to {catalog.set_aside(bad)}" for bad, why in damaged.items()]
            _log.warning("Resuming from update %s. Moved damaged %s.", update, ", ".join(moves))
        ocp.multihost.sync_global_processes("rtsjax:set_aside")
        return update, items, meta

    @contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            with distributed.exit_on_lost_peer():
                yield
        except (OSError, ValueError) as error:  # TensorStore reports I/O errors as ValueError.
            raise UserError(
                f"Cannot save a checkpoint in {self._folder}: {one_line(error)}. Earlier ones are "
                "intact: check permissions and free space, then run the same command to resume."
            ) from error


def _handler(folder: Path) -> ocp.CompositeCheckpointHandler:
    """Orbax finds the parts of a database by a pattern, and loses them under a path like `a[1]`."""
    arrays = ocp.StandardCheckpointHandler(use_ocdbt=glob.escape(str(folder)) == str(folder))
    registry = ocp.DefaultCheckpointHandlerRegistry()
    registry.add(None, ocp.args.StandardSave, arrays)
    registry.add(None, ocp.args.JsonSave, ocp.JsonCheckpointHandler())
    return ocp.CompositeCheckpointHandler(handler_registry=registry)


def read_item(checkpoint: Path, name: str) -> Tree:
    """One item as nested dicts of NumPy arrays, whatever devices saved it."""
    catalog.read_meta(checkpoint)
    item = checkpoint.absolute() / name
    if not item.is_dir():
        raise UserError(f"{checkpoint} has no item {name!r}. Choose another checkpoint.")
    with catalog.reading(checkpoint), ocp.PyTreeCheckpointer() as orbax:
        tree = orbax.metadata(item).item_metadata.tree
        as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), tree)
        return orbax.restore(item, restore_args=as_numpy)


def fit(source: str, stored: Tree, target: Tree) -> Tree:
    """`conform`, for arrays that a run cannot resume without."""
    try:
        return stored if target is None else conform(stored, target)
    except Misfit as error:
        advice = "Resume with the config and release that saved it, or choose another run_dir."
        raise UserError(f"{source} does not fit this run: {error}. {advice}") from error


def _without_empty(tree: Tree) -> Tree:
    """Orbax refuses arrays of size zero, so they are stored as None."""
    return jax.tree.map(lambda leaf: None if 0 in getattr(leaf, "shape", ()) else leaf, tree)
