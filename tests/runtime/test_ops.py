import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rtsjax.runtime import ops
from rtsjax.runtime.ops import barrier, cumsum, reduce_rows, scan_blocks, stack_features, take_flat


@pytest.fixture(params=["eager", "jit"])
def run(request, form):
    return jax.jit if request.param == "jit" else lambda function: function


def test_barrier_keeps_structure_values_and_dtypes(run):
    tree = {"a": np.arange(3, dtype=np.int32), "b": (np.array([True]), np.float32([0.5, np.inf]))}
    kept = run(barrier)(tree)
    jax.tree.map(
        lambda got, want: np.testing.assert_array_equal(got, want, strict=True), kept, tree
    )


def test_barrier_passes_batches_and_gradients():
    slope = jax.jit(jax.vmap(jax.grad(lambda x: barrier(x * x) * x)))
    np.testing.assert_allclose(slope(jnp.array([1.0, 2.0])), [3, 12])


def test_pick_reads_the_flattened_table_in_the_shape_of_the_index(run):
    table = jnp.array([[10, 11, 12], [20, 21, 22]])
    assert run(take_flat)(table, jnp.array([[5, 0], [3, 3]])).tolist() == [[22, 10], [20, 20]]


def test_pick_keeps_the_tables_of_a_batch_apart(run):
    tables, index = jnp.array([[10, 11], [20, 21]]), jnp.array([[1, 0], [0, 0]])
    assert run(jax.vmap(take_flat))(tables, index).tolist() == [[11, 10], [20, 20]]


def test_interleave_stacks_mixed_columns_as_float32(run):
    columns = [jnp.array([True, False]), jnp.array([3, -4]), jnp.array([jnp.inf, 0.5])]
    expected = np.float32([[1, 3, np.inf], [0, -4, 0.5]])
    np.testing.assert_array_equal(run(stack_features)(columns), expected, strict=True)


def test_interleave_lays_out_large_columns_alike(run):
    columns = np.arange(60).reshape(3, 4, 5)
    np.testing.assert_array_equal(run(stack_features)([*columns]), np.stack(columns, axis=-1))


def test_running_sums_go_either_way(form):
    rows = jnp.array([[1, 10], [2, 20], [4, 40]])
    assert cumsum(rows).tolist() == [[1, 10], [3, 30], [7, 70]]
    assert cumsum(rows, -1).tolist() == [[7, 70], [6, 60], [4, 40]]


def test_interleave_gives_one_column_an_axis(run):
    assert run(stack_features)([jnp.array([1, 2])]).tolist() == [[1], [2]]


def test_fold_reduces_what_is_made_of_the_rows(form):
    rows, gains = jnp.float32([[10, 2], [1, jnp.inf], [3, 4]]), jnp.float32([[1], [5], [1]])
    assert reduce_rows(jnp.minimum, jnp.multiply, rows, gains).tolist() == [3, 2]
    assert reduce_rows(jnp.add, jnp.multiply, rows[::2], gains[:2]).tolist() == [25, 22]


def test_first_true_numbers_the_first_row_that_passes(form):
    rows = [*jnp.array([[0, 9, 0], [5, 9, 0], [5, 0, 2]])]
    assert ops.first_true(lambda number, row: row > 2 * number, rows).tolist() == [1, 0, 3]


def test_short_scan_keeps_every_state(form):
    assert ops.short_scan(jnp.subtract, jnp.int32(10), jnp.array([1, 2])).tolist() == [10, 9, 7]


def test_smallest_is_the_start_of_a_sort(form):
    keys = np.random.default_rng(0).choice(2**31 - 1, (9, 48), replace=False).astype(np.int32)
    np.testing.assert_array_equal(ops.smallest(jnp.asarray(keys), 5), np.sort(keys)[:, :5].T)


def test_put_drops_what_lies_outside():
    table = ops.put(jnp.zeros((2, 2), int), jnp.array([3, -1, 4, 0]), jnp.array([7, 8, 9, 6]))
    assert table.tolist() == [[6, 0], [0, 7]]


def test_a_layers_parts_have_the_plain_values_and_gradients(form):
    rng = np.random.default_rng(0)
    shapes = [(24, 7), (7, 5), (5,), (2, 3, 4, 5), (2, 4, 5)]
    inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]

    def tuned(rows, matrix, bias, tables, shared):
        others = ops.add_bias(ops.project(rows, matrix), bias, jnp.tanh).reshape(tables.shape)
        hidden = ops.add_to_each(tables, others, shared, jnp.sin)
        return ops.weigh(ops.elementwise(jnp.multiply, hidden, tables), bias).sum()

    def plain(rows, matrix, bias, tables, shared):
        others = jnp.tanh(rows @ matrix + bias).reshape(tables.shape)
        return ((jnp.sin(tables + others + shared[:, None]) * tables) @ bias).sum()

    found, expected = (jax.jit(jax.value_and_grad(f, range(5)))(*inputs) for f in (tuned, plain))
    chex.assert_trees_all_close(found, expected, rtol=1e-4, atol=1e-4)


def test_blend_and_unit_rms_have_the_plain_values_and_gradients(form):
    shares, rows, weights = np.random.default_rng(0).standard_normal((3, 2, 4, 4), np.float32)

    def tuned(rows):
        return (ops.unit_rms(ops.blend(shares, rows)) * weights).sum()

    def plain(rows):
        blended = shares @ rows
        return (blended / jnp.sqrt((blended**2).mean(-1, keepdims=True) + 1e-6) * weights).sum()

    found, expected = (jax.jit(jax.value_and_grad(f))(rows) for f in (tuned, plain))
    chex.assert_trees_all_close(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("size", [None, 1, 2, 3, 4])
def test_a_scan_keeps_its_order_whether_or_not_it_is_cut_into_blocks(form, size):
    def step(total, amount):
        return total + amount, {"before": jnp.stack([total, -total], axis=1)}

    amounts = jnp.array([[1, 2, 3, 4], [10, 20, 30, 40]])
    totals, seen = scan_blocks(step, jnp.array([100, 200, 300, 400]), amounts, size)
    assert totals.tolist() == [111, 222, 333, 444]
    assert seen["before"][..., 1].tolist() == [[-100, -200, -300, -400], [-101, -202, -303, -404]]
