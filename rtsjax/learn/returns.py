"""Advantage estimation."""

import chex
import jax
import jax.numpy as jnp


def advantages(
    value: jax.Array,
    next_value: jax.Array,
    reward: jax.Array,
    discount: jax.Array,
    continues: jax.Array,
    *,
    trace: float,
) -> jax.Array:
    """GAE(`trace`) over [T, ...].

    `discount` is 0 where the rules ended the game. `continues` is false wherever the next step
    belongs to another game, so a cut-off game bootstraps from `next_value` and looks no further.
    """
    chex.assert_equal_shape([value, next_value, reward, discount, continues])

    def back(later: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        error, weight = step
        return (error + weight * later,) * 2

    errors = reward + discount * next_value - value
    steps = errors, trace * discount * continues
    return jax.lax.scan(back, jnp.zeros_like(errors[0]), steps, reverse=True)[1]
