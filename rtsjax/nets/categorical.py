"""Masked categorical distributions, as log-probabilities [..., options, slots]."""

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import barrier

# Finite, so that 0 * log 0 is 0 and a slot with no legal option still has gradients.
FORBIDDEN = -1e9


def normalise(logits: jax.Array, mask: jax.Array) -> jax.Array:
    return jax.nn.log_softmax(jnp.where(mask, logits.astype(jnp.float32), FORBIDDEN), -2)


def sample(log_probs: jax.Array, uniform: jax.Array, temperature: jax.Array | float) -> jax.Array:
    """Invert the distribution at `uniform` [..., slots]. Temperature 0 picks the likeliest."""
    gap = log_probs - log_probs.max(axis=-2, keepdims=True)
    weight = jnp.exp(gap / jnp.maximum(temperature, 1e-9)) * (log_probs > FORBIDDEN / 2)
    total = jnp.where(weight > 0, jnp.cumsum(weight, axis=-2), -1)
    point = jnp.where(temperature > 0, uniform, 0)[..., None, :] * total.max(axis=-2, keepdims=True)
    return (total >= point).argmax(axis=-2).astype(jnp.int32)


def one_hot(choice: jax.Array, options: int) -> jax.Array:
    return choice[..., None, :] == jnp.arange(options)[:, None]


def log_prob(log_probs: jax.Array, choice: jax.Array) -> jax.Array:
    return jnp.where(one_hot(choice, log_probs.shape[-2]), log_probs, 0).sum(axis=-2)


def entropy(log_probs: jax.Array) -> jax.Array:
    return -barrier(jnp.exp(log_probs) * log_probs).sum(axis=-2)


def kl(log_p: jax.Array, log_q: jax.Array) -> jax.Array:
    """KL(p || q), for distributions under the same mask."""
    return barrier(jnp.exp(log_p) * (log_p - log_q)).sum(axis=-2)
