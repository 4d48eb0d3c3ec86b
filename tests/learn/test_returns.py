import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rtsjax.base import scoring
from rtsjax.env import Observation, Outcome
from rtsjax.learn import returns, rollout, targets
from rtsjax.learn.config import Algo
from rtsjax.nets.network import PolicyOutput
from rtsjax.runtime import devices


def test_gae_by_hand():
    value, following = jnp.array([1.0, 2.0, 3.0]), jnp.array([2.0, 3.0, 4.0])
    reward, discount = jnp.array([1.0, 0.0, 2.0]), jnp.full(3, 0.5)
    on_policy = jnp.ones(3)
    advantage, target = returns.vtrace(
        value, following, reward, discount, discount > 0, on_policy, trace=0.5
    )
    # The errors are 1, -0.5 and 1, and each step back weighs 0.25.
    np.testing.assert_allclose(advantage, [0.9375, -0.25, 1.0])
    np.testing.assert_allclose(target, [1.9375, 1.75, 4.0])


def by_the_paper(value, reward, ratio, gamma, trace, rho_bar, c_bar):
    """Equation 1 of Espeholt et al. (2018), with remark 2's lambda, for one episode.

    `value` has one more entry than the others: that of the state after the last step.
    """
    target = list(value)
    for s in range(len(reward)):
        for t in range(s, len(reward)):
            delta = min(rho_bar, ratio[t]) * (reward[t] + gamma * value[t + 1] - value[t])
            product = np.prod([trace * min(c_bar, ratio[i]) for i in range(s, t)])
            target[s] += gamma ** (t - s) * product * delta
    # Section 4.2's advantage looks at the next target. Lambda mixes that with the next value.
    ahead = trace * np.array(target[1:]) + (1 - trace) * value[1:]
    return reward + gamma * ahead - value[:-1], target[:-1]


@pytest.mark.parametrize("seed", range(6))
def test_vtrace_is_the_papers_on_off_policy_data_with_endings_and_cut_offs(seed):
    rng = np.random.default_rng(seed)
    trace, (c_bar, rho_bar) = rng.choice([1.0, 0.8]), sorted(rng.choice([0.7, 1.0, 2.0], 2))
    steps, expected = [], []
    for length, ends in zip(rng.permutation([1, 2, 5, 7]), [True, False] * 2, strict=True):
        value, reward = rng.standard_normal(length + 1), rng.standard_normal(length)
        ratio, last = np.exp(rng.standard_normal(length)), np.arange(length) == length - 1
        steps.append((value[:-1], value[1:], reward, 0.9 * ~(last & ends), ~last, ratio))
        value = np.append(value[:-1], 0 if ends else value[-1])
        expected.append(by_the_paper(value, reward, ratio, 0.9, trace, rho_bar, c_bar))
    joined = (np.concatenate(column) for column in zip(*steps, strict=True))
    found = returns.vtrace(*joined, trace=trace, rho_bar=rho_bar, c_bar=c_bar)
    np.testing.assert_allclose(found, np.concatenate(expected, axis=1), atol=1e-5)


def prepared(algo, value, reward, *, end=None, cut=None, lost=None, ratio=1.0, mesh_size=1, **rest):
    """Targets for `value` [T + 1, B, P]. A game resets after the step `end`, `cut` or `lost`."""
    time = jnp.arange(len(reward))[:, None, None] + jnp.zeros(reward.shape, int)
    cut = cut if lost is None else lost
    stop = next((step for step in (end, cut) if step is not None), -9)
    outcome = Outcome(
        reward=reward[..., None],
        valid=(time != stop + 1) & (time != (-9 if lost is None else lost)),
        terminated=time == (-9 if end is None else end),
        place=1 + jnp.arange(reward.shape[2]) + 0 * time,
        truncated=time[..., 0] == (-9 if cut is None else cut),
        done=time[..., 0] == stop,
        stats={},
        **rest,
    )

    def run(value, outcome):
        yes = jnp.ones_like(outcome.valid)[..., None]  # A view with one slot for each player.
        view = Observation(*[None] * len(Observation._fields))
        view = view._replace(owner=0 * yes, seated=yes, acts=yes)
        acted, last = (
            PolicyOutput(None, 0.0 * yes, {}, {}, v, 0 * v) for v in (value[:-1], value[-1])
        )
        now = acted._replace(log_prob=acted.log_prob + jnp.log(ratio))
        points = scoring.against_all(outcome.place, outcome.valid)
        steps = rollout.Transition(view, None, acted, None, outcome, points, None)
        return targets.compute_targets(algo, ("only",), steps, now, last)

    layout = jax.P(None, devices.AXIS)
    return devices.jit_shard_map(run, devices.mesh(mesh_size, 0), (layout,) * 2, layout)(
        value, outcome
    )


