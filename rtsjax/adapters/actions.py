"""Legal actions, on NumPy. An *option* is a row of a head's mask. Any leading axes will do."""

import numpy as np

from rtsjax.env import Head, Observation, Spec


def option_count(head: Head, view: Observation) -> int:
    return 1 + view.candidates.shape[-2] if head.kind == "pointer" else len(head.options)


def allowed(head: Head, view: Observation) -> np.ndarray:
    """bool [..., options, S]: the head's mask, also if the env gives none."""
    *lead, slots = view.acts.shape
    everything = np.ones((*lead, option_count(head, view), slots), bool)
    return np.asarray(view.masks.get(head.name, everything))


def random_options(spec: Spec, view: Observation, rng: np.random.Generator) -> np.ndarray:
    """int [..., S, heads]: uniform among the allowed options."""
    masks = [allowed(head, view) for head in spec.heads]
    return np.stack([(mask * rng.random(mask.shape)).argmax(axis=-2) for mask in masks], axis=-1)


def to_action(spec: Spec, view: Observation, options: np.ndarray) -> np.ndarray:
    """The env's action for `options` [..., S, heads].

    A forbidden option becomes the first allowed one, and a head that is not used gets 0.
    """
    columns: dict[str, np.ndarray] = {}
    for head, wish in zip(spec.heads, np.moveaxis(options, -1, 0), strict=True):
        mask = allowed(head, view)
        choice = np.where(_pick(mask, wish), wish, mask.argmax(axis=-2))
        if head.kind == "pointer":
            entities = np.insert(np.asarray(view.candidates) + 1, 0, 0, axis=-2)
            choice = _pick(entities, choice)
        used = view.acts if head.follows is None else columns[head.follows] > 0
        columns[head.name] = np.where(used, choice, 0)
    return np.stack(list(columns.values()), axis=-1).astype(np.int32)


def _pick(rows: np.ndarray, option: np.ndarray) -> np.ndarray:
    return np.take_along_axis(rows, option[..., None, :], axis=-2)[..., 0, :]
