"""The pool of levels that training games start from."""

import time
from collections.abc import Callable, Sequence
from functools import cache

import jax
import numpy as np
from jax.sharding import Mesh

from rtsjax.env import Env, Tree, stack_levels
from rtsjax.runtime import devices
from rtsjax.runtime.devices import REPLICATED


class LevelPool:
    """Holds the last `size` of an endless sequence of levels that the seed decides.

    So a resumed run needs only the count to get the same pool back. It has one more place for
    each env in `rehearsed`, after those of `env`. A place is always filled by the same env.
    The pool stays on the devices, and only new levels are uploaded.
    """

    def __init__(
        self, env: Env, mesh: Mesh, seed: int, size: int, rehearsed: Sequence[Env] = ()
    ) -> None:
        self._sources = [env] * size + list(rehearsed)
        self._mesh = mesh
        self._seed = seed
        self._size = len(self._sources)
        self._held = range(0)  # The numbers of its levels in the sequence.
        self._levels: Tree = None
        self._replace = _replacer(mesh)
        self.seconds = 0.0  # Spent on making levels.
        distinct = {id(source): source for source in self._sources}
        samples = stack_levels([source.level(0) for source in distinct.values()])
        self.shapes = jax.tree.map(self._shape, samples)

    def after(self, renewals: int) -> Tree:
        """The pool once so many levels have been replaced. Those given earlier stay whole."""
        wanted = range(renewals, renewals + self._size)
        new = {number % self._size: number for number in wanted if number not in self._held}
        if new:
            places = sorted(new)
            levels = devices.replicate(self._mesh, self._make([new[place] for place in places]))
            if len(places) < self._size:
                levels = self._replace(self._levels, np.array(places, np.int32), levels)
            self._levels = levels
            self._held = wanted
        return self._levels

    def _shape(self, samples: np.ndarray) -> jax.ShapeDtypeStruct:
        dtype = jax.dtypes.canonicalize_dtype(samples.dtype)
        return jax.ShapeDtypeStruct((self._size, *samples.shape[1:]), dtype)

    def _make(self, numbers: list[int]) -> Tree:
        """Those levels of the sequence, stacked and padded."""
        began = time.monotonic()
        made = jax.tree.map(lambda x: np.zeros((len(numbers), *x.shape[1:]), x.dtype), self.shapes)
        for row, number in enumerate(numbers):
            # Evaluation seeds are below 2**31, so its maps are never trained on.
            seed = int(np.random.default_rng([self._seed, 0, number]).integers(2**31, 2**62))
            level = jax.tree.leaves(self._sources[number % self._size].level(seed))
            for column, value in zip(jax.tree.leaves(made), level, strict=True):
                column[row, *map(slice, np.shape(value))] = value
        self.seconds += time.monotonic() - began
        return made


@cache
def _replacer(mesh: Mesh) -> Callable[..., Tree]:
    return devices.jit_shard_map(_replace, mesh, REPLICATED, REPLICATED)


def _replace(pool: Tree, places: jax.Array, levels: Tree) -> Tree:
    return jax.tree.map(lambda old, new: old.at[places].set(new), pool, levels)
