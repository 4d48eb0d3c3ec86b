"""Features matched by name, between a policy and an env that has more of them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from rtsjax.base.errors import UserError
from rtsjax.env import Observation, Spec

from .grids import PATCH
from .weights import HEAD, matches

Columns = tuple[
    tuple[str, tuple[int, ...]], ...
]  # By field of `Observation`: places on its last axis.
NAMES = {  # The field of `Spec` that names them.
    "entities": "entity_features",
    "seats": "seat_features",
    "pairs": "pair_features",
    "grid": "grid_features",
    "crop": "crop_features",
    "secrets": "secret_features",
}
READERS = {  # Our layers whose first rows are for these features.
    "entities": ["encoder/entities/kernel"],
    "seats": ["encoder/seats/kernel"],
    "pairs": [f"{HEAD}*/pair/kernel", f"{HEAD}*/embedding/kernel", "encoder/*/pair/kernel"],
    "grid": ["grid/stem/kernel"],
    "crop": ["crop/patches/kernel"],
    "secrets": ["critic_secrets/kernel"],
}


def count(spec: Spec) -> int:
    return sum(len(getattr(spec, kind)) for kind in NAMES.values())


def lacking(policy: Spec, env: Spec) -> list[str]:
    """The policy's features that the env does not have. No action depends on secrets."""
    kinds = [kind for field, kind in NAMES.items() if field != "secrets"]
    return [name for k in kinds for name in Counter(getattr(policy, k)) - Counter(getattr(env, k))]


def match(policy: Spec, env: Spec) -> Columns:
    """Where the policy's features are among the env's, for each field in which they differ."""
    columns = []
    for field, kind in NAMES.items():
        own, shown = _numbered(getattr(policy, kind)), _numbered(getattr(env, kind))
        if own != shown and set(own) <= set(shown):
            columns.append((field, tuple(map(shown.index, own))))
    return tuple(columns)


def select(view: Observation, columns: Columns) -> Observation:
    for field, places in columns:
        if (features := getattr(view, field)) is not None:
            unused = field in ("grid", "crop", "secrets") and not places
            chosen: Any = None if unused else features[..., np.array(places, np.int32)]
            view = view._replace(**{field: chosen})
    return view


def widened(
    name: str, weights: np.ndarray, shape: tuple[int, ...], policy: Spec, env: Spec
) -> np.ndarray:
    """One of our layers' weights for the env's features. New ones have zero weight."""
    pointers = {HEAD + head.name for head in env.heads if head.kind == "pointer"}
    for field, places in match(policy, env):
        reads = matches(name, READERS[field])
        if reads and (not name.endswith("embedding/kernel") or name.split("/")[0] in pointers):
            total = len(getattr(env, NAMES[field]))
            if field == "crop":  # Each pixel of a patch has its own rows.
                by_pixel = weights.reshape(PATCH**2, len(places), -1)
                return _spread(by_pixel, places, total).reshape(shape)
            others = shape[0] - total  # Rows for what follows the features.
            return np.concatenate(
                [_spread(weights[: len(places)], places, total), weights[len(weights) - others :]]
            )
    return weights


def widened_by_shape(
    name: str, weights: np.ndarray, shape: tuple[int, ...], policy: Spec, env: Spec
) -> np.ndarray:
    """`widened` for a user's encoder, whose layers we know only by the size of their input."""
    readers = set()  # In a game without entities, two kinds hold the same features.
    for field, places in match(policy, env):
        total = len(getattr(env, NAMES[field]))
        if weights.shape[-2:-1] == (len(places),) and weights.ndim > 1 and shape[-2] == total:
            readers.add((places, total))
    if weights.shape == shape and not readers:
        return weights
    if len(readers) != 1 or weights.shape == shape:
        raise UserError(
            f"init cannot tell which weights in {name} belong to which feature. "
            "Have the encoder read each kind of feature with a dense layer of its own."
        )
    return _spread(weights, *readers.pop())


def _spread(weights: np.ndarray, places: Sequence[int], total: int) -> np.ndarray:
    """[..., total, outputs], with the rows of `weights` in those places and zeros elsewhere."""
    spread = np.zeros((*weights.shape[:-2], total, weights.shape[-1]), weights.dtype)
    spread[..., list(places), :] = weights
    return spread


def _numbered(names: Sequence[str]) -> list[tuple[str, int]]:
    """A name that repeats is matched in order."""
    return [(name, names[:place].count(name)) for place, name in enumerate(names)]
