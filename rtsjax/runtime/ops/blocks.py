"""A batch in blocks that each stay in a CPU's cache. An accelerator takes it whole."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from .backend import Arrays, accelerated


def count_blocks(count: int, size: int | None) -> int:
    """Into how many blocks of `size` a batch of `count` is cut."""
    return count // size if size and not accelerated() and count % size == 0 else 1


def take_block(tree: Any, first: Any, size: int) -> Any:
    return jax.tree.map(lambda leaf: lax.dynamic_slice_in_dim(leaf, first, size), tree)


def put_block(tree: Any, parts: Any, *where: Any) -> Any:
    """Write `parts` in place, at those positions along the leading axes."""

    def write(leaf: jax.Array, part: jax.Array) -> jax.Array:
        start = (*where, *[0] * (leaf.ndim - len(where)))
        return lax.dynamic_update_slice(leaf, lax.broadcast_to_rank(part, leaf.ndim), start)

    return jax.tree.map(write, tree, parts)


def scan_blocks(step: Callable, carry: Arrays, inputs: Any, size: int | None) -> tuple[Arrays, Any]:
    """`lax.scan` of a carry [B, ...] over inputs [T, B, ...], one block after another."""
    length, count = jax.tree.leaves(inputs)[0].shape[:2]
    if not size or count_blocks(count, size) == 1:
        return lax.scan(step, carry, inputs)
    step = jax.jit(step)  # Traced once, for its shapes and for the loops.
    block = partial(take_block, size=size)

    def play(index: jax.Array, whole: tuple[Arrays, Any]) -> tuple[Arrays, Any]:
        def turn(time: jax.Array, now: tuple[Arrays, Any]) -> tuple[Arrays, Any]:
            own, output = step(now[0], block(jax.tree.map(lambda x: x[time], inputs), first))
            return own, put_block(now[1], output, time, first)

        first = index * size
        own, outputs = lax.fori_loop(0, length, turn, (block(whole[0], first), whole[1]))
        return put_block(whole[0], own, first), outputs

    shapes = step.eval_shape(block(carry, 0), block(jax.tree.map(lambda x: x[0], inputs), 0))[1]
    outputs = jax.tree.map(lambda x: jnp.zeros((length, count, *x.shape[1:]), x.dtype), shapes)
    return lax.fori_loop(0, count // size, play, (carry, outputs))
