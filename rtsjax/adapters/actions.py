"""Legal actions, on NumPy. An *option* is a row of a head's mask. Any leading axes will do."""

from collections.abc import Callable

import numpy as np

from rtsjax.env import Head, Observation, Spec, join_action, split_action


def allowed(head: Head, view: Observation) -> np.ndarray:
    """bool [..., options, S]: what the head allows, after any earlier choice."""
    *lead, slots = view.acts.shape
    if head.name not in view.masks:
        return np.ones((*lead, head.count(view), slots), bool)
    mask = np.asarray(view.masks[head.name])
    return np.asarray(mask.any(axis=-3)) if head.rows else mask


def random_options(spec: Spec, view: Observation, rng: np.random.Generator) -> np.ndarray:
    """int [..., S, columns]: uniform among each head's allowed options.

    A subset tosses a coin for each allowed candidate, and takes any one of them if all fail.
    """

    def draw(head: Head, mask: np.ndarray) -> np.ndarray:
        noise = mask * rng.random(mask.shape)
        if head.kind == "subset":
            return mask & (noise >= noise.max(axis=-2, keepdims=True).clip(max=0.5))
        return noise.argmax(axis=-2)

    return _choose_in_order(spec, view, draw)[0]


def to_action(spec: Spec, view: Observation, options: np.ndarray) -> np.ndarray:
    """The env's action for `options` [..., S, columns].

    A forbidden option becomes the first allowed one, and a head that is not used gets 0.
    A subset loses its forbidden candidates, and takes the first allowed one if none is left.
    """
    requests = split_action(spec.heads, view, options)

    def repair(head: Head, mask: np.ndarray) -> np.ndarray:
        request = requests[head.name]
        if head.kind == "subset":
            kept = mask & (request > 0)
            first = mask & (mask.cumsum(axis=-2) == 1)
            return np.where(kept.any(axis=-2, keepdims=True), kept, first)
        return np.where(_pick(mask, request), request, mask.argmax(axis=-2))

    return _choose_in_order(spec, view, repair)[1]


def _choose_in_order(
    spec: Spec, view: Observation, choose: Callable[[Head, np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The options that `choose` picks under each head's mask in turn, and the action they make."""
    options, columns = dict[str, np.ndarray](), dict[str, np.ndarray]()
    for head in spec.heads:
        used, mask = map(np.asarray, head.allows(view, columns))
        choice = choose(head, mask & np.ones_like(used)[..., None, :]).astype(np.int32)
        options[head.name] = choice
        if head.kind == "pointer":
            choice = _pick(np.insert(np.asarray(view.candidates) + 1, 0, 0, axis=-2), choice)
        columns[head.name] = choice * (used[..., None, :] if head.kind == "subset" else used)
    return join_action(spec.heads, options), join_action(spec.heads, columns)


def _pick(rows: np.ndarray, option: np.ndarray) -> np.ndarray:
    return np.take_along_axis(rows, option[..., None, :], axis=-2)[..., 0, :]
