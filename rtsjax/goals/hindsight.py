"""Goals in hindsight: a recorded player is shown, as its goal, what it went on to build."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from rtsjax.env import Spec

from . import strategies, wrapper
from .strategies import LENGTH

Build = Sequence[Any]  # The step whose outcome holds it, its name, and its [x, y] or None.

_features = jax.jit(jax.vmap(wrapper.features, in_axes=(0, None)))


def milestones(builds: Sequence[Build]) -> list[Build]:
    """Those that a goal depends on: the build order, and then the first of each kind."""
    kept = list(builds[:LENGTH])
    seen = {name for _, name, _ in kept}
    for build in builds[LENGTH:]:
        if build[1] not in seen:
            seen.add(build[1])
            kept.append(build)
    return kept


def features(spec: Spec, builds: Sequence[Build], steps: np.ndarray) -> np.ndarray:
    """[steps, features]: what `GoalWrapper` would have shown this player in those steps."""
    times, names, places = zip(*builds, strict=True)
    entry = strategies.entry(names, steps=1, responsive=spec.responsive)
    goal = strategies.parse(spec, entry | {"places": places[:LENGTH]})
    done = np.array(times) < steps[:, None]
    kinds = np.array(names)[:, None] == np.array(spec.builds)
    unread: Any = None
    progress = wrapper.GoalProgress(
        goal=unread,
        placed=done.sum(axis=1).clip(max=LENGTH).astype(np.int32),
        row=unread,
        built=done @ kinds,
        age=unread,
    )
    return np.asarray(_features(progress, goal))
