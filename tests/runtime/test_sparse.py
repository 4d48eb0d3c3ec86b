import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rtsjax.runtime import sparse


@jax.jit
def nth_true(mask, ranks):
    return sparse.nth_true(sparse.pack(jnp.stack([~mask, mask])), ranks * 0 + 1, ranks)


@pytest.mark.parametrize("size", [1, 32, 33, 1100])
@pytest.mark.parametrize("density", [0, 0.02, 0.5, 1])
def test_nth_true_finds_each_entry_and_then_points_past_the_end(size, density):
    mask = np.random.default_rng(0).random(size) < density
    found = np.asarray(nth_true(mask, np.arange(size + 40, dtype=np.int32)))
    np.testing.assert_array_equal(found[: mask.sum()], np.flatnonzero(mask))
    assert (found[mask.sum() :] >= size).all()


@jax.jit
def count_visits(mask):
    def visit(carry, found):
        visits, calls = carry
        return visits.at[found.row, found.column].add(1 + found.rank), calls + 1

    return sparse.for_each(mask, visit, (jnp.zeros(mask.shape, jnp.int32), 0), chunk=4)


@pytest.mark.parametrize("shape", [(3, 7), (4, 40), (300, 2)])  # 300 rows are bisected.
@pytest.mark.parametrize(("entries", "calls"), [(0, 0), (1, 1), (4, 1), (5, 2), (21, 6)])
def test_for_each_visits_true_entries_once_and_pays_only_for_them(shape, entries, calls):
    mask = np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape) < entries
    visits, made = count_visits(mask)
    np.testing.assert_array_equal(visits, mask * mask.cumsum(axis=1))
    assert made == calls
