"""One seat's view and action, in Gymnasium's terms."""

from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from rtsjax.env import Observation, Spec
from rtsjax.errors import UserError

from .actions import allowed


def as_dict(view: Observation, seat: int) -> dict[str, np.ndarray]:
    """A flat dict of fresh arrays, since many libraries take neither nesting nor scalars."""
    arrays = {
        jax.tree_util.keystr(path, simple=True, separator="/"): np.array(leaf, ndmin=1)
        for path, leaf in jax.tree.leaves_with_path(view._replace(secrets=None))
    }
    return arrays | {"seat": np.arange(len(view.seated)) == seat}


def observation_space(view: Observation) -> spaces.Dict:
    return spaces.Dict({name: _box(array) for name, array in as_dict(view, 0).items()})


def _box(array: np.ndarray) -> spaces.Box:
    dtype: Any = array.dtype
    if dtype.kind == "b":
        return spaces.Box(0, 1, array.shape, dtype)
    limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return spaces.Box(limits.min, limits.max, array.shape, dtype)


def action_space(spec: Spec, view: Observation) -> spaces.MultiDiscrete:
    """The heads of slot 0, then those of slot 1, and so on."""
    return spaces.MultiDiscrete(_option_counts(spec, view))


def action_mask(spec: Spec, view: Observation) -> tuple[np.ndarray, ...]:
    """What `MultiDiscrete.sample` takes. Where there is nothing to decide, only 0 is allowed."""
    masks = [(allowed(head, view) & np.asarray(view.acts)).T.astype(np.int8) for head in spec.heads]
    for mask in masks:
        mask[~mask.any(axis=1), 0] = 1
    return tuple(row for slot in zip(*masks, strict=True) for row in slot)


def read_action(spec: Spec, view: Observation, action: Any, whose: str) -> np.ndarray:
    """int [S, heads]: the options in a member of the action space."""
    counts = _option_counts(spec, view)
    wanted = f"The action of {whose} must be {len(counts)} integers, as in its action space"
    try:
        options = np.asarray(action)
    except ValueError as error:
        raise UserError(f"{wanted}, not a ragged sequence.") from error
    if options.shape != counts.shape or options.dtype.kind not in "iu":
        raise UserError(f"{wanted}, not {options.dtype} of shape {options.shape}.")
    if (outside := (options < 0) | (options >= counts)).any():
        index = int(outside.argmax())
        slot, head = divmod(index, len(spec.heads))
        raise UserError(
            f"Entry {index} of the action of {whose} (slot {slot}, head {spec.heads[head].name}) "
            f"must be from 0 to {counts[index] - 1}, not {options[index]}."
        )
    return options.astype(np.int32).reshape(-1, len(spec.heads))


def _option_counts(spec: Spec, view: Observation) -> np.ndarray:
    return np.tile([head.count(view) for head in spec.heads], len(view.acts))
