"""Counts of ships, brought to a range that suits a network."""

import jax
import jax.numpy as jnp

Features = dict[str, jax.Array]


def size(ships: jax.Array) -> jax.Array:
    return jnp.log(1.0 + ships) / 4


def edge(ours: jax.Array, theirs: jax.Array) -> jax.Array:
    """How two forces compare, from -1 to 1."""
    return (ours - theirs) / (ours + theirs + 4.0)


def share(amount: jax.Array) -> jax.Array:
    return amount / jnp.maximum(amount.sum(axis=-1, keepdims=True), 1)


def lead(amount: jax.Array) -> jax.Array:
    """How each seat's amount compares with the largest of the others'."""
    best_other = jnp.where(jnp.eye(len(amount), dtype=bool), 0, amount).max(axis=1)
    return 3 * edge(amount, best_other)
