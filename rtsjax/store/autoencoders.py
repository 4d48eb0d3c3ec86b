"""The weights in a run of `rtsjax.pretrain`."""

from pathlib import Path
from typing import Any

from rtsjax.base.errors import UserError
from rtsjax.env import Spec, Tree

from .catalog import as_named, find_checkpoint, read_meta
from .checkpoints import read_item


def describe(spec: Spec) -> dict[str, Any]:
    """What gives the weights their meaning, for a checkpoint's JSON."""
    return {"autoencoder": {"game": spec.game, "structures": list(spec.tile_structures)}}


def load(key: str, run: str, spec: Spec) -> tuple[Tree, str]:
    """Both halves, from the run that `key` names, and the name of their checkpoint."""
    checkpoint = find_checkpoint(Path(run))
    if "autoencoder" not in (meta := read_meta(checkpoint)):
        raise UserError(f"{key}={run} holds no autoencoder. Name a run_dir of rtsjax.pretrain.")
    if (theirs := meta["autoencoder"]) != describe(spec)["autoencoder"]:
        raise UserError(
            f"{key}={run} was trained on the tiles of {theirs['game']}, with "
            f"{', '.join(theirs['structures'])}. Pretrain one for this env."
        )
    return read_item(checkpoint, "params"), as_named(run, checkpoint)
