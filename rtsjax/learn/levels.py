"""The pool of levels that training games start from."""

import time
from collections.abc import Sequence

import jax
import numpy as np

from rtsjax.env import Env, Tree, stack_levels


class LevelPool:
    """Holds the last `size` of an endless sequence of levels that the seed decides.

    So a resumed run needs only the count to get the same pool back. It has one more place for
    each env in `rehearsed`, after those of `env`. A place is always filled by the same env.
    """

    def __init__(self, env: Env, seed: int, size: int, rehearsed: Sequence[Env] = ()) -> None:
        self._sources = [env] * size + list(rehearsed)
        self._seed, self._size = seed, len(self._sources)
        self._made, self.seconds = 0, 0.0  # Spent on making levels.
        distinct = {id(source): source for source in self._sources}
        samples = {key: source.level(0) for key, source in distinct.items()}
        self.levels = stack_levels([samples[id(source)] for source in self._sources])

    def after(self, renewals: int) -> Tree:
        """The pool once so many levels have been replaced. The number may only rise."""
        began = time.monotonic()
        for number in range(max(self._made, renewals), renewals + self._size):
            # Evaluation seeds are below 2**31, so its maps are never trained on.
            seed = int(np.random.default_rng([self._seed, 0, number]).integers(2**31, 2**62))
            place = number % self._size
            level = jax.tree.leaves(self._sources[place].level(seed))
            for column, value in zip(jax.tree.leaves(self.levels), level, strict=True):
                column[place, *map(slice, np.shape(value))] = value
        self._made = renewals + self._size
        self.seconds += time.monotonic() - began
        return jax.tree.map(np.copy, self.levels)  # A running update may still read the last one.
