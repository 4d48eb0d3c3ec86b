"""The parts of a dense layer.

A CPU vectorises no loop as short as a narrow layer's rows, so it gets them joined into long lines.
An accelerator gets the plain forms, which it recognises and applies as it writes a product.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

from .arrays import reduce_rows
from .backend import accelerated, barrier

LINE = 256  # Values that are enough for a vector loop.


@jax.custom_vjp
def project(rows: jax.Array, matrix: jax.Array) -> jax.Array:
    """`rows @ matrix`. For the matrix's gradient, a CPU transposes the narrower factor."""
    return rows @ matrix


def _project_backward(inputs: tuple, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    rows, matrix = inputs
    gradient = barrier(gradient)
    if matrix.shape[1] > matrix.shape[0] or accelerated():
        return gradient @ matrix.T, barrier(rows.T) @ gradient
    return gradient @ matrix.T, barrier(barrier(gradient.T) @ rows).T


project.defvjp(lambda rows, matrix: (rows @ matrix, (rows, matrix)), _project_backward)


def add_bias(
    rows: jax.Array, bias: jax.Array, then: Callable[[jax.Array], jax.Array] = lambda x: x
) -> jax.Array:
    """`then(rows + bias)`, for an elementwise function."""
    if accelerated():
        return then(rows + bias)
    joined = math.gcd(len(rows), 2 ** math.ceil(math.log2(max(LINE / len(bias), 1))))
    lines = _fence(rows.reshape(len(rows) // joined, -1))
    return _fence(then(lines + barrier(jnp.tile(bias, joined)))).reshape(rows.shape)


def elementwise(function: Callable[..., jax.Array], *arrays: jax.Array) -> jax.Array:
    """`function(*arrays)`, all of one shape."""
    if accelerated():
        return function(*arrays)
    lines = (_fence(array.ravel()) for array in arrays)
    return _fence(function(*lines)).reshape(arrays[0].shape)


def add_to_each(
    tables: jax.Array, others: jax.Array, shared: jax.Array, then: Callable[[jax.Array], jax.Array]
) -> jax.Array:
    """`then(tables + others + shared)`. The first two are [..., count, rows, width], and `shared`
    lacks the axis of `count`."""
    if accelerated():
        return then(tables + others + shared[..., None, :, :])
    lines, more, line = barrier([x.reshape(*x.shape[:-2], -1) for x in (tables, others, shared)])
    return _fence(then(_add_line(lines + more, line))).reshape(tables.shape)


def weigh(rows: jax.Array, weights: jax.Array) -> jax.Array:
    """`rows @ weights`, for one vector. On an accelerator it fuses with what makes the rows."""
    if accelerated():
        return (rows * weights).sum(axis=-1)
    return project(rows.reshape(-1, len(weights)), weights[:, None]).reshape(rows.shape[:-1])


@jax.custom_vjp
def blend(shares: jax.Array, rows: jax.Array) -> jax.Array:
    """`shares @ rows` for a few rows, fused with its neighbours. `shares` gets no gradient."""
    columns = jnp.moveaxis(shares, -1, 0)[..., None]
    rows = jnp.moveaxis(barrier(rows), -2, 0)[..., None, :]
    return reduce_rows(jnp.add, jnp.multiply, columns, rows)


blend.defvjp(
    lambda shares, rows: (blend(shares, rows), shares),
    lambda shares, gradient: (None, blend(shares.mT, gradient)),
)


@jax.custom_vjp
def unit_rms(rows: jax.Array) -> jax.Array:
    """Scale each row to a root mean square of 1."""
    return _unit_rms_forward(rows)[0]


def _unit_rms_forward(rows: jax.Array) -> tuple[jax.Array, tuple]:
    exact = rows.astype(jnp.float32)
    gain = jax.lax.rsqrt(barrier(exact * exact).mean(axis=-1, keepdims=True) + 1e-6)
    unit = barrier((exact * gain).astype(rows.dtype))
    return unit, (unit, gain)


def _unit_rms_backward(kept: tuple, gradient: jax.Array) -> tuple[jax.Array]:
    unit, gain = kept
    along = barrier(unit.astype(jnp.float32) * gradient).mean(axis=-1, keepdims=True)
    return ((gain * (gradient - along * unit)).astype(unit.dtype),)


unit_rms.defvjp(_unit_rms_forward, _unit_rms_backward)


def _fence(array: jax.Array) -> jax.Array:
    """A loop that reshapes its inputs or their gradients is not vectorised."""
    return _gradient_barrier(barrier(array))


@jax.custom_vjp
def _gradient_barrier(array: jax.Array) -> jax.Array:
    return array


_gradient_barrier.defvjp(lambda array: (array, None), lambda _, gradient: (barrier(gradient),))


@jax.custom_vjp
def _add_line(lines: jax.Array, line: jax.Array) -> jax.Array:
    return lines + line[..., None, :]


def _add_line_backward(_: None, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    gradient = barrier(gradient)  # The sum is several times faster as a product.
    return gradient, jnp.ones(gradient.shape[-2], gradient.dtype) @ gradient


_add_line.defvjp(lambda lines, line: (_add_line(lines, line), None), _add_line_backward)
