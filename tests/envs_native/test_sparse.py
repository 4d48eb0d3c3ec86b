import jax
import jax.numpy as jnp
import numpy as np
import pytest

from envs_native import sparse

nth_true = jax.jit(sparse.nth_true)


@pytest.mark.parametrize("size", [1, 32, 33, 1100])  # Long masks are searched another way.
@pytest.mark.parametrize("density", [0, 0.02, 0.5, 1])
def test_nth_true_finds_each_entry_and_then_points_past_the_end(size, density):
    mask = np.random.default_rng(0).random(size) < density
    found = np.asarray(nth_true(mask, np.arange(size + 40, dtype=np.int32)))
    np.testing.assert_array_equal(found[: mask.sum()], np.flatnonzero(mask))
    assert (found[mask.sum() :] >= size).all()


@jax.jit
def count_visits(mask):
    def visit(carry, rows, columns):
        visits, calls = carry
        return visits.at[rows, columns].add(1), calls + 1

    return sparse.for_each(mask, visit, (jnp.zeros(mask.shape, jnp.int32), 0), chunk=4)


@pytest.mark.parametrize("shape", [(3, 7), (4, 16)])
@pytest.mark.parametrize(("entries", "calls"), [(0, 0), (1, 1), (4, 1), (5, 2), (21, 6)])
def test_for_each_visits_true_entries_once_and_pays_only_for_them(shape, entries, calls):
    mask = np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape) < entries
    visits, made = count_visits(mask)
    np.testing.assert_array_equal(visits, mask)
    assert made == calls
