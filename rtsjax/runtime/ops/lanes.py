"""The true entries of a padded mask [rows, columns], laid side by side in lanes.

Code that is written for `Lanes` runs on `Some` of the entries at a time, at a cost that follows
their number, or on `Every` cell at once. `for_each` chooses.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from .arrays import look_up, take, tree_where
from .backend import accelerated, barrier

Carry = TypeVar("Carry")
SCATTERED = 1024  # A shorter row is selected instead, which fuses with what makes it.


class Bits(NamedTuple):
    """A mask, 32 columns to a word."""

    words: jax.Array  # uint32 [rows, words]
    totals: jax.Array  # int32 [rows, words]: the row's true entries, up to the end of the word


def to_bits(mask: jax.Array) -> Bits:
    bits = jnp.pad(mask, ((0, 0), (0, -mask.shape[1] % 32))).reshape(len(mask), -1, 32)
    words = (bits.astype(jnp.uint32) << jnp.arange(32, dtype=jnp.uint32)).sum(-1, dtype=jnp.uint32)
    return Bits(words, jnp.cumsum(lax.population_count(words), axis=1, dtype=jnp.int32))


def nth_true(mask: Bits, rows: jax.Array, ranks: jax.Array) -> jax.Array:
    """The columns of those rows' true entries number `ranks`; past the end if there are too few."""
    block = (mask.totals[rows] <= ranks[:, None]).sum(axis=1, dtype=jnp.int32)
    word, total = (part.at[rows, block].get(mode="clip") for part in mask)
    bit = jnp.zeros_like(word)
    for width in (16, 8, 4, 2, 1):  # `total - ranks` true bits lie from the wanted one upwards.
        enough = lax.population_count(word >> (bit + width)).astype(jnp.int32) >= total - ranks
        bit = jnp.where(enough, bit + width, bit)
    return block * 32 + bit.astype(jnp.int32)


class Some(NamedTuple):
    """A lane for each of some true entries. A spare lane has any cell, and is not `live`."""

    row: jax.Array  # int32 [lanes]
    column: jax.Array  # int32 [lanes]
    rank: jax.Array  # int32 [lanes]: the true entries before it in its row
    live: jax.Array  # bool [lanes]

    def read(self, table: jax.Array, axis: int = 1) -> jax.Array:
        """Each lane's part of a table that has the mask's rows first, and its columns on `axis`."""
        return take(table.reshape(-1, *table.shape[axis + 1 :]), self._cells(table, axis))

    def write(self, table: jax.Array, values: jax.Array, axis: int = 1) -> jax.Array:
        """Put the live lanes' `values` there."""
        rest = table.shape[axis + 1 :]
        flat = table.reshape(-1, *rest)
        index = barrier(jnp.where(self.live, self._cells(table, axis), len(flat)))
        # In any other form, XLA first copies the values into this one.
        axes = lax.ScatterDimensionNumbers(tuple(range(1, 2 + len(rest))), (), (0,))
        written = lax.scatter(flat, index.reshape(-1, 1), values.reshape(-1, 1, *rest), axes)
        return written.reshape(table.shape)

    def map(self, function: Callable[..., Carry], by_row: Any, *by_lane: Any) -> Carry:
        """`function(its row's part of by_row, ...)` for each lane."""
        alone = len(jax.tree.leaves(by_row)[0]) == 1  # Then the row's own work is done only once.
        rows = jax.tree.map(lambda leaf: leaf[0] if alone else look_up(leaf, self.row), by_row)
        return jax.vmap(function, (None if alone else 0, *[0] * len(by_lane)))(rows, *by_lane)

    def _cells(self, table: jax.Array, axis: int) -> jax.Array:
        between = table.shape[1:axis]
        lines = jnp.arange(math.prod(between), dtype=jnp.int32).reshape(*between, 1)
        return (self.row * math.prod(between) + lines) * table.shape[axis] + self.column


class Every(NamedTuple):
    """Like `Some`, with a lane for each cell."""

    mask: jax.Array

    @property
    def row(self) -> jax.Array:
        return lax.broadcasted_iota(jnp.int32, self.mask.shape, 0).ravel()

    @property
    def column(self) -> jax.Array:
        return lax.broadcasted_iota(jnp.int32, self.mask.shape, 1).ravel()

    @property
    def rank(self) -> jax.Array:
        before = jnp.tri(self.mask.shape[1], k=-1, dtype=bool)
        return (before & self.mask[:, None]).sum(axis=-1, dtype=jnp.int32).ravel()

    @property
    def live(self) -> jax.Array:
        return self.mask.ravel()

    def read(self, table: jax.Array, axis: int = 1) -> jax.Array:
        shape = *table.shape[1:axis], self.mask.size, *table.shape[axis + 1 :]
        return jnp.moveaxis(table, 0, axis - 1).reshape(shape)

    def write(self, table: jax.Array, values: jax.Array, axis: int = 1) -> jax.Array:
        shape = *table.shape[1:axis], *self.mask.shape, *table.shape[axis + 1 :]
        values = jnp.moveaxis(values.reshape(shape), axis - 1, 0)
        others = [other for other in range(1, table.ndim) if other != axis]
        return jnp.where(jnp.expand_dims(self.mask, others), values, table)

    def map(self, function: Callable[..., Carry], by_row: Any, *by_lane: Any) -> Carry:
        by_cell = jax.tree.map(lambda x: x.reshape(*self.mask.shape, *x.shape[1:]), by_lane)
        results = jax.vmap(jax.vmap(function, (None, *[0] * len(by_lane))))(by_row, *by_cell)
        return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), results)


Lanes = Some | Every


