"""Bernoulli subsets of the allowed candidates, never empty, from logits [..., K, slots].

Each candidate is taken by its own coin, given that at least one is. As a chain of yes-or-no
choices that is exact, and needs no loop: only those up to the first yes differ from the coins.
"""

import jax
import jax.numpy as jnp

from .categorical import FORBIDDEN, one_hot

BOUND = 12.0  # On a logit, so that the chance of taking anyone never underflows.


def normalise(logits: jax.Array, mask: jax.Array, chosen: jax.Array) -> jax.Array:
    """[..., 2 K, slots]: the log-probability of leaving each candidate, and then of taking each,
    given what was `chosen` before it. A categorical's entropy and KL apply to it as they are."""
    logits = _bounded(logits)
    begun = jnp.cumsum(chosen, axis=-2) > chosen
    here, after = _anyone(logits, mask)
    leave = jax.nn.log_sigmoid(-logits) + jnp.where(begun, 0, after - here)
    take = jax.nn.log_sigmoid(logits) - jnp.where(begun, 0, here)
    return jnp.concatenate([jnp.where(mask, leave, 0), jnp.where(mask, take, FORBIDDEN)], axis=-2)


def sample(
    logits: jax.Array, mask: jax.Array, uniform: jax.Array, temperature: jax.Array | float
) -> jax.Array:
    """Temperature 0 takes those that are likelier in than out, or else the likeliest."""
    logits = jnp.where(mask, _bounded(logits) / jnp.maximum(temperature, 1e-5), FORBIDDEN)
    greedy = mask & ((logits > 0) | one_hot(logits.argmax(axis=-2), logits.shape[-2]))
    top = logits.max(axis=-2, keepdims=True)  # A low temperature would undo the bound.
    logits = jnp.where(top < -BOUND, logits - top - BOUND, logits).clip(-60, 60)
    coin = jax.nn.log_sigmoid(logits)
    allowed = jnp.broadcast_to(mask, logits.shape).astype(jnp.int32)
    last = jax.lax.cumsum(allowed, logits.ndim - 2, reverse=True) == 1
    opens = mask & (last | (uniform < jnp.exp(coin - _anyone(logits, mask)[0])))
    begun = jnp.cumsum(opens, axis=-2) > opens
    drawn = jnp.where(begun, mask & (uniform < jnp.exp(coin)), opens)
    return jnp.where(temperature > 0, drawn, greedy)


def log_prob(log_probs: jax.Array, chosen: jax.Array) -> jax.Array:
    leave, take = jnp.split(log_probs, 2, axis=-2)
    return jnp.where(chosen, take, leave).sum(axis=-2)


def likeliest(log_probs: jax.Array) -> jax.Array:
    leave, take = jnp.split(log_probs, 2, axis=-2)
    return take > leave


def _bounded(logits: jax.Array) -> jax.Array:
    return BOUND * jnp.tanh(logits.astype(jnp.float32) / BOUND)


def _anyone(logits: jax.Array, mask: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The log-probability that the coins take any candidate from each on, and any after it."""
    rates = jnp.where(mask, jax.nn.softplus(logits), 0)
    total = jax.lax.cumsum(rates, rates.ndim - 2, reverse=True)
    here = jnp.where(total > 0, jnp.log(-jnp.expm1(-jnp.where(total > 0, total, 1))), FORBIDDEN)
    none = jnp.full_like(here[..., :1, :], FORBIDDEN)
    return here, jnp.concatenate([here[..., 1:, :], none], axis=-2)
