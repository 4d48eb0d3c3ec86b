"""Array operations in the forms that XLA compiles well on a CPU, and no worse elsewhere.

XLA fuses whatever feeds a gather or a concatenation into one scalar loop.
Each function here is several times faster than its plain spelling.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

Arrays = TypeVar("Arrays")


def accelerated() -> bool:
    """Whether programs are being traced for a GPU or TPU."""
    return jax.default_backend() != "cpu"


def _apart(function: Callable[..., Arrays], *arguments: Any) -> Arrays:
    """Call `function` without fusing it with what makes its arguments or uses its result."""
    if jax.__version_info__ >= (0, 12) or jax.default_backend() != "cpu":
        return lax.optimization_barrier(function(*lax.optimization_barrier(arguments)))

    def body(*arguments: Any) -> Arrays:
        with set_xla_metadata(inlineable="true"):
            return function(*arguments)

    with set_xla_metadata(inlineable="false"):  # Older CPU compilers fuse through a barrier.
        return jax.jit(body)(*arguments)


def barrier(arrays: Arrays) -> Arrays:
    """Compute these once and keep them, instead of fusing their recipe into each consumer."""
    return _apart(lambda kept: kept, arrays)


def blocks(count: int, size: int | None) -> int:
    """Into how many blocks of `size` a batch is cut, so that each stays in a CPU's cache."""
    return count // size if size and jax.default_backend() == "cpu" and count % size == 0 else 1


def scan_blocks(step: Callable, carry: Arrays, inputs: Any, size: int | None) -> tuple[Arrays, Any]:
    """`lax.scan` of a carry [B, ...] over inputs [T, B, ...], one of its `blocks` after another."""
    length, count = jax.tree.leaves(inputs)[0].shape[:2]
    if not size or blocks(count, size) == 1:
        return lax.scan(step, carry, inputs)
    step = jax.jit(step)  # Traced once, for its shapes and for the loops.

    def block(tree: Any, first: Any) -> Any:
        return jax.tree.map(lambda leaf: lax.dynamic_slice_in_dim(leaf, first, size), tree)

    def put(tree: Any, parts: Any, *where: Any) -> Any:
        def write(leaf: jax.Array, part: jax.Array) -> jax.Array:
            start = (*where, *[0] * (leaf.ndim - len(where)))
            return lax.dynamic_update_slice(leaf, lax.broadcast_to_rank(part, leaf.ndim), start)

        return jax.tree.map(write, tree, parts)

    def play(index: jax.Array, whole: tuple[Arrays, Any]) -> tuple[Arrays, Any]:
        def turn(time: jax.Array, now: tuple[Arrays, Any]) -> tuple[Arrays, Any]:
            own, output = step(now[0], block(jax.tree.map(lambda x: x[time], inputs), first))
            return own, put(now[1], output, time, first)

        first = index * size
        own, outputs = lax.fori_loop(0, length, turn, (block(whole[0], first), whole[1]))
        return put(whole[0], own, first), outputs

    shapes = step.eval_shape(block(carry, 0), block(jax.tree.map(lambda x: x[0], inputs), 0))[1]
    outputs = jax.tree.map(lambda x: jnp.zeros((length, count, *x.shape[1:]), x.dtype), shapes)
    return lax.fori_loop(0, count // size, play, (carry, outputs))


def choose(where: jax.Array, one: Arrays, other: Arrays) -> Arrays:
    """`jnp.where` on two trees whose leaves lead with the axes of `where`."""

    def select(a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.where(where.reshape(where.shape + (1,) * (a.ndim - where.ndim)), a, b)

    return jax.tree.map(select, one, other)


def pick(table: jax.Array, index: jax.Array) -> jax.Array:
    """`table.ravel()[index]`, for indices that are known to be in range."""

    def look_up(table: jax.Array, index: jax.Array) -> jax.Array:
        return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    return _apart(look_up, table.ravel(), index)


def interleave(columns: Sequence[jax.Array]) -> jax.Array:
    """`jnp.stack(columns, axis=-1)`, as float32."""
    columns = [column.astype(jnp.float32) for column in columns]
    if columns[0].size <= 8:  # Tiny columns are cheaper to recompute than to compile one by one.
        return jnp.stack(columns, axis=-1)
    return jnp.moveaxis(barrier(jnp.stack(barrier(columns))), 0, -1)


def running(rows: Sequence[jax.Array], direction: int = 1) -> jax.Array:
    """`jnp.cumsum` over a few rows, or with -1, from the last row back."""
    return jnp.stack(barrier([*itertools.accumulate(rows[::direction])])[::direction])


def fold(operation: Callable[[jax.Array, jax.Array], jax.Array], rows: jax.Array) -> jax.Array:
    """Reduce over a short first axis, unrolled, so that it fuses with what makes the rows."""
    return functools.reduce(operation, [rows[index] for index in range(len(rows))])
