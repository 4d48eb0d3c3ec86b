"""Legal actions, on NumPy. An *option* is a row of a head's mask. Any leading axes will do."""

from collections.abc import Callable

import numpy as np

from rtsjax.env import Head, Observation, Spec


def allowed(head: Head, view: Observation) -> np.ndarray:
    """bool [..., options, S]: what the head allows, after any earlier choice."""
    *lead, slots = view.acts.shape
    if head.name not in view.masks:
        return np.ones((*lead, head.count(view), slots), bool)
    mask = np.asarray(view.masks[head.name])
    return np.asarray(mask.any(axis=-3)) if head.rows else mask


def random_options(spec: Spec, view: Observation, rng: np.random.Generator) -> np.ndarray:
    """int [..., S, heads]: in each head, uniform among the allowed options."""
    return _decide(spec, view, lambda _, mask: (mask * rng.random(mask.shape)).argmax(axis=-2))[0]


def to_action(spec: Spec, view: Observation, options: np.ndarray) -> np.ndarray:
    """The env's action for `options` [..., S, heads].

    A forbidden option becomes the first allowed one, and a head that is not used gets 0.
    """

    def grant(number: int, mask: np.ndarray) -> np.ndarray:
        wish = options[..., number]
        return np.where(_pick(mask, wish), wish, mask.argmax(axis=-2))

    return _decide(spec, view, grant)[1]


def _decide(
    spec: Spec, view: Observation, choose: Callable[[int, np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The options that `choose` picks under each head's mask in turn, and the action they make."""
    options, columns = [], dict[str, np.ndarray]()
    for number, head in enumerate(spec.heads):
        used, mask = map(np.asarray, head.allows(view, columns))
        choice = choose(number, mask & np.ones_like(used)[..., None, :])
        options.append(choice)
        if head.kind == "pointer":
            choice = _pick(np.insert(np.asarray(view.candidates) + 1, 0, 0, axis=-2), choice)
        columns[head.name] = np.where(used, choice, 0)
    return np.stack(options, axis=-1), np.stack([*columns.values()], axis=-1).astype(np.int32)


def _pick(rows: np.ndarray, option: np.ndarray) -> np.ndarray:
    return np.take_along_axis(rows, option[..., None, :], axis=-2)[..., 0, :]
