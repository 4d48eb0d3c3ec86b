"""The many random numbers of a step, from one draw of JAX's generator, which is slow on a CPU."""

import math

import jax
import jax.numpy as jnp


class Dice:
    """Each roll hashes the seed with numbers that no other roll has used."""

    def __init__(self, key: jax.Array) -> None:
        self._seed = jax.random.bits(key, (), jnp.uint32)
        self._used = 0

    def roll(self, *shape: int) -> jax.Array:
        """float32, uniform in [0, 1)."""
        count = math.prod(shape)
        numbers = jnp.arange(self._used, self._used + count, dtype=jnp.uint32).reshape(shape)
        self._used += count
        return uniform(self._seed + numbers * jnp.uint32(0x9E3779B9))

    def one_in(self, odds: int, *shape: int) -> jax.Array:
        return odds * self.roll(*shape) < 1

    def pick(self, allowed: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
        """The places of `count` of the true entries of a vector, and which of them are there."""
        score, places = jax.lax.top_k(
            allowed * (1 + self.roll(len(allowed))), min(count, len(allowed))
        )
        return places, score > 0


def uniform(numbers: jax.Array) -> jax.Array:
    """A float32 in [0, 1) for each integer, by the last stage of MurmurHash3."""
    bits = numbers.astype(jnp.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ bits >> shift) * jnp.uint32(factor)
    return ((bits ^ bits >> 16) >> 8).astype(jnp.int32).astype(jnp.float32) / 2**24