def entries(mask: jax.Array, lanes: int) -> tuple[jax.Array, Callable[[jax.Array], Some]]:
    """How many chunks of `lanes` the true entries fill, and a function that gives one by number."""
    rows, columns = mask.shape
    lanes = min(lanes, mask.size)
    bits = to_bits(mask)
    method = "compare_all" if rows <= 256 else "scan_unrolled"
    ends = jnp.cumsum(bits.totals[:, -1])
    starts = ends - bits.totals[:, -1]

    def chunk(index: jax.Array) -> Some:
        numbers = index * lanes + jnp.arange(lanes, dtype=jnp.int32)
        found = jnp.searchsorted(ends, numbers, side="right", method=method).astype(jnp.int32)
        row = jnp.minimum(found, rows - 1)
        rank = numbers - starts[row]
        return Some(row, jnp.minimum(nth_true(bits, row, rank), columns - 1), rank, found < rows)

    return (ends[-1] + lanes - 1) // lanes, chunk


def for_each(
    mask: jax.Array, body: Callable[[Carry, Lanes], Carry], carry: Carry, lanes: int = 16
) -> Carry:
    """Fold `body` over the true entries of a 2-D mask.

    A CPU takes so many `lanes` at a time. An accelerator takes every cell at once, which costs it
    less than waiting for the host to learn how many there are.
    """
    if accelerated():
        return body(carry, Every(mask))
    return for_some(mask, body, carry, lanes)


def for_some(
    mask: jax.Array, body: Callable[[Carry, Lanes], Carry], carry: Carry, lanes: int
) -> Carry:
    """`for_each` by chunks on any device, for work that is too heavy to do for every cell."""
    count, chunk = entries(mask, lanes)
    return lax.fori_loop(0, count, lambda index, carry: body(carry, barrier(chunk(index))), carry)


def map_where(
    mask: jax.Array, function: Callable[[Lanes], Carry], lanes: int, axis: int = 1
) -> Carry:
    """Tables of what `function` gives for the true entries, and zeros elsewhere.

    They have the mask's rows first, and its columns on `axis`. The results have their lanes
    on the axis before that.
    """

    def shape(found: Any) -> tuple[int, ...]:
        return len(mask), *found.shape[: axis - 1], mask.shape[1], *found.shape[axis:]

    def write(lanes: Lanes, table: jax.Array, found: jax.Array) -> jax.Array:
        return lanes.write(table.reshape(shape(found)), found, axis).ravel()

    def blank(found: Any) -> jax.Array:
        return jnp.zeros(math.prod(shape(found)), found.dtype)  # Flat, it is filled faster.

    if not accelerated():
        count, chunk = entries(mask, lanes)

        @jax.jit  # Traced once, for its shapes and for the loop.
        def compute(index: jax.Array) -> tuple[Some, Carry]:
            some = barrier(chunk(index))
            return some, barrier(function(some))

        def fill(index: jax.Array, tables: Carry) -> Carry:
            some, results = compute(index)
            return jax.tree.map(partial(write, some), tables, results)

        results = compute.eval_shape(jnp.int32(0))[1]
        tables = lax.fori_loop(jnp.int32(0), count, fill, jax.tree.map(blank, results))
    else:
        results = function(Every(mask))
        tables = jax.tree.map(lambda found: write(Every(mask), blank(found), found), results)
    return jax.tree.map(lambda table, found: table.reshape(shape(found)), tables, results)


def replace_where(mask: jax.Array, tree: Carry, make: Callable[..., Carry], *inputs: Any) -> Carry:
    """`tree_where(mask, make(*inputs), tree)`, where `make` gives None for a leaf that stays.

    Only the chosen rows are written, and a CPU makes no others.
    """

    def merge(write: Callable[[jax.Array, jax.Array], jax.Array], new: Any, old: Any) -> Any:
        def one(new: Any, old: Any) -> Any:
            return old if new is None else write(new.astype(old.dtype), jnp.asarray(old))

        return jax.tree.map(one, new, old, is_leaf=lambda leaf: leaf is None)

    def select(new: jax.Array, old: jax.Array) -> jax.Array:
        if old.size < SCATTERED * len(mask):
            return tree_where(mask, new, old)
        return old.at[jnp.where(mask, jnp.arange(len(mask)), len(mask))].set(new)

    if accelerated():
        return merge(select, make(*inputs), tree)

    def replace(now: tuple[jax.Array, Carry]) -> tuple[jax.Array, Carry]:
        left, tree = now
        row = left.argmax()
        made = make(*jax.tree.map(lambda leaf: lax.dynamic_slice_in_dim(leaf, row, 1), inputs))
        write = partial(lax.dynamic_update_slice_in_dim, start_index=row, axis=0)
        return left.at[row].set(False), merge(lambda new, old: write(old, new), made, tree)

    return lax.while_loop(lambda now: now[0].any(), replace, (jnp.asarray(mask), tree))[1]


def map_first(function: Callable[..., Carry], count: jax.Array, like: Carry, *inputs: Any) -> Carry:
    """`vmap(function)(*inputs)`, of which only the first `count` results are read.

    A CPU works out only those, one by one. Each is `like` the shapes given.
    """
    if accelerated():
        return jax.vmap(function)(*inputs)

    def next_one(index: jax.Array, results: Carry) -> Carry:
        own = function(*(each[index] for each in inputs))
        return jax.tree.map(lambda whole, part: whole.at[index].set(part), results, own)

    blank = jax.tree.map(lambda x: jnp.zeros((len(inputs[0]), *x.shape), x.dtype), like)
    return lax.fori_loop(0, count, next_one, blank)
