import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rtsjax import devices
from rtsjax.env import Outcome
from rtsjax.learn import returns, rollout
from rtsjax.learn.config import Algo
from rtsjax.nets.network import Decision


def test_gae_by_hand():
    value, following = jnp.array([1.0, 2.0, 3.0]), jnp.array([2.0, 3.0, 4.0])
    reward, discount = jnp.array([1.0, 0.0, 2.0]), jnp.full(3, 0.5)
    advantage = returns.advantages(value, following, reward, discount, discount > 0, trace=0.5)
    # The errors are 1, -0.5 and 1, and each step back weighs 0.25.
    np.testing.assert_allclose(advantage, [0.9375, -0.25, 1.0])


def prepared(algo, value, reward, *, end=None, cut=None, mesh_size=1):
    """Targets for `value` [T + 1, B, P]. A game that ends in step `end` or `cut` then resets."""
    time = jnp.arange(len(reward))[:, None, None] + jnp.zeros(reward.shape, int)
    stop = next((step for step in (end, cut) if step is not None), -9)
    outcome = Outcome(
        reward=reward[..., None],
        valid=time != stop + 1,
        terminated=time == (-9 if end is None else end),
        place=1 + jnp.arange(reward.shape[2]) + 0 * time,
        truncated=time[..., 0] == (-9 if cut is None else cut),
        done=time[..., 0] == stop,
        stats={},
    )

    def run(value, outcome):
        now, last = (Decision(None, None, {}, {}, v, 0 * v) for v in (value[:-1], value[-1]))
        return rollout.prepare(algo, rollout.Step(None, now, None, outcome, None), last)

    layout = jax.P(None, devices.AXIS)
    return devices.spread(run, devices.mesh(mesh_size, 0), (layout,) * 2, layout)(value, outcome)


VALUE = jnp.array([1.0, 2.0, 8.0, 100.0, 200.0])[:, None, None]
REWARD = jnp.array([1.0, 1.0, 0.0, 50.0])[:, None, None]
HALF = Algo(gamma=0.5, gae_lambda=1.0)


def test_a_cut_off_bootstraps_from_the_value_before_the_reset():
    target = prepared(HALF, VALUE, REWARD, cut=1).value_target[:, 0, 0]
    np.testing.assert_allclose(target[np.array([0, 1, 3])], [1 + 0.5 * 5, 1 + 0.5 * 8, 150])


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
