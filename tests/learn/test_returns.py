import jax.numpy as jnp
import numpy as np
import pytest

from rtsjax.learn.returns import TdInputs, upgo_advantage, vtrace


def test_gae_by_hand():
    td = TdInputs(
        value=jnp.array([1.0, 2.0, 3.0]),
        next_value=jnp.array([2.0, 3.0, 4.0]),
        reward=jnp.array([1.0, 0.0, 2.0]),
        discount=jnp.full(3, 0.5),
        continues=jnp.ones(3, bool),
    )
    advantage, target = vtrace(td, ratio=jnp.ones(3), lambda_=0.5)
    # The errors are 1, -0.5 and 1, and each step back weighs 0.25.
    np.testing.assert_allclose(advantage, [0.9375, -0.25, 1.0])
    np.testing.assert_allclose(target, [1.9375, 1.75, 4.0])


def by_the_paper(value, reward, ratio, gamma, lambda_, rho_bar, c_bar):
    """Equation 1 of Espeholt et al. (2018), with remark 2's lambda, for one episode.

    `value` has one more entry than the others: that of the state after the last step.
    """
    target = list(value)
    for s in range(len(reward)):
        for t in range(s, len(reward)):
            delta = min(rho_bar, ratio[t]) * (reward[t] + gamma * value[t + 1] - value[t])
            product = np.prod([lambda_ * min(c_bar, ratio[i]) for i in range(s, t)])
            target[s] += gamma ** (t - s) * product * delta
    # Section 4.2's advantage looks at the next target. Lambda mixes that with the next value.
    ahead = lambda_ * np.array(target[1:]) + (1 - lambda_) * value[1:]
    return reward + gamma * ahead - value[:-1], target[:-1]


@pytest.mark.parametrize("seed", range(6))
def test_vtrace_is_the_papers_on_off_policy_data_with_endings_and_cut_offs(seed):
    rng = np.random.default_rng(seed)
    lambda_, (c_bar, rho_bar) = rng.choice([1.0, 0.8]), sorted(rng.choice([0.7, 1.0, 2.0], 2))
    steps, expected = [], []
    for length, ends in zip(rng.permutation([1, 2, 5, 7]), [True, False] * 2, strict=True):
        value, reward = rng.standard_normal(length + 1), rng.standard_normal(length)
        ratio, last = np.exp(rng.standard_normal(length)), np.arange(length) == length - 1
        steps.append((value[:-1], value[1:], reward, 0.9 * ~(last & ends), ~last, ratio))
        value = np.append(value[:-1], 0 if ends else value[-1])
        expected.append(by_the_paper(value, reward, ratio, 0.9, lambda_, rho_bar, c_bar))
    *td, ratio = (np.concatenate(column) for column in zip(*steps, strict=True))
    found = vtrace(TdInputs(*td), ratio, lambda_=lambda_, rho_bar=rho_bar, c_bar=c_bar)
    np.testing.assert_allclose(found, np.concatenate(expected, axis=1), atol=1e-5)


def test_upgo_follows_good_actions_and_bootstraps_at_a_bad_one():
    # r + V' / 2 is 2, 4, 1, 5 against values of 1, 2, 4, 2: the third is bad.
    value, reward = jnp.array([1.0, 2, 4, 2, 6]), jnp.array([1.0, 2, 0, 2])
    td = TdInputs(value[:-1], value[1:], reward, jnp.full(4, 0.5), jnp.ones(4, bool))
    found = upgo_advantage(td)
    np.testing.assert_allclose(found + value[:-1], [1 + 4 / 2, 2 + 4 / 2, 0 + 5 / 2, 2 + 6 / 2])
    ended = td._replace(discount=td.discount.at[0].set(0), continues=td.continues.at[0].set(False))
    assert upgo_advantage(ended)[0] + value[0] == 1
