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
from jax.experimental.layout import Layout, with_layout_constraint
from jax.experimental.xla_metadata import set_xla_metadata

Arrays = TypeVar("Arrays")
# Left alone, a GPU adds in the order that its threads arrive, and picks kernels by timing them.
REPEATABLE = {"xla_gpu_exclude_nondeterministic_ops": True, "xla_gpu_autotune_level": 0}


def accelerated() -> bool:
    """Whether programs are being traced for a GPU or TPU."""
    device: Any = jax.config.jax_default_device or jax.default_backend()  # type: ignore[attr-defined]
    return getattr(device, "platform", device) != "cpu"


def loops_are_free() -> bool:
    """Whether a loop's length may depend on the data. An accelerator would wait for the host."""
    return not accelerated()


def compiler_options(deterministic: bool = False) -> dict[str, Any]:
    """For the programs of a run. An option that XLA does not know is an error."""
    if accelerated():
        # cuBLAS adds a layer's bias, activation and residual as it writes the product.
        return {"xla_gpu_enable_triton_gemm": False} | (REPEATABLE if deterministic else {})
    # A CPU device is one core: it gains nothing from split kernels, and much from its cache.
    options = {
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
        "xla_cpu_prefer_vector_width": 512,  # Where the processor has it.
    }
    if jax.__version_info__ < (0, 13):
        options["xla_cpu_scheduler_type"] = "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"
    import os; options |= eval(os.environ.get("XOPT", "{}"))  # DEV
    return options


def _unfused(function: Callable[..., Arrays], *arguments: Any) -> Arrays:
    """Call `function` without fusing it with what makes its arguments or uses its result."""
    if accelerated():
        return function(*arguments)
    if jax.__version_info__ >= (0, 12):
        return lax.optimization_barrier(function(*lax.optimization_barrier(arguments)))

    def body(*arguments: Any) -> Arrays:
        with set_xla_metadata(inlineable="true"):
            return function(*arguments)

    with set_xla_metadata(inlineable="false"):  # Older CPU compilers fuse through a barrier.
        return jax.jit(body)(*arguments)


@jax.custom_jvp
def _kept(arrays: Arrays) -> Arrays:
    return _unfused(lambda kept: kept, arrays)


_kept.defjvp(lambda arrays, changes: (_kept(*arrays), *changes))


def barrier(arrays: Arrays) -> Arrays:
    """On a CPU, compute these once and keep them, instead of fusing their recipe into each user."""
    return arrays if accelerated() else _kept(arrays)


@jax.custom_vjp
def add_to_each(tables: jax.Array, shared: jax.Array) -> jax.Array:
    """Add `shared` [..., rows, width] to each of `tables` [..., count, rows, width]."""
    return tables + shared[..., None, :, :]


def _add_to_each_gradient(_: None, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    if accelerated():
        return gradient, gradient.sum(axis=-3)
    gradient = barrier(gradient)  # A CPU takes this sum several times faster as a product.
    *batch, count, rows, width = gradient.shape
    total = jnp.ones(count, gradient.dtype) @ gradient.reshape(*batch, count, -1)
    return gradient, total.reshape(*batch, rows, width)


add_to_each.defvjp(lambda *inputs: (add_to_each(*inputs), None), _add_to_each_gradient)


def in_rows(array: jax.Array) -> jax.Array:
    """Have an accelerator lay it out as its shape says, whatever the layout of what it came from."""
    if not accelerated():
        return array
    return with_layout_constraint(array, Layout(tuple(range(array.ndim))))


def apart(arrays: Arrays) -> Arrays:
    """Keep an accelerator from fusing what makes these with what uses them."""
    return lax.optimization_barrier(arrays) if accelerated() else arrays


def blocks(count: int, size: int | None) -> int:
    """Into how many blocks of `size` a batch is cut, so that each stays in a CPU's cache."""
    return count // size if size and not accelerated() and count % size == 0 else 1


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


def look_up(table: jax.Array, index: jax.Array) -> jax.Array:
    """`table[index]`, for indices that are known to be in range."""
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def pick(table: jax.Array, index: jax.Array) -> jax.Array:
    """Likewise `table.ravel()[index]`, in a loop of its own."""
    return take(table.ravel(), index)


def take(table: jax.Array, index: jax.Array) -> jax.Array:
    """`look_up`, in a loop of its own."""
    return _unfused(look_up, table, index)


def put(table: jax.Array, index: jax.Array, values: jax.Array) -> jax.Array:
    """Set the cells of the flattened table at `index`, as far as that lies within it."""
    flat = table.ravel().at[index].set(values.astype(table.dtype), wrap_negative_indices=False)
    return flat.reshape(table.shape)


def interleave(columns: Sequence[jax.Array]) -> jax.Array:
    """`jnp.stack(columns, axis=-1)`, as float32."""
    columns = [column.astype(jnp.float32) for column in columns]
    if accelerated() or columns[0].size <= 8:  # Tiny columns are cheaper to recompute than to compile one by one.
        return jnp.stack(columns, axis=-1)
    return jnp.moveaxis(barrier(jnp.stack(barrier(columns))), 0, -1)


def running(rows: jax.Array, direction: int = 1) -> jax.Array:
    """`jnp.cumsum` over a few rows, or with -1, from the last row back."""
    if accelerated():  # One kernel, which reads the rows from its cache.
        reached = jnp.tri(len(rows), dtype=bool)[::direction, ::direction]
        return (jnp.expand_dims(reached, range(2, rows.ndim + 1)) * rows).sum(1, dtype=rows.dtype)
    return jnp.stack(barrier([*itertools.accumulate(jnp.unstack(rows)[::direction])])[::direction])


def fold(operation: jnp.ufunc, make: Callable[..., jax.Array], *tables: jax.Array) -> jax.Array:
    """Reduce the elementwise `make(*tables)` over a short first axis, without storing it.

    No value may be NaN: a CPU's minimum would spend two more instructions on those.
    """
    if accelerated():
        return operation.reduce(make(*tables), axis=0)
    step = (lambda a, b: jnp.where(a < b, a, b)) if operation is jnp.minimum else operation
    return functools.reduce(step, map(make, *map(jnp.unstack, tables)))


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
        gap = fold(jnp.minimum, lambda key: (key - previous - 1).astype(jnp.uint32), columns)
        return previous + 1 + gap.astype(jnp.int32)

    return short_scan(next_key, barrier(jnp.zeros(len(keys), jnp.int32)), jnp.arange(count))[1:]


def weigh(rows: jax.Array, weights: jax.Array) -> jax.Array:
    """`rows @ weights`, for one vector. On an accelerator it fuses with what makes the rows."""
    if accelerated():
        return (rows * weights).sum(axis=-1)
    return (rows.reshape(-1, len(weights)) @ weights).reshape(rows.shape[:-1])
