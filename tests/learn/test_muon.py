import chex
import jax
import numpy as np
import optax

from rtsjax.learn.muon import muon

SHAPES = [(8, 8), (8, 8), (5, 8), (20, 8), (8, 1), (2, 3), (8,), (1,)]


def test_stacked_matrices_get_the_updates_and_the_state_that_optax_gives_each():
    rng = np.random.default_rng(0)
    params, *gradients = (
        {str(n): rng.standard_normal(shape, np.float32) for n, shape in enumerate(SHAPES)}
        for _ in range(3)
    )

    def two_steps(optimizer):
        state, update = optimizer.init(params), jax.jit(optimizer.update)
        for gradient in gradients:
            updates, state = update(gradient, state, params)
        return updates, state

    expected = two_steps(optax.contrib.muon(1.0, weight_decay=0.1, consistent_rms=0.2))
    chex.assert_trees_all_close(two_steps(muon(0.1)), expected, atol=1e-4)
