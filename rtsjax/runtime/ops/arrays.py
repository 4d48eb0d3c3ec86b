"""Look-ups, scans and reductions.

A CPU fuses whatever feeds a gather or a concatenation into one scalar loop, and stores what feeds
a reduction. An accelerator pays for each kernel. Each form here avoids those costs.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from .backend import Arrays, accelerated, barrier, in_rows, unfused


def tree_where(where: jax.Array, one: Arrays, other: Arrays) -> Arrays:
    """`jnp.where` on two trees whose leaves lead with the axes of `where`."""

    def select(a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.where(where.reshape(where.shape + (1,) * (a.ndim - where.ndim)), a, b)

    return jax.tree.map(select, one, other)


def look_up(table: jax.Array, index: jax.Array) -> jax.Array:
    """`table[index]`, for indices that are known to be in range."""
    return jnp.asarray(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def take_flat(table: jax.Array, index: jax.Array) -> jax.Array:
    """`table.ravel()[index]`, in a loop of its own."""
    return take(table.ravel(), index)


def take(table: jax.Array, index: jax.Array) -> jax.Array:
    """`look_up`, in a loop of its own."""
    return unfused(look_up, table, index)


def put(table: jax.Array, index: jax.Array, values: jax.Array) -> jax.Array:
    """Set the cells of the flattened table at `index`, as far as that lies within it."""
    flat = table.ravel().at[index].set(values.astype(table.dtype), wrap_negative_indices=False)
    return flat.reshape(table.shape)


def stack_features(columns: Sequence[jax.Array]) -> jax.Array:
    """`jnp.stack(columns, axis=-1)`, as float32."""
    columns = [column.astype(jnp.float32) for column in columns]
    tiny = columns[0].size <= 8  # Those are cheaper to recompute than to compile one by one.
    if accelerated() or tiny:
        return jnp.stack(columns, axis=-1)
    return jnp.moveaxis(barrier(jnp.stack(barrier(columns))), 0, -1)


def cumsum(rows: jax.Array, direction: int = 1) -> jax.Array:
    """`jnp.cumsum` over a few rows, or with -1, from the last row back."""
    if accelerated():  # One kernel, which reads the rows from its cache.
        reached = jnp.tri(len(rows), dtype=bool)[::direction, ::direction]
        return (jnp.expand_dims(reached, range(2, rows.ndim + 1)) * rows).sum(1, dtype=rows.dtype)
    return jnp.stack(barrier([*itertools.accumulate(jnp.unstack(rows)[::direction])])[::direction])


def reduce_rows(operation: Any, make: Callable[..., jax.Array], *tables: jax.Array) -> jax.Array:
    """Reduce the elementwise `make(*tables)` over a short first axis, with a ufunc.

    No value may be NaN: a CPU's minimum would spend two more instructions on those.
    """
    if accelerated():
        return operation.reduce(make(*tables), axis=0)
    step = (lambda a, b: lax.select(a < b, a, b)) if operation is jnp.minimum else operation
    first, *rest = zip(*map(jnp.unstack, tables), strict=True)
    add = jax.jit(lambda total, rows: step(total, make(*rows)), inline=True)  # Traced once.
    return functools.reduce(add, rest, make(*first))


def reduce_many_rows(
    operation: Any, make: Callable[..., jax.Array], *tables: jax.Array
) -> jax.Array:
    """`reduce_rows` for a longer axis. A CPU takes it in groups, for less code to compile."""
    if accelerated():
        return reduce_rows(operation, make, *tables)
    count = len(tables[0])
    groups = max(size for size in range(1, math.isqrt(count) + 1) if count % size == 0)
    grouped = barrier([table.reshape(-1, groups, *table.shape[1:]) for table in tables])
    parts = barrier(reduce_rows(operation, make, *grouped))
    return barrier(reduce_rows(operation, lambda part: part, parts))


def first_true(test: Callable[..., jax.Array], *tables: Sequence[jax.Array]) -> jax.Array:
    """The number of the first row of the tables for which `test(number, *rows)` holds.

    If there is none, it is the number of rows.
    """
    count = len(tables[0])
    if accelerated():
        stacks = [jnp.stack(table) for table in tables]
        numbers = lax.broadcasted_iota(jnp.int32, stacks[0].shape, 0)
        return jnp.where(test(numbers, *stacks), numbers, count).min(axis=0)
    first = jnp.int32(count)
    for number in reversed(range(count)):
        first = jnp.where(test(number, *(table[number] for table in tables)), number, first)
    return first


def short_scan(step: Callable[..., jax.Array], first: jax.Array, inputs: jax.Array) -> jax.Array:
    """`first`, and what each `step` makes of it, stacked. Unrolled, it launches fewer kernels."""
    once = jax.jit(lambda now, given: barrier(step(now, given)))
    return jnp.stack([*itertools.accumulate(jnp.unstack(inputs), once, initial=first)])


def smallest(keys: jax.Array, count: int) -> jax.Array:
    """[count, rows]: the smallest of each row's distinct, positive int32 `keys`, in order."""
    if accelerated():
        return in_rows(lax.sort(keys, is_stable=False)[:, :count].T)
    columns = barrier(barrier(keys).T)

    def next_key(previous: jax.Array, _: jax.Array) -> jax.Array:
        # Without a sign, the gap to a key that is already taken is huge.
        gap = reduce_rows(jnp.minimum, lambda key: (key - previous - 1).astype(jnp.uint32), columns)
        return previous + 1 + gap.astype(jnp.int32)

    return short_scan(next_key, barrier(jnp.zeros(len(keys), jnp.int32)), jnp.arange(count))[1:]
