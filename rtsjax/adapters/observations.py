"""The forms in which a seat is shown its view. They know a game by its spec's names alone."""

import colorsys
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rtsjax.base.errors import UserError, check_choice
from rtsjax.env import Observation, Spec, named_leaves

from .actions import allowed

GROUND = (0.25, 0.25, 0.25)  # The colour of the grid's first feature.
HUE_STEP = 0.382  # The golden angle, which keeps the hues of neighbouring features far apart.


def arrays(spec: Spec, view: Observation, seat: int) -> dict[str, np.ndarray]:
    """A flat dict of fresh arrays, since many libraries take neither nesting nor scalars."""
    leaves = named_leaves(view._replace(secrets=None), "/")
    named = {name: np.array(leaf, ndmin=1) for name, leaf in leaves.items()}
    return named | {"seat": np.arange(len(view.seated)) == seat}


def readable(spec: Spec, view: Observation, seat: int) -> dict[str, Any]:
    def entity(index: int) -> dict[str, Any]:
        features = _features(spec.entity_features, view.entities[index])
        return {"index": index, "owner": int(view.owner[index]), "features": features}

    def slot(index: int) -> dict[str, Any]:
        options = {
            head.name: [head.options[k] for k in np.flatnonzero(allowed(head, view)[:, index])]
            for head in spec.heads
            if head.kind == "choice"
        }
        return {"index": index, "options": options}

    return {
        "seat": int(seat),
        "seats": [
            {"index": index, "features": _features(spec.seat_features, view.seats[index])}
            for index in np.flatnonzero(view.seated).tolist()
        ],
        "entities": [entity(index) for index in np.flatnonzero(view.present).tolist()],
        "slots": [slot(index) for index in np.flatnonzero(view.acts).tolist()],
    }


def vector(spec: Spec, view: Observation, seat: int) -> np.ndarray:
    parts = [array.ravel() for _, array in sorted(arrays(spec, view, seat).items())]
    return np.concatenate([x / 255 if x.dtype == np.uint8 else x for x in parts], dtype=np.float32)


def image(spec: Spec, view: Observation, seat: int) -> np.ndarray:
    """Each cell blends the colours of its features, weighted by their values."""
    if view.grid is None:
        advice = 'Use observation="arrays", "readable" or "vector", and no render_mode.'
        raise UserError(f"{spec.game} has no grid to draw. {advice}")
    weights = np.asarray(view.grid) / 255
    hues = [colorsys.hsv_to_rgb(k * HUE_STEP % 1, 1, 1) for k in range(weights.shape[-1] - 1)]
    blend = weights @ np.array([GROUND, *hues]) / weights.sum(axis=-1, keepdims=True).clip(min=1)
    return (255 * blend).round().astype(np.uint8)


FORMS = {form.__name__: form for form in (arrays, readable, vector, image)}


class Readable(spaces.Space):
    """Its dicts have no fixed shape, so it cannot be sampled."""

    def contains(self, x: Any) -> bool:
        return isinstance(x, dict) and set(x) == {"seat", "seats", "entities", "slots"}


def space(form: str, spec: Spec, blank: Observation) -> spaces.Space:
    check_choice("observation", form, list(FORMS))
    if form == "readable":
        return Readable()
    shown: Any = FORMS[form](spec, blank, 0)
    return spaces.Dict({k: _box(v) for k, v in shown.items()}) if form == "arrays" else _box(shown)


def _box(array: np.ndarray) -> spaces.Box:
    dtype: Any = array.dtype
    if dtype.kind == "b":
        return spaces.Box(0, 1, array.shape, dtype)
    limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return spaces.Box(limits.min, limits.max, array.shape, dtype)


def _features(names: Sequence[str], values: Any) -> dict[str, Any]:
    """Those named `group/member` are gathered, and their zeros left out."""
    groups: dict[str, dict[str, float]] = {}
    for name, value in zip(names, values.tolist(), strict=True):
        group, _, member = name.partition("/")
        members = groups.setdefault(group, {})
        if value or not member:
            members[member] = float(f"{value:.6g}")

    def shortest(members: dict[str, float]) -> Any:
        if list(members) == [""]:
            return members[""]
        return next(iter(members)) if list(members.values()) == [1] else members

    return {group: shortest(members) for group, members in groups.items()}
