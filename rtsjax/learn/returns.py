"""Advantages and value targets. V-trace is the one estimator, and GAE and UPGO are cases of it."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp


class TdInputs(NamedTuple):
    """What TD errors are made of. These, and every other array here, are [T, ...]."""

    value: jax.Array  # V(x_t)
    next_value: jax.Array  # V(x_t+1), from before any reset
    reward: jax.Array  # r_t
    discount: jax.Array  # gamma_t: 0 where the rules ended the game, but not where it was cut off
    continues: jax.Array  # bool: step t + 1 belongs to the same game, so the trace goes on


def vtrace(
    td: TdInputs, ratio: jax.Array, *, lambda_: float, rho_bar: float = 1.0, c_bar: float = 1.0
) -> tuple[jax.Array, jax.Array]:
    """V-trace(lambda) (Espeholt et al., 2018). With ratios of 1 it is GAE(lambda).

    `ratio` is pi / mu: the action's probability under the learner over that under the actor.
    Returns each action's advantage, not yet weighted by its own ratio, and the value targets v_s.
    """
    chex.assert_equal_shape([*td, ratio])

    def backward(next_vs_minus_v: jax.Array, step: tuple) -> tuple[jax.Array, tuple]:
        delta, lambda_discount, ratio = step
        rho, c = jnp.minimum(ratio, rho_bar), jnp.minimum(ratio, c_bar)
        vs_minus_v = rho * delta + c * lambda_discount * next_vs_minus_v
        advantage = delta + lambda_discount * next_vs_minus_v
        return vs_minus_v, (advantage, vs_minus_v)

    delta = td.reward + td.discount * td.next_value - td.value
    steps = delta, lambda_ * td.discount * td.continues, ratio
    advantage, vs_minus_v = jax.lax.scan(backward, jnp.zeros_like(delta[0]), steps, reverse=True)[1]
    return advantage, td.value + vs_minus_v


def upgo_advantage(td: TdInputs) -> jax.Array:
    """The advantage under the upgoing return (Vinyals et al., 2019).

    It follows the game while each next action did at least as well as expected, and bootstraps
    at the first that did not.
    """
    good = td.reward + td.discount * td.next_value >= td.value
    follows = td.continues & jnp.roll(good, -1, axis=0)  # Nothing flows back into the last step.
    return vtrace(td._replace(continues=follows), jnp.ones_like(td.value), lambda_=1)[0]
