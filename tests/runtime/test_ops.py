import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rtsjax.runtime.ops import barrier, fold, interleave, pick, running, scan_blocks


@pytest.fixture(params=["eager", "jit"])
def run(request):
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
    assert run(pick)(table, jnp.array([[5, 0], [3, 3]])).tolist() == [[22, 10], [20, 20]]


def test_pick_keeps_the_tables_of_a_batch_apart(run):
    tables, index = jnp.array([[10, 11], [20, 21]]), jnp.array([[1, 0], [0, 0]])
    assert run(jax.vmap(pick))(tables, index).tolist() == [[11, 10], [20, 20]]


def test_interleave_stacks_mixed_columns_as_float32(run):
    columns = [jnp.array([True, False]), jnp.array([3, -4]), jnp.array([jnp.inf, 0.5])]
    expected = np.float32([[1, 3, np.inf], [0, -4, 0.5]])
    np.testing.assert_array_equal(run(interleave)(columns), expected, strict=True)


def test_interleave_lays_out_large_columns_alike(run):
    columns = np.arange(60).reshape(3, 4, 5)
    np.testing.assert_array_equal(run(interleave)([*columns]), np.stack(columns, axis=-1))


def test_running_sums_go_either_way():
    rows = [*jnp.array([[1, 10], [2, 20], [4, 40]])]
    assert running(rows).tolist() == [[1, 10], [3, 30], [7, 70]]
    assert running(rows, -1).tolist() == [[7, 70], [6, 60], [4, 40]]


def test_interleave_gives_one_column_an_axis(run):
    assert run(interleave)([jnp.array([1, 2])]).tolist() == [[1], [2]]


def test_fold_goes_through_the_rows_in_order():
    rows = jnp.array([[10, 20], [1, 2], [3, 4]])
    assert fold(jnp.subtract, rows).tolist() == [6, 14]
    assert fold(jnp.subtract, rows[:1]).tolist() == [10, 20]


@pytest.mark.parametrize("size", [None, 1, 2, 3, 4])
def test_a_scan_keeps_its_order_whether_or_not_it_is_cut_into_blocks(size):
    def step(total, amount):
        return total + amount, {"before": jnp.stack([total, -total], axis=1)}

    amounts = jnp.array([[1, 2, 3, 4], [10, 20, 30, 40]])
    totals, seen = scan_blocks(step, jnp.array([100, 200, 300, 400]), amounts, size)
    assert totals.tolist() == [111, 222, 333, 444]
    assert seen["before"][..., 1].tolist() == [[-100, -200, -300, -400], [-101, -202, -303, -404]]
