"""An env's compiled programs, which all adapters of equal envs share."""

import copy
import dataclasses
from collections import deque
from collections.abc import Hashable
from typing import Any
from weakref import WeakValueDictionary

import jax
import numpy as np

from rtsjax.env import Env, Observation, observation_shapes


class Programs:
    """Making one runs nothing, so JAX does not start. Each is compiled when it is first called."""

    def __init__(self, env: Env) -> None:
        env = copy.copy(env)  # The user may give theirs other settings, for another adapter.
        self.reset = jax.jit(env.reset)
        self.step = jax.jit(env.step)
        shapes = observation_shapes(env)
        self.blank: Observation = jax.tree.map(lambda x: np.zeros(x.shape[2:], x.dtype), shapes)


_shared: WeakValueDictionary[Hashable, Programs] = WeakValueDictionary()
_kept: deque[Programs] = deque(maxlen=8)  # The latest outlive their adapters.


def programs_of(env: Env) -> Programs:
    """`env` has been checked. A bridged one then holds its engines, and so equals no other."""
    key = _fingerprint(env)
    if (programs := _shared.get(key)) is None:
        programs = _shared[key] = Programs(env)
        if not hasattr(env, "engines"):  # Those end when nothing refers to them any more.
            _kept.append(programs)
    return programs


def _fingerprint(value: Any) -> Hashable:
    """Equal for equal settings. An object that has no value to compare equals only itself."""
    kind: Any = type(value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, list | tuple):
        return kind, *map(_fingerprint, value)
    if isinstance(value, dict):
        return kind, *map(_fingerprint, value.items())
    if isinstance(value, Env):
        return kind, _fingerprint(sorted(vars(value).items()))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
        return kind, _fingerprint(fields)
    return kind, value if isinstance(value, Hashable) else id(value)