VALUE = jnp.array([1.0, 2.0, 8.0, 100.0, 200.0])[:, None, None]
REWARD = jnp.array([1.0, 1.0, 0.0, 50.0])[:, None, None]
HALF = Algo(gamma=0.5, gae_lambda=1.0)


def test_a_step_is_discounted_by_how_long_it_took():
    elapsed = jnp.array([2.0, 0.0, 3.0, 1.0])[:, None, None]
    target = prepared(HALF, VALUE, REWARD, elapsed=elapsed).value_target[:, 0, 0]
    np.testing.assert_allclose(target, [1 + 19.75 / 4, 1 + 18.75, 150 / 8, 50 + 200 / 2])


def test_a_cut_off_bootstraps_from_the_value_before_the_reset():
    target = prepared(HALF, VALUE, REWARD, cut=1).value_target[:, 0, 0]
    np.testing.assert_allclose(target[np.array([0, 1, 3])], [1 + 0.5 * 5, 1 + 0.5 * 8, 150])


def test_a_step_that_the_engine_lost_reaches_no_target():
    garbage = VALUE.at[3].set(1e6), REWARD.at[2].set(1e6)
    batch = prepared(HALF, *garbage, lost=2)
    np.testing.assert_allclose(batch.value_target[:2, 0, 0], [1 + 0.5 * 5, 1 + 0.5 * 8])
    np.testing.assert_array_equal(batch.advantage[2:], 0)


def test_the_learners_ratio_weighs_the_targets():
    target = prepared(HALF, VALUE[:3], REWARD[:2], ratio=0.5).value_target[:, 0, 0]
    # The errors are 1 and 3.
    np.testing.assert_allclose(target, [1 + 0.5 * (1 + 0.5 * 0.5 * 3), 2 + 0.5 * 3])


def test_an_ending_by_the_rules_has_no_future():
    target = prepared(HALF, VALUE, REWARD, end=1).value_target[:, 0, 0]
    np.testing.assert_allclose(target[:2], [1.5, 1])


def test_joined_games_give_the_targets_of_separate_ones():
    rng = np.random.default_rng(0)
    value, reward = (rng.standard_normal((n, 1, 2), np.float32) for n in (10, 9))
    joined = prepared(Algo(), value, reward, cut=3).value_target
    np.testing.assert_allclose(joined[:4], prepared(Algo(), value[:5], reward[:4]).value_target)
    np.testing.assert_allclose(joined[5:], prepared(Algo(), value[5:], reward[5:]).value_target)


def test_rewards_reach_their_own_game_and_seat_and_are_normalised_over_all_devices():
    tags = jnp.array([[[1.0, 2.0], [11.0, 12.0]]])
    batch = prepared(Algo(), jnp.zeros((2, 2, 2)), tags, mesh_size=2)
    np.testing.assert_allclose(batch.value_target, tags)
    np.testing.assert_allclose(batch.advantage, (tags - 6.5) / np.sqrt(25.25), rtol=1e-6)


@pytest.mark.parametrize(("critic", "first"), [("return", 1.0), ("winner", 0.75)])
def test_win_only_ignores_shaping_and_trains_the_classifier(critic, first):
    algo = Algo(reward="win", critic=critic, gamma=0.5, gae_lambda=1.0)
    batch = prepared(algo, jnp.zeros((3, 1, 2)), jnp.full((2, 1, 2), 7.0), end=1)
    np.testing.assert_allclose(batch.value_target[:, 0], [[0.5, -0.5], [1, -1]])
    np.testing.assert_allclose(batch.win_target[:, 0], [[first, 1 - first], [1, 0]])


def test_upgo_follows_good_actions_and_bootstraps_at_a_bad_one():
    # r + V' / 2 is 2, 4, 1, 5 against values of 1, 2, 4, 2: the third is bad.
    value, reward = jnp.array([1.0, 2, 4, 2, 6]), jnp.array([1.0, 2, 0, 2])
    half, yes = jnp.full(4, 0.5), jnp.ones(4, bool)
    found = returns.upgo(value[:-1], value[1:], reward, half, yes)
    np.testing.assert_allclose(found + value[:-1], [1 + 4 / 2, 2 + 4 / 2, 0 + 5 / 2, 2 + 6 / 2])
    ended = returns.upgo(value[:-1], value[1:], reward, half.at[0].set(0), yes.at[0].set(False))
    assert ended[0] + value[0] == 1


def test_upgo_looks_past_no_cut_off():
    batch = prepared(Algo(gamma=0.5, upgo=1.0), VALUE, REWARD, cut=1)
    # The returns are 1 + 5 / 2, 1 + 8 / 2 and, after the reset, 50 + 200 / 2.
    gains = np.array([3.5 - 1, 5 - 2, 150 - 100])
    expected = (gains - gains.mean()) / gains.std()
    np.testing.assert_allclose(np.ravel(batch.upgoing)[[0, 1, 3]], expected, rtol=1e-5)
