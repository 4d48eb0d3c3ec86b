import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rtsjax.nets import categorical, picks

# Arrays are [candidates, slots]. The third candidate is forbidden, and the end token comes last.
MASK = np.array([[True], [True], [False]])
RANKS = np.int32([[1, 0, 1, 2], [0, 1, 2, 1], [0, 0, 0, 0]])
# The first pick goes 1 to 3. After candidate 0, it is 3 against the end's 2 x 2. After 1, 1 to 2.
ODDS = np.array([1 / 4 * 4 / 7, 3 / 4 * 2 / 3, 1 / 4 * 3 / 7, 3 / 4 * 1 / 3])


def scorer(taken):
    return jnp.log(jnp.array([[1.0], [3], [9], [2]]) * jnp.where(taken[0], END_DOUBLES, 1))


END_DOUBLES = np.array([[1], [1], [1], [2]])


def test_a_sequence_is_as_likely_as_its_picks_and_its_end():
    ranks, log_prob, log_probs = picks.sample_or_score(scorer, MASK, RANKS, 64, None)
    np.testing.assert_array_equal(ranks, RANKS)
    np.testing.assert_allclose(np.exp(log_prob), ODDS, rtol=1e-5)
    np.testing.assert_allclose(
        np.sum(log_probs, 0, where=picks.shown(RANKS, 64)), log_prob, rtol=1e-5
    )
    assert ODDS @ categorical.entropy(log_probs) == pytest.approx(-ODDS @ np.log(ODDS), rel=1e-5)
    right = (picks.shown(RANKS, 64) == picks.likeliest(log_probs, 3)).all(axis=0)
    assert right.tolist() == [False, True, False, False]
    flags = picks.sample_or_score(scorer, MASK, np.minimum(RANKS, 1), 64, None)[1]
    np.testing.assert_allclose(np.exp(flags), ODDS[[0, 1, 2, 2]], rtol=1e-5)


def test_samples_follow_those_odds():
    uniform = np.random.default_rng(0).random((3, 20_000), np.float32)
    ranks, log_prob, _ = picks.sample_or_score(scorer, MASK, uniform, 64, 1.0)
    which = (ranks[..., None] == RANKS[:, None]).all(axis=0)
    np.testing.assert_allclose(which.mean(axis=0), ODDS, atol=0.01)
    np.testing.assert_allclose(np.exp(log_prob), which @ ODDS, rtol=1e-5)


@pytest.mark.parametrize(
    ("end", "expected"),
    [(2.5, [0, 0, 3, 3, 2, 1, 0]), (4.5, [0, 0, 0, 0, 2, 1, 0]), (5.5, [0, 0, 0, 0, 0, 1, 0])],
)
def test_the_last_turn_takes_all_that_outscore_the_end(end, expected):
    logits, mask = jnp.array([1, 2, 3, 4, 5, 6, 7, end])[:, None], np.arange(7)[:, None] < 6
    ranks, log_prob, _ = picks.sample_or_score(
        lambda _: logits, mask, np.zeros((7, 1), "f"), 2, 0.0
    )
    assert ranks[:, 0].tolist() == expected
    assert picks.sample_or_score(lambda _: logits, mask, ranks, 2, None)[1] == log_prob


def test_with_no_candidate_it_ends_at_once_and_has_gradients():
    def log_prob(logits):
        return picks.sample_or_score(lambda _: logits, MASK & False, 0 * RANKS[:, :1], 2, None)[1][
            0
        ]

    value, gradient = jax.value_and_grad(log_prob)(jnp.ones((4, 1)))
    assert value == 0 and not gradient.any()
