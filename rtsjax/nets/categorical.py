"""Masked categorical distributions, as log-probabilities [..., options, slots]."""

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import barrier

# Finite, so that 0 * log 0 is 0 and a slot with no legal option still has gradients.
FORBIDDEN = -1e9


def normalise(logits: jax.Array, mask: jax.Array) -> jax.Array:
    masked, axis = _without_lone_slot(jnp.where(mask, logits.astype(jnp.float32), FORBIDDEN))
    log_probs = jax.nn.log_softmax(masked, axis)
    return log_probs if axis == -2 else barrier(log_probs)[..., None]


def chances(log_probs: jax.Array, temperature: float) -> jax.Array:
    """Of each option, under `sample`."""
    if temperature:
        return jax.nn.softmax(log_probs / temperature, -2, where=log_probs > FORBIDDEN / 2)
    return one_hot(log_probs.argmax(axis=-2), log_probs.shape[-2]).astype(log_probs.dtype)


def sample(log_probs: jax.Array, uniform: jax.Array, temperature: jax.Array | float) -> jax.Array:
    """Invert the distribution at `uniform` [..., slots]. Temperature 0 picks the likeliest."""
    log_probs, axis = _without_lone_slot(log_probs)
    gap = log_probs - log_probs.max(axis, keepdims=True)
    weight = jnp.exp(gap / jnp.maximum(temperature, 1e-9)) * (log_probs > FORBIDDEN / 2)
    total = jnp.where(weight > 0, jnp.cumsum(weight, axis), -1)
    whole = total.max(axis, keepdims=True)
    point = jnp.where(temperature > 0, uniform, 0)
    point = whole * (point[..., None, :] if axis == -2 else point)
    return (total >= point).argmax(axis, keepdims=axis == -1).astype(jnp.int32)


def _without_lone_slot(table: jax.Array) -> tuple[jax.Array, int]:
    """With the axis of its options. A CPU is slow over a last axis of one."""
    return (barrier(table[..., 0]), -1) if table.shape[-1] == 1 else (table, -2)


def one_hot(choice: jax.Array, options: int) -> jax.Array:
    return choice[..., None, :] == jnp.arange(options)[:, None]


def log_prob(log_probs: jax.Array, choice: jax.Array) -> jax.Array:
    return jnp.where(one_hot(choice, log_probs.shape[-2]), log_probs, 0).sum(axis=-2)


def entropy(log_probs: jax.Array) -> jax.Array:
    return -barrier(jnp.exp(log_probs) * log_probs).sum(axis=-2)


def kl(log_p: jax.Array, log_q: jax.Array) -> jax.Array:
    """KL(p || q), for distributions under the same mask."""
    return barrier(jnp.exp(log_p) * (log_p - log_q)).sum(axis=-2)
