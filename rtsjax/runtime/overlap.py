"""A scan in which groups of games take turns, so that one computes while the others wait.

A step that calls the host is traced twice. Its first half ends where the request is sent, and its
second begins where the answer is read. The compiler drops whatever a half does not need.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from rtsjax.base import Tree
from rtsjax.base.errors import UserError


@dataclass
class Half:
    """The half of a step that is being traced, for the games `group::groups` of a device."""

    sends: bool
    group: jax.Array
    groups: int
    calls: int = 0  # Of the host, so far.


_half: ContextVar[Half | None] = ContextVar("half", default=None)


def claim_half() -> Half | None:
    """For the one call of the host in a step. None if the step is to be made whole."""
    if half := _half.get():
        half.calls += 1
    return half


def scan_groups(
    act: Callable[[Tree, Tree], Tree],
    advance: Callable[[Tree, Tree, Tree], tuple[Tree, Tree]],
    carry: Tree,
    inputs: Tree,
    groups: int,
) -> tuple[Tree, Tree]:
    """`lax.scan` of `advance(carry, x, act(carry, x))`, for a carry [B, ...] and inputs [T, B].

    In its turn, a group reads the answer to its last step, acts, and sends its next.
    """
    length = len(jax.tree.leaves(inputs)[0])
    carry = _split(carry, groups, axis=0)
    inputs = _split(inputs, groups, axis=1)
    act = jax.jit(act)  # Traced once, for its shapes and for the loop.

    def send(group: jax.Array, own: Tree, step_inputs: Tree) -> Tree:
        acted = act(own, step_inputs)
        _trace(Half(True, group, groups), advance, own, step_inputs, acted)
        return acted

    @jax.jit
    def receive(group: jax.Array, own: Tree, step_inputs: Tree, acted: Tree) -> tuple[Tree, Tree]:
        return _trace(Half(False, group, groups), advance, own, step_inputs, acted)

    def turn(time: jax.Array, group: jax.Array, own: Tree, acted: Tree) -> tuple[Tree, Tree]:
        own, output = lax.cond(
            time > 0,
            lambda: receive(group, own, _at(inputs, time - 1, group), acted),
            lambda: (own, _zeros(output_shapes)),
        )
        acted = lax.cond(
            time < length, lambda: send(group, own, _at(inputs, time, group)), lambda: acted
        )
        return (own, acted), output

    def every_group(waiting: Tree, time: jax.Array) -> tuple[Tree, Tree]:
        return lax.map(lambda each: turn(time, *each), (jnp.arange(groups), *waiting))

    first = _at(carry, 0), _at(inputs, 0, 0)
    acted_shapes = jax.eval_shape(act, *first)
    _, output_shapes = jax.eval_shape(receive, jnp.arange(groups)[0], *first, acted_shapes)
    waiting = carry, _zeros(acted_shapes, groups)
    (carry, _), outputs = lax.scan(every_group, waiting, jnp.arange(length + 1))
    return _join(carry, axis=0), _join(_at(outputs, slice(1, None)), axis=1)


def _trace(half: Half, step: Callable[..., Tree], *arguments: Tree) -> Tree:
    token = _half.set(half)
    try:
        result = step(*arguments)
    finally:
        _half.reset(token)
    if half.calls != 1:  # As when a `jit` inside the step has kept its trace of the other half.
        raise UserError(
            "Groups of games overlap only if the env's step calls `exchange` once, and not under "
            "a `jit` of its own. Set env.engines.groups=1."
        )
    return result


def _split(tree: Tree, groups: int, axis: int) -> Tree:
    """[..., B, ...] as [..., groups, B / groups, ...]. Neighbours get into different groups."""

    def split(leaf: jax.Array) -> jax.Array:
        shape = *leaf.shape[:axis], leaf.shape[axis] // groups, groups, *leaf.shape[axis + 1 :]
        return jnp.swapaxes(leaf.reshape(shape), axis, axis + 1)

    return jax.tree.map(split, tree)


def _join(tree: Tree, axis: int) -> Tree:
    return jax.tree.map(
        lambda leaf: lax.collapse(jnp.swapaxes(leaf, axis, axis + 1), axis, axis + 2), tree
    )


def _at(tree: Tree, *index: Any) -> Tree:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def _zeros(shapes: Tree, *leading: int) -> Tree:
    return jax.tree.map(lambda leaf: jnp.zeros((*leading, *leaf.shape), leaf.dtype), shapes)
