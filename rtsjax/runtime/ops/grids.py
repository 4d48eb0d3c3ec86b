"""Convolutions, floods and sums over the cells of a grid."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap

from .backend import accelerated, barrier

IMAGES, ROWS, COLUMNS = 1, 2, 3  # Axes of planes, whose first is that of the channels.
CACHED_VALUES = 2**15
SHORT_ROW = 48


def convolve(planes: jax.Array, kernel: jax.Array) -> jax.Array:
    """A convolution with zeros past the edges. `kernel` is [3, 3, inputs, outputs]."""
    if accelerated():
        layouts = "CNHW", "HWIO", "CNHW"
        return lax.conv_general_dilated(planes, kernel, (1, 1), "SAME", dimension_numbers=layouts)
    return _convolve_by_products(barrier(planes), kernel)


def mix(planes: jax.Array, matrix: jax.Array) -> jax.Array:
    """A 1 x 1 convolution. `matrix` is [inputs, outputs]."""
    # A CPU has its fastest product only for operands that it need not transpose.
    mixed = barrier(matrix.T) @ planes.reshape(len(planes), -1)
    return barrier(mixed.reshape(-1, *planes.shape[1:]))


@jax.custom_vjp
def _convolve_by_products(planes: jax.Array, kernel: jax.Array) -> jax.Array:
    """One matrix product, and two for the gradient. With few channels, a CPU's own is slower."""
    size = _group_size(planes)

    def add_group(number: jax.Array, outputs: jax.Array) -> jax.Array:
        by_column = _shifted(_group(planes, number, size), COLUMNS, (1, 1))
        return _put_group(outputs, number, _convolve_shifted(by_column, kernel))

    blank = jnp.zeros((kernel.shape[-1], *planes.shape[1:]), planes.dtype)
    return lax.fori_loop(0, planes.shape[IMAGES] // size, add_group, blank)


def _convolve_backward(inputs: tuple, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    planes, kernel = inputs
    size = _group_size(planes)
    mirrored = kernel[::-1, ::-1].mT

    def add_group(number: jax.Array, sums: tuple) -> tuple[jax.Array, jax.Array]:
        of_planes, products = sums
        by_row = _shifted(_group(planes, number, size), ROWS, (2, 0))
        by_column = _shifted(_group(gradient, number, size), COLUMNS, (1, 1))
        products += by_row.reshape(len(by_row), -1) @ by_column.reshape(len(by_column), -1).T
        return _put_group(of_planes, number, _convolve_shifted(by_column, mirrored)), products

    blank = jnp.zeros_like(planes), jnp.zeros((3 * len(planes), 3 * len(gradient)), jnp.float32)
    of_planes, products = lax.fori_loop(0, planes.shape[IMAGES] // size, add_group, blank)
    of_kernel = products.reshape(3, len(planes), 3, len(gradient)).swapaxes(1, 2)[:, ::-1]
    return of_planes, of_kernel.astype(kernel.dtype)


_convolve_by_products.defvjp(
    lambda *inputs: (_convolve_by_products(*inputs), inputs), _convolve_backward
)


def _group_size(planes: jax.Array) -> int:
    """How many images are convolved at a time, so that their shifts stay in the cache."""
    images = planes.shape[IMAGES]
    most = max(CACHED_VALUES * images // planes.size, 1)
    return max(size for size in range(1, most + 1) if images % size == 0)


def _group(planes: jax.Array, number: jax.Array, size: int) -> jax.Array:
    return lax.dynamic_slice_in_dim(planes, number * size, size, IMAGES)


def _put_group(planes: jax.Array, number: jax.Array, group: jax.Array) -> jax.Array:
    return lax.dynamic_update_slice_in_dim(planes, group, number * group.shape[IMAGES], IMAGES)


def _shifted(planes: jax.Array, axis: int, margins: tuple[int, int]) -> jax.Array:
    """Pad the rows and columns by `margins`, and stack three shifts along `axis` as channels."""
    sides = (side + 2 * margin for side, margin in zip(planes.shape[ROWS:], margins, strict=True))
    zeros = barrier(jnp.zeros((*planes.shape[:ROWS], *sides), planes.dtype))
    padded = barrier(lax.dynamic_update_slice(zeros, planes, (0, 0, *margins)))  # `pad` is slower.
    length = padded.shape[axis] - 2
    shifts = [lax.slice_in_dim(padded, k, k + length, axis=axis) for k in range(3)]
    return barrier(jnp.concatenate(shifts))


def _convolve_shifted(by_column: jax.Array, kernel: jax.Array) -> jax.Array:
    """Apply each row of the kernel to every row of the images, and add the three up."""
    matrix = kernel.transpose(1, 2, 0, 3).reshape(len(by_column), -1)
    above, level, below = jnp.split(mix(by_column, matrix), 3)
    return above[:, :, :-2] + level[:, :, 1:-1] + below[:, :, 2:]


def frame(values: jax.Array) -> jax.Array:
    """`jnp.pad(values, 1)` of a matrix, which a CPU vectorises only if the rows are short."""
    if accelerated():
        return jnp.pad(values, 1)
    if values.shape[1] <= SHORT_ROW:
        return barrier(jnp.pad(barrier(values), 1))
    for axis in (1, 0):
        zeros = jnp.zeros_like(lax.slice_in_dim(values, 0, 1, axis=axis))
        values = barrier(jnp.concatenate(barrier([zeros, values, zeros]), axis))
    return values


def settle(
    change: Callable[[jax.Array], jax.Array], start: jax.Array, most: int
) -> tuple[jax.Array, jax.Array]:
    """Apply `change` until it changes nothing, at `most` so many times. Also returns if it did.

    An accelerator would wait for the host at each check, so it does not stop early.
    """

    def attempt(carry: tuple) -> tuple:
        count, values, _ = carry
        changed = change(values)
        return count + 1, changed, (changed == values).all()

    first = jnp.int32(0), start, jnp.bool_(False)
    if accelerated():
        return lax.fori_loop(0, most, lambda _, carry: attempt(carry), first)[1:]
    return lax.while_loop(lambda carry: (carry[0] < most) & ~carry[2], attempt, first)[1:]


def overlay(layer: Callable[[jax.Array], jax.Array], wanted: jax.Array) -> jax.Array:
    """The maximum of 0 and of `layer(index)` for each index that is `wanted`."""
    if accelerated():
        layers = jax.vmap(lambda index: wanted[index] * layer(index))(jnp.arange(len(wanted)))
        return layers.max(axis=0, initial=0)

    def add(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        left, highest = carry
        index = left.argmax()
        return left.at[index].set(False), jnp.maximum(highest, layer(index))

    blank = jnp.zeros_like(jax.eval_shape(layer, wanted.argmax()))
    return lax.while_loop(lambda carry: carry[0].any(), add, (wanted, blank))[1]


def sum_by(index: jax.Array, rows: jax.Array, count: int) -> jax.Array:
    """[count, width]: the sum of the `rows` with each `index`. One of `count` drops its row."""

    def add(index: jax.Array, rows: jax.Array, count: int) -> jax.Array:
        sums = jnp.zeros((count, rows.shape[-1]), rows.dtype)
        return sums.at[index].add(rows, mode="drop", wrap_negative_indices=False)

    one_table = custom_vmap(partial(add, count=count))

    @one_table.def_vmap
    def many_tables(size: int, _: list[bool], index: jax.Array, rows: jax.Array) -> tuple:
        """As one long table. `vmap` would pair each index with its table's number."""
        first = count * jnp.arange(size, dtype=jnp.int32)[:, None]
        index = barrier(jnp.where(index < count, first + index, size * count))
        rows = jnp.broadcast_to(rows, (*index.shape, rows.shape[-1]))
        sums = add(index.ravel(), rows.reshape(index.size, -1), size * count)
        return sums.reshape(size, count, -1), True

    return one_table(index, rows)
