"""Work on the few entries of a padded batch that exist, at a cost that follows their number."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax

Carry = TypeVar("Carry")


def _pack(mask: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A flat mask as 32-bit words, and the number of true entries up to the end of each."""
    bits = jnp.pad(mask, (0, -mask.size % 32)).reshape(-1, 32).astype(jnp.uint32)
    words = (bits << jnp.arange(32, dtype=jnp.uint32)).sum(axis=1, dtype=jnp.uint32)
    return words, jnp.cumsum(lax.population_count(words), dtype=jnp.int32)


def _select(words: jax.Array, totals: jax.Array, ranks: jax.Array) -> jax.Array:
    method = "compare_all" if len(words) <= 32 else "scan_unrolled"
    block = jnp.searchsorted(totals, ranks, side="right", method=method).astype(jnp.int32)
    word = words.at[block].get(mode="clip")
    above = totals.at[block].get(mode="clip") - ranks  # True bits from the wanted one upwards.
    bit = jnp.zeros_like(word)
    for width in (16, 8, 4, 2, 1):
        enough = lax.population_count(word >> (bit + width)).astype(jnp.int32) >= above
        bit = jnp.where(enough, bit + width, bit)
    return block * 32 + bit.astype(jnp.int32)


def nth_true(mask: jax.Array, ranks: jax.Array) -> jax.Array:
    """Where a flat mask's true entries number `ranks` are; past its end if there are too few."""
    return _select(*_pack(mask), ranks)


def for_each(
    mask: jax.Array, body: Callable[[Carry, jax.Array, jax.Array], Carry], carry: Carry, chunk: int
) -> Carry:
    """Fold `body(carry, rows, columns)` over the true entries of a 2-D mask, `chunk` at a time.

    The last chunk is filled up with rows past the end, which JAX's scatters drop.
    """
    words, totals = _pack(mask.ravel())

    def visit(index: jax.Array, carry: Carry) -> Carry:
        found = _select(words, totals, index * chunk + jnp.arange(chunk, dtype=jnp.int32))
        return body(carry, found // mask.shape[1], found % mask.shape[1])

    return lax.fori_loop(jnp.int32(0), (totals[-1] + chunk - 1) // chunk, visit, carry)


def chunk_size(games: int) -> int:
    """A CPU wants chunks that stay in its cache; an accelerator wants few, wide ones."""
    return 16 if jax.default_backend() == "cpu" else 4 * games
