"""Work on the few entries of a padded batch that exist, at a cost that follows their number."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

Carry = TypeVar("Carry")


class Packed(NamedTuple):
    """A mask [rows, columns], 32 columns to a word."""

    words: jax.Array  # uint32 [rows, words]
    totals: jax.Array  # int32 [rows, words]: the row's true entries, up to the end of the word


class Entries(NamedTuple):
    """Some true entries of a mask, each int32 [chunk]."""

    row: jax.Array
    column: jax.Array
    rank: jax.Array  # The true entries before it in its row.


def pack(mask: jax.Array) -> Packed:
    bits = jnp.pad(mask, ((0, 0), (0, -mask.shape[1] % 32))).reshape(len(mask), -1, 32)
    words = (bits.astype(jnp.uint32) << jnp.arange(32, dtype=jnp.uint32)).sum(-1, dtype=jnp.uint32)
    return Packed(words, jnp.cumsum(lax.population_count(words), axis=1, dtype=jnp.int32))


def nth_true(mask: Packed, rows: jax.Array, ranks: jax.Array) -> jax.Array:
    """The columns of those rows' true entries number `ranks`; past the end if there are too few."""
    block = (mask.totals[rows] <= ranks[:, None]).sum(axis=1, dtype=jnp.int32)
    word, total = (part.at[rows, block].get(mode="clip") for part in mask)
    bit = jnp.zeros_like(word)
    for width in (16, 8, 4, 2, 1):  # `total - ranks` true bits lie from the wanted one upwards.
        enough = lax.population_count(word >> (bit + width)).astype(jnp.int32) >= total - ranks
        bit = jnp.where(enough, bit + width, bit)
    return block * 32 + bit.astype(jnp.int32)


def for_each(
    mask: jax.Array, body: Callable[[Carry, Entries], Carry], carry: Carry, chunk: int | None = None
) -> Carry:
    """Fold `body` over the true entries of a 2-D mask, `chunk` at a time.

    The last chunk is filled up with rows past the end, which JAX's scatters drop.
    """
    # A CPU wants chunks that stay in its cache; an accelerator wants few, wide ones.
    size = chunk or (16 if jax.default_backend() == "cpu" else 4 * len(mask))
    packed, method = pack(mask), "compare_all" if len(mask) <= 256 else "scan_unrolled"
    ends = jnp.cumsum(packed.totals[:, -1])
    starts = ends - packed.totals[:, -1]

    def visit(index: jax.Array, carry: Carry) -> Carry:
        numbers = index * size + jnp.arange(size, dtype=jnp.int32)
        rows = jnp.searchsorted(ends, numbers, side="right", method=method).astype(jnp.int32)
        ranks = numbers - starts[rows]
        return body(carry, Entries(rows, nth_true(packed, rows, ranks), ranks))

    return lax.fori_loop(jnp.int32(0), (ends[-1] + size - 1) // size, visit, carry)
