import itertools

import jax
import numpy as np
import pytest

from rtsjax.nets import categorical, subsets

# Arrays are [candidates, slots]. Each of the 8 slots holds one subset of three candidates.
EVERY = np.array(list(itertools.product([False, True], repeat=3))).T
# Coins that come up 1/2, 1/4 and 4/5 of the time, once the logits have been bounded.
LOGITS = np.float32(12 * np.arctanh(np.log([[1], [1 / 3], [4]]) / 12))
ALL, ENDS = np.ones((3, 1), bool), np.array([[True], [False], [True]])
CASES = [
    # Of 40 tosses, 1 * 3 * 1 take nobody. {2} comes 1 * 3 * 4 times, {1} 1 * 1 * 1, and so on.
    (ALL, np.array([0, 12, 1, 4, 3, 12, 1, 4]) / 37),
    (ENDS, np.array([0, 4, 0, 0, 1, 4, 0, 0]) / 9),
    (~ENDS, np.array([0, 0, 1, 0, 0, 0, 0, 0])),
]
normalise, sample = jax.jit(subsets.normalise), jax.jit(subsets.sample)


def frequencies(logits, mask, temperature):
    uniform = np.random.default_rng(0).random((3, 40_000), np.float32)
    drawn = np.asarray(sample(logits.repeat(40_000, axis=1), mask, uniform, temperature))
    return np.bincount([4, 2, 1] @ drawn, minlength=8) / 40_000


@pytest.mark.parametrize(("mask", "expected"), CASES)
def test_a_subset_is_as_likely_as_its_coins_given_that_one_came_up(mask, expected):
    odds = np.exp(subsets.log_prob(normalise(LOGITS, mask, EVERY), EVERY))
    np.testing.assert_allclose(odds, expected, atol=1e-6)
    drawn = frequencies(LOGITS, mask, 1.0)
    np.testing.assert_allclose(drawn, expected, atol=0.01)
    assert not drawn[expected == 0].any()


def test_entropy_and_kl_are_exact_on_average():
    odds, log_probs = CASES[0][1], normalise(LOGITS, ALL, EVERY)
    entropy = -(odds[1:] * np.log(odds[1:])).sum()
    assert odds @ categorical.entropy(log_probs) == pytest.approx(entropy, abs=1e-5)
    kl = categorical.kl(log_probs, normalise(0 * LOGITS, ALL, EVERY))  # From 7 equal chances.
    assert odds @ kl == pytest.approx(np.log(7) - entropy, abs=1e-5)


def test_a_temperature_of_a_half_squares_the_odds():
    expected = np.array([0, 144, 1, 16, 9, 144, 1, 16]) / 331
    np.testing.assert_allclose(frequencies(LOGITS, ALL, 0.5), expected, atol=0.01)


@pytest.mark.parametrize("temperature", [1.0, 0.1])
def test_coins_that_all_but_never_come_up_still_take_one_at_random(temperature):
    drawn = frequencies(np.full((3, 1), -1e4, np.float32), ALL, temperature)
    np.testing.assert_allclose(drawn, np.array([0, 1, 1, 0, 1, 0, 0, 0]) / 3, atol=0.01)


@pytest.mark.parametrize("noise", [0, 0.5, 1 - 2**-24])
def test_temperature_zero_takes_the_likeliest_subset_whatever_the_noise(noise):
    logits = np.float32([[2, -1, 0.1], [-3, -1, -2], [-3, 9, -2], [-1, -1, -1], [1, 1, 1]]).T
    mask = np.array([[1, 1, 1], [1, 1, 1], [1, 0, 1], [0, 1, 1], [0, 0, 0]], bool).T
    drawn = sample(logits, mask, np.full((3, 5), noise, np.float32), 0.0)
    assert drawn.T.tolist() == [[1, 0, 1], [0, 1, 0], [0, 0, 1], [0, 1, 0], [0, 0, 0]]


def test_gradients_are_finite_at_the_extremes():
    def loss(logits, mask):
        log_probs = subsets.normalise(logits, mask, EVERY & mask)
        even = subsets.normalise(0 * logits, mask, EVERY & mask)
        terms = categorical.entropy(log_probs) + categorical.kl(even, log_probs)
        return (subsets.log_prob(log_probs, EVERY & mask) + terms).sum()

    gradient = jax.jit(jax.value_and_grad(loss))
    for logits in itertools.product([-1e30, -30, 0, 30, 1e30], repeat=3):
        for mask in EVERY.T:
            value, slope = jax.device_get(gradient(np.float32(logits)[:, None], mask[:, None]))
            assert np.isfinite(value) and np.isfinite(slope).all() and not slope[~mask].any()
