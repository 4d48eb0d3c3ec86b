"""The pool of levels that training games start from."""

import time

import jax
import numpy as np

from rtsjax.env import Env, Tree, stack_levels


class LevelPool:
    """Holds the last `size` of an endless sequence of levels that the seed decides.

    So a resumed run needs only the count to get the same pool back.
    """

    def __init__(self, env: Env, seed: int, size: int) -> None:
        self._env, self._seed, self._size = env, seed, size
        self._made, self.seconds = 0, 0.0  # Spent on making levels.
        self.levels = stack_levels([env.level(0)] * size)

    def after(self, renewals: int) -> Tree:
        """The pool once so many levels have been replaced. The number may only rise."""
        began = time.monotonic()
        for number in range(max(self._made, renewals), renewals + self._size):
            # Evaluation seeds are below 2**31, so its maps are never trained on.
            seed = int(np.random.default_rng([self._seed, 0, number]).integers(2**31, 2**62))
            level = jax.tree.leaves(self._env.level(seed))
            for column, value in zip(jax.tree.leaves(self.levels), level, strict=True):
                column[number % self._size] = value
        self._made = renewals + self._size
        self.seconds += time.monotonic() - began
        return jax.tree.map(np.copy, self.levels)  # A running update may still read the last one.
