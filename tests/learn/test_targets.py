from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rtsjax.base import scoring
from rtsjax.env import Observation, Outcome
from rtsjax.learn import rollout, targets
from rtsjax.learn.config import Algo, Shaping
from rtsjax.nets.network import PolicyOutput
from rtsjax.runtime import devices


def batch_of(algo, value, reward, *, end=None, cut=None, lost=None, ratio=1.0, mesh_size=1, **rest):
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
        score = scoring.against_all(outcome.place, outcome.valid)
        steps = rollout.Transition(view, None, acted, None, outcome, score, None, None)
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
    target = batch_of(HALF, VALUE, REWARD, elapsed=elapsed).value_target[:, 0, 0]
    np.testing.assert_allclose(target, [1 + 19.75 / 4, 1 + 18.75, 150 / 8, 50 + 200 / 2])


def test_a_cut_off_bootstraps_from_the_value_before_the_reset():
    target = batch_of(HALF, VALUE, REWARD, cut=1).value_target[:, 0, 0]
    np.testing.assert_allclose(target[np.array([0, 1, 3])], [1 + 0.5 * 5, 1 + 0.5 * 8, 150])


def test_a_step_that_the_engine_lost_reaches_no_target():
    garbage = VALUE.at[3].set(1e6), REWARD.at[2].set(1e6)
    batch = batch_of(HALF, *garbage, lost=2)
    np.testing.assert_allclose(batch.value_target[:2, 0, 0], [1 + 0.5 * 5, 1 + 0.5 * 8])
    np.testing.assert_array_equal(batch.advantage[2:], 0)


def test_the_learners_ratio_weighs_the_targets():
    target = batch_of(HALF, VALUE[:3], REWARD[:2], ratio=0.5).value_target[:, 0, 0]
    # The errors are 1 and 3.
    np.testing.assert_allclose(target, [1 + 0.5 * (1 + 0.5 * 0.5 * 3), 2 + 0.5 * 3])


def test_an_ending_by_the_rules_has_no_future():
    target = batch_of(HALF, VALUE, REWARD, end=1).value_target[:, 0, 0]
    np.testing.assert_allclose(target[:2], [1.5, 1])


def test_joined_games_give_the_targets_of_separate_ones():
    rng = np.random.default_rng(0)
    value, reward = (rng.standard_normal((n, 1, 2), np.float32) for n in (10, 9))
    joined = batch_of(Algo(), value, reward, cut=3).value_target
    np.testing.assert_allclose(joined[:4], batch_of(Algo(), value[:5], reward[:4]).value_target)
    np.testing.assert_allclose(joined[5:], batch_of(Algo(), value[5:], reward[5:]).value_target)


def test_rewards_reach_their_own_game_and_seat_and_are_normalised_over_all_devices():
    tags = jnp.array([[[1.0, 2.0], [11.0, 12.0]]])
    batch = batch_of(Algo(), jnp.zeros((2, 2, 2)), tags, mesh_size=2)
    np.testing.assert_allclose(batch.value_target, tags)
    np.testing.assert_allclose(batch.advantage, (tags - 6.5) / np.sqrt(25.25), rtol=1e-6)


@pytest.mark.parametrize(("critic", "first"), [("return", 1.0), ("winner", 0.75)])
def test_win_only_ignores_shaping_and_trains_the_classifier(critic, first):
    algo = Algo(reward="win", critic=critic, gamma=0.5, gae_lambda=1.0)
    batch = batch_of(algo, jnp.zeros((3, 1, 2)), jnp.full((2, 1, 2), 7.0), end=1)
    np.testing.assert_allclose(batch.value_target[:, 0], [[0.5, -0.5], [1, -1]])
    np.testing.assert_allclose(batch.win_target[:, 0], [[first, 1 - first], [1, 0]])


def test_upgo_looks_past_no_cut_off():
    batch = batch_of(Algo(gamma=0.5, upgo=1.0), VALUE, REWARD, cut=1)
    # The returns are 1 + 5 / 2, 1 + 8 / 2 and, after the reset, 50 + 200 / 2.
    gains = np.array([3.5 - 1, 5 - 2, 150 - 100])
    expected = (gains - gains.mean()) / gains.std()
    np.testing.assert_allclose(np.ravel(batch.upgo_advantage)[[0, 1, 3]], expected, rtol=1e-5)


def test_advantages_may_look_less_far_ahead_than_the_targets():
    batch = batch_of(Algo(gamma=0.5, gae_lambda=1, advantage_lambda=0), VALUE[:4], REWARD[:3])
    errors = np.array([1 + 2 / 2 - 1, 1 + 8 / 2 - 2, 100 / 2 - 8])
    np.testing.assert_allclose(np.ravel(batch.advantage), (errors - errors.mean()) / errors.std())
    np.testing.assert_allclose(np.ravel(batch.value_target), [1 + 26 / 2, 1 + 50 / 2, 50])


@pytest.mark.parametrize(("to", "values"), [("zero", [0.25, -0.25]), ("par", [-0.125, -0.625])])
def test_among_four_a_late_result_is_discounted_to_par(to, values):
    """Par is -1 / 2, and a quarter of the result's distance from it is left after two steps."""
    algo = Algo(reward="win", gamma=0.5, gae_lambda=1.0, discount_to=to)
    batch = batch_of(algo, jnp.zeros((4, 1, 4)), jnp.zeros((3, 1, 4)), end=2)
    np.testing.assert_allclose(batch.value_target[0, 0, :2], values)


def test_shaping_fades_only_the_rewards_that_it_names():
    algo = Algo(shaping=Shaping(start=1, end=0, until=0.5, rewards=["ships"]))
    outcome = Outcome(jnp.array([3.0, 8.0]), *[None] * 6)
    steps = rollout.Transition(None, None, None, None, outcome, None, None, None)
    spec = SimpleNamespace(rewards=("win", "ships"))
    for progress, left in ((0.0, 8), (0.375, 2), (0.9, 0)):
        faded = targets.with_shaping(algo, spec, steps, jnp.float32(progress))
        assert faded.outcome.reward.tolist() == [3, left]
