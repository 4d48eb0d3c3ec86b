"""One seat's action, in Gymnasium's terms."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rtsjax.base.errors import UserError
from rtsjax.env import Observation, Spec

from .actions import allowed


def action_space(spec: Spec, view: Observation) -> spaces.MultiDiscrete:
    """The columns of slot 0, then those of slot 1, and so on."""
    return spaces.MultiDiscrete(_option_counts(spec, view))


def action_mask(spec: Spec, view: Observation) -> tuple[np.ndarray, ...]:
    """What `MultiDiscrete.sample` takes. Where there is nothing to decide, only 0 is allowed."""
    masks: list[np.ndarray] = []  # [S, options] for each column.
    for head in spec.heads:
        mask = (allowed(head, view) & np.asarray(view.acts)).astype(np.int8)
        if head.kind == "subset":
            masks.extend(np.stack([np.ones_like(mask), mask], axis=-1))
        else:
            mask[0, ~mask.any(axis=0)] = 1
            masks.append(mask.T)
    return tuple(row for slot in zip(*masks, strict=True) for row in slot)


def read_action(spec: Spec, view: Observation, action: Any, whose: str) -> np.ndarray:
    """int [S, columns]: the options in a member of the action space."""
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
        names = [head.name for head in spec.heads for _ in range(head.width(view))]
        slot, column = divmod(index, len(names))
        entry = f"Entry {index} of the action of {whose} (slot {slot}, head {names[column]})"
        raise UserError(f"{entry} must be from 0 to {counts[index] - 1}, not {options[index]}.")
    return options.astype(np.int32).reshape(len(view.acts), -1)


def _option_counts(spec: Spec, view: Observation) -> np.ndarray:
    counts = [2 if head.kind == "subset" else head.count(view) for head in spec.heads]
    return np.tile(np.repeat(counts, [head.width(view) for head in spec.heads]), len(view.acts))
