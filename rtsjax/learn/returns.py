"""The one estimator of advantages and value targets."""

import chex
import jax
import jax.numpy as jnp


def vtrace(
    value: jax.Array,
    next_value: jax.Array,
    reward: jax.Array,
    discount: jax.Array,
    continues: jax.Array,
    ratio: jax.Array,
    *,
    trace: float,
    rho_bar: float = 1.0,
    c_bar: float = 1.0,
) -> tuple[jax.Array, jax.Array]:
    """V-trace(`trace`) over [T, ...] (Espeholt et al., 2018). With ratios of 1 it is GAE.

    Returns each action's advantage, not yet weighted by its own ratio, and the value targets.
    `ratio` is the action's probability under the learner over that under the actor. `discount`
    is 0 where the rules ended the game. `continues` is false wherever the next step belongs to
    another game, so a cut-off game bootstraps from `next_value` and looks no further.
    """
    chex.assert_equal_shape([value, next_value, reward, discount, continues, ratio])

    def back(later: jax.Array, step: tuple[jax.Array, ...]) -> tuple[jax.Array, tuple]:
        error, weight, ratio = step
        gap = jnp.minimum(ratio, rho_bar) * error + jnp.minimum(ratio, c_bar) * weight * later
        return gap, (error + weight * later, gap)

    errors = reward + discount * next_value - value
    steps = errors, trace * discount * continues, ratio
    advantage, gap = jax.lax.scan(back, jnp.zeros_like(errors[0]), steps, reverse=True)[1]
    return advantage, value + gap


def upgo(
    value: jax.Array,
    next_value: jax.Array,
    reward: jax.Array,
    discount: jax.Array,
    continues: jax.Array,
) -> jax.Array:
    """The advantage under the upgoing return (Vinyals et al., 2019), with inputs as for `vtrace`.

    It follows the game while each next action did at least as well as expected, and bootstraps
    at the first that did not.
    """
    good = reward + discount * next_value >= value
    follows = continues & jnp.roll(good, -1, axis=0)  # Nothing flows back into the last step.
    return vtrace(value, next_value, reward, discount, follows, jnp.ones_like(value), trace=1)[0]
