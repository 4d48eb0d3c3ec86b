"""A scan in which groups of games take turns, so that one computes while the others wait.

A step that calls the host is traced twice. Its first half ends where the request is sent, and its
second begins where the answer is read. The compiler drops whatever a half does not need.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from rtsjax.base import Tree
from rtsjax.base.errors import UserError

from .ops import put_block, take_block


@dataclass
class Half:
    """The half of a step that is being traced, for one of the equal blocks of a device's games."""

    sends: bool
    group: jax.Array
    groups: int
    calls: int = 0  # Of the host, so far.


class _Loop(NamedTuple):
    carry: Tree  # [B, ...]
    acted: Tree  # [B, ...]: in the step whose answer each game waits for
    outputs: Tree  # [T, B, ...]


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
    length, count = jax.tree.leaves(inputs)[0].shape[:2]
    size = count // groups
    act = jax.jit(act)  # Traced once, for its shapes and for the loop.

    def inputs_of(group: Any, time: Any) -> Tree:
        return take_block(jax.tree.map(lambda leaf: leaf[time], inputs), group * size, size)

    def send(group: jax.Array, time: jax.Array, own: Tree) -> Tree:
        step_inputs = inputs_of(group, time)
        acted = act(own, step_inputs)
        _trace(Half(True, group, groups), advance, own, step_inputs, acted)
        return acted

    @jax.jit
    def receive(group: jax.Array, time: jax.Array, own: Tree, acted: Tree) -> tuple[Tree, Tree]:
        return _trace(Half(False, group, groups), advance, own, inputs_of(group, time), acted)

    def turn(number: jax.Array, loop: _Loop) -> _Loop:
        time, group = jnp.divmod(number, groups)
        first = group * size
        own, acted = take_block((loop.carry, loop.acted), first, size)
        own, output = lax.cond(
            time > 0,
            lambda: receive(group, time - 1, own, acted),
            lambda: (own, _zeros(output_shapes, size)),  # The next round writes over them.
        )
        acted = lax.cond(time < length, lambda: send(group, time, own), lambda: acted)
        return _Loop(
            carry=put_block(loop.carry, own, first),
            acted=put_block(loop.acted, acted, first),
            outputs=put_block(loop.outputs, output, jnp.maximum(time - 1, 0), first),
        )

    own = take_block(carry, 0, size)
    acted_shapes = jax.eval_shape(act, own, inputs_of(0, 0))
    _, output_shapes = jax.eval_shape(receive, 0, 0, own, acted_shapes)
    loop = _Loop(carry, _zeros(acted_shapes, count), _zeros(output_shapes, length, count))
    loop = lax.fori_loop(0, (length + 1) * groups, turn, loop)
    return loop.carry, loop.outputs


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


def _zeros(shapes: Tree, *leading: int) -> Tree:
    """With `leading` in place of each shape's first axis."""
    return jax.tree.map(lambda leaf: jnp.zeros((*leading, *leaf.shape[1:]), leaf.dtype), shapes)
