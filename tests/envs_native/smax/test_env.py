"""The expected values are those of JaxMARL's own env."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rtsjax
from envs_native.smax.env import ATTACK, Smax
from rtsjax import UserError
from rtsjax.env import as_env

GAME = Smax(map="5m_vs_6m")


@pytest.fixture(scope="module")
def fight():
    """Of each step of a game in which units walk east and shoot at the first enemy in range."""
    steps = []
    observe = jax.jit(jax.vmap(GAME.observe, (None, 0)))
    step, state = jax.jit(GAME.step), GAME.init(jax.random.key(0))
    for key in jax.random.split(jax.random.key(1), 101):
        view = observe(state, jnp.arange(5))
        in_range = np.asarray(view.mask["target"])
        order = np.where(in_range.any(axis=1), ATTACK, 1)
        target = np.where(order == ATTACK, in_range.argmax(axis=1), -1)
        after, turn = step(state, {"order": order, "target": target}, key)
        codes = np.where(view.acts, np.where(order == ATTACK, 5 + target, order), 4)
        steps.append((state, view, key, codes, after, turn))
        state = after
        if turn.terminated:
            return steps
    raise AssertionError("The game did not end.")


def test_a_step_is_jaxmarls_step(fight):
    rules = GAME.rules
    for state, view, key, codes, after, turn in fight:
        legal = rules.get_avail_actions(state)
        assert all(legal[agent][code] for agent, code in zip(rules.agents, codes, strict=True))
        actions = dict(zip(rules.agents, jnp.array(codes), strict=True))
        _, expected, rewards, dones, _ = rules.step_env(key, state, actions)
        np.testing.assert_array_equal(after.state.unit_health, expected.state.unit_health)
        np.testing.assert_allclose(after.state.unit_positions, expected.state.unit_positions, 1e-6)
        assert turn.reward == pytest.approx(rewards["ally_0"])
        assert turn.terminated == dones["__all__"] and turn.won == (rewards["ally_0"] >= 1)
        np.testing.assert_array_equal(view.acts, state.state.unit_alive[:5])
    assert not all(fight[-1][1].acts)


def test_derived_features_agree_with_the_true_state(fight):
    shot_at = 0
    for state, view, *_ in fight:
        units = jax.device_get(state.state)
        for unit in np.flatnonzero(view.acts):
            others = [*range(5, 11), *(ally for ally in range(5) if ally != unit)]
            gaps = units.unit_positions[others] - units.unit_positions[unit]
            sees = units.unit_alive[others] & (np.hypot(*gaps.T) < 9)  # A marine's sight.
            found = {name: np.asarray(value[unit]) for name, value in view.entities.items()}
            np.testing.assert_array_equal(view.present[unit], sees)
            np.testing.assert_allclose(found["x"], 2 * gaps[:, 0] / 9 * sees, atol=1e-5)
            health = units.unit_health[others] * sees
            np.testing.assert_allclose(100 * found["hit_points"], health, atol=1e-3)
            targets = units.prev_attack_actions[others] - 5
            on_me = sees[:6] & (4 - targets[:6] == unit)  # The enemy counts our units backwards.
            np.testing.assert_array_equal(found["on_me"][:6], on_me)
            focus = [(sees[6:] & (targets[6:] == enemy)).sum() for enemy in range(6)]
            np.testing.assert_array_equal(2 * found["focus"][:6], focus * sees[:6])
            shot_at += on_me.sum()
    assert shot_at


def test_a_unit_learns_nothing_of_what_is_out_of_its_sight(fight):
    state, view, *_ = fight[0]
    assert not view.present[0, :6].any()
    moved = state.state.unit_positions.at[5:, 1].add(3.0)
    units = state.state.replace(
        unit_positions=moved, unit_health=state.state.unit_health.at[5:].set(1)
    )
    states = state, state.replace(state=units)
    views = [GAME.observe(each, 0) for each in states]
    np.testing.assert_equal(*jax.device_get(views))


def test_its_keys_reach_jaxmarl_and_a_long_game_is_lost():
    keys = {"see_enemy_actions": False, "walls_cause_death": False, "attack_mode": "random"}
    streams = sys.stdout, sys.stderr
    env = rtsjax.make("smax", map="3m", max_steps=2, **keys)
    assert {key: getattr(env.game.rules, key) for key in keys} == keys
    assert (sys.stdout, sys.stderr) == streams and env.spec.teams == (0, 0, 0)
    report = rtsjax.api.evaluate(env, ["random"], {"games": 2})
    assert [(game["steps"], game["places"]) for game in report["played"]] == [(3, [2, 2, 2])] * 2


def test_an_unknown_map_lists_the_known():
    with pytest.raises(UserError, match=r"env.map must be one of 3m, 2s3z"):
        as_env(Smax(map="2s3Z")).check()


@pytest.mark.slow
def test_it_keeps_the_contract():
    rtsjax.check_env(rtsjax.make("smax", map="smacv2_5_units"))
