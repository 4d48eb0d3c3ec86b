"""A CPU's forms and an accelerator's play the same games, whether bots may join or not."""

from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from envs_native.orbitwars import rules
from envs_native.orbitwars.env import OrbitWars
from envs_native.orbitwars.flight import FLYING, Airspace, Trajectory
from envs_native.orbitwars.rules import Fleets
from envs_native.orbitwars.simulator import no_orders
from rtsjax.env import stack_levels, training_settings

GAMES = 6
ENV = OrbitWars(episode_steps=90, fleet_capacity=40)  # Tables fill up.
SETTINGS = training_settings(stack_levels([ENV.level(seed) for seed in range(4)]), GAMES)
KEYS = jax.random.split(jax.random.key(0), GAMES)


def busy(view, turn):
    """Every third turn, each planet sends half its ships down its longest clear route."""
    last = (view.masks["target"][:, :, 1:] * jnp.arange(1, 13)[:, None]).argmax(-2, keepdims=True)
    target = jnp.take_along_axis(view.candidates, last, axis=-2)[:, :, 0]
    goes = view.acts & ((turn + jnp.arange(48)) % 3 == 0)
    return goes[..., None] * jnp.stack([target + 1, target * 0 + 2], axis=-1)


@pytest.fixture(scope="module")
def history():
    """States before and after each step, through a spawn of comets and a restart."""

    def turn(now, number):
        action = busy(now[1], number)
        state, view, outcome = ENV.step(now[0], action, KEYS, SETTINGS)
        return (state, view), (now[0], action, (state, view, outcome))

    def play():
        state, view = ENV.reset(KEYS, SETTINGS)
        return jax.lax.scan(turn, (state, jax.tree.map(jnp.zeros_like, view)), jnp.arange(95))[1]

    return jax.device_get(jax.jit(play)())


def in_use(state):
    """A free row of the table keeps whatever it held."""
    fleets = state.board.fleets
    live = fleets.until >= state.board.step[..., None]
    fleets = jax.tree.map(lambda column: np.where(live, column, 0), fleets)
    return state._replace(board=state.board._replace(fleets=fleets))


def test_the_games_fill_their_tables_and_restart(history):
    after, _, outcome = history[2]
    assert outcome.stats["fleet_overflow"].sum() > 10
    assert (after.board.step == 0).any(axis=0).all()


def test_new_comets_stop_the_fleets_that_a_whole_search_says(history, form):
    state = jax.tree.map(lambda leaf: leaf[49], history[0])  # Comets appear in this turn.
    rng, shape = np.random.default_rng(0), (GAMES, 512)
    course = Trajectory(*rng.uniform(-45, 45, (2, *shape)), *rng.uniform(-4, 4, (2, *shape)))
    now, flying = np.full(shape, 49, np.int32), np.full(shape, FLYING, np.int8)
    fleets = Fleets(course, np.int8(now * 0), now, now, flying, now)
    boards = state.board._replace(fleets=fleets, arrivals=state.board.arrivals * 0)

    @jax.jit
    def both_ways(boards):
        boards = rules.recompute_arrivals(
            boards, Airspace(rules.windows(boards)), boards.fleets.until > 0
        )
        until = jnp.where(boards.fleets.end == FLYING, -1, boards.fleets.until)
        boards = boards._replace(fleets=boards.fleets._replace(until=until))
        step = partial(rules.step, ENV.rules, boards, state.hidden, no_orders(GAMES))
        return boards, step(all_land=True)[0], step(all_land=False)[0]

    before, quick, whole = jax.device_get(both_ways(boards))
    assert (whole.fleets.end != before.fleets.end).sum() > 10
    chex.assert_trees_all_equal(quick, whole)


def test_each_form_takes_the_same_steps_without_bots(history, form):
    before, actions, (state, view, outcome) = history
    step = ENV.without_bots().step
    found = jax.lax.map(lambda given: step(*given, KEYS, SETTINGS), (before, actions))
    chex.assert_trees_all_close(in_use(found[0]), in_use(state), atol=1e-4)
    chex.assert_trees_all_close(found[1:], (view, outcome), atol=1e-4)


def test_a_bots_long_flight_is_followed_after_the_bot_has_left(scene):
    boards, _ = scene([(0, 5, 5, 0), (1, 95, 5, 0), (-1, 5, 60, 3)])
    state = jax.eval_shape(ENV.reset, KEYS[:1], training_settings(SETTINGS.levels, 1))[0]
    state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), state)
    lone = np.arange(boards.fleets.until.shape[1])[None] == 0
    course = Trajectory(*(np.float32(value) * lone for value in (-45, -40, 0, 1)))
    fleets = boards.fleets._replace(
        course=course,
        owner=np.int8(lone * 0),
        ships=np.int32(lone * 5),
        born=np.int32(lone * boards.step),
        end=np.int8(lone * FLYING),
        until=np.where(lone, boards.step, -1).astype(np.int32),
    )
    boards = boards._replace(fleets=fleets, flying=np.int32([[5, 0, 0, 0]]))
    settings, idle = training_settings(SETTINGS.levels, 1), np.zeros((1, 1, 48, 2), np.int32)
    state = state._replace(board=boards, play_out=np.ones(1, bool))
    state = jax.lax.fori_loop(
        0, 52, lambda _, now: ENV.step(now, idle, KEYS[:1], settings)[0], state
    )
    assert state.board.owner[0, 2] == 0  # 50 away, at a speed of 1.
    assert not state.board.flying.any()
