import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rtsjax.runtime import ops


def some_of(shape, entries):
    return np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape) < entries


@jax.jit
def nth_true(mask, ranks):
    return ops.nth_true(ops.to_bits(jnp.stack([~mask, mask])), ranks * 0 + 1, ranks)


@pytest.mark.parametrize("size", [1, 32, 33, 1100])
@pytest.mark.parametrize("density", [0, 0.02, 0.5, 1])
def test_nth_true_finds_each_entry_and_then_points_past_the_end(size, density):
    mask = np.random.default_rng(0).random(size) < density
    found = np.asarray(nth_true(mask, np.arange(size + 40, dtype=np.int32)))
    np.testing.assert_array_equal(found[: mask.sum()], np.flatnonzero(mask))
    assert (found[mask.sum() :] >= size).all()


@pytest.mark.parametrize("shape", [(3, 7), (1, 40), (300, 2)])  # 300 rows are bisected.
def test_for_each_visits_true_entries_once_and_a_cpu_pays_only_for_them(form, shape):
    def visit(carry, lanes):
        visits, calls = carry
        return lanes.write(visits, lanes.read(visits) + 1 + lanes.rank), calls + 1

    count = jax.jit(lambda mask: ops.for_each(mask, visit, (jnp.zeros(shape, jnp.int32), 0), 4))
    for entries, chunks in [(0, 0), (1, 1), (4, 1), (5, 2), (21, 6)]:
        mask = some_of(shape, entries)
        visits, calls = count(mask)
        np.testing.assert_array_equal(visits, mask * mask.cumsum(axis=1))
        assert calls == (chunks if form == "cpu" else 1)


@pytest.mark.parametrize("rows", [1, 3])
def test_map_where_fills_the_true_columns_of_each_row(form, rows):
    table = np.arange(rows * 2 * 7 * 5, dtype=np.float32).reshape(rows, 2, 7, 5)
    gain = np.float32([2, 3, 5][:rows])

    def scale(lanes):
        factor = lanes.map(jnp.add, gain, lanes.column)
        return lanes.read(jnp.asarray(table), axis=2) * factor[:, None]

    run = jax.jit(lambda mask: ops.map_where(mask, scale, lanes=4, axis=2))
    for entries in (0, 5, rows * 7):
        mask = some_of((rows, 7), entries)
        expected = table * (mask * (gain[:, None] + np.arange(7)))[:, None, :, None]
        np.testing.assert_array_equal(run(mask), expected)


def test_replace_where_writes_only_those_rows_and_leaves(form):
    old = {name: np.zeros((3, size), np.int32) for name, size in [("a", 2), ("b", 2), ("c", 2000)]}

    def make(rows):
        return {"a": jnp.stack([rows, rows + 10], 1), "b": None, "c": rows[:, None].repeat(2000, 1)}

    new = jax.jit(lambda mask: ops.replace_where(mask, old, make, jnp.arange(3)))(
        np.array([True, False, True])
    )
    assert new["a"].tolist() == [[0, 10], [0, 0], [2, 12]]
    assert not new["b"].any()
    assert new["c"].sum(axis=1).tolist() == [0, 0, 4000]


def test_map_first_gives_the_results_that_are_read(form):
    like = jax.ShapeDtypeStruct((2,), jnp.int32)
    results = ops.map_first(lambda x: jnp.stack([x, -x]), 2, like, jnp.array([4, 5, 6]))
    assert results[:2].tolist() == [[4, -4], [5, -5]]
