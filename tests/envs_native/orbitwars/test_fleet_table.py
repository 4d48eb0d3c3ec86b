"""The table of fleets in busy games: when it fills, when comets come, and in each form."""

from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from envs_native.orbitwars import rules
from envs_native.orbitwars.flight import FLYING, Airspace, Trajectory
from envs_native.orbitwars.simulator import no_orders
from tests.envs_native.orbitwars.driver import GAMES, busy

# A CPU's forms and an accelerator's play the same games, whether bots may join or not.


@pytest.fixture(scope="module")
def history(aimed):
    """The inputs and results of each step, through a spawn of comets and a restart."""
    aimed.start(level=-1, players=[2, 4, 2, 4], play_out=1)
    action, steps = aimed.hold(), []
    for turn in range(95):
        before = aimed.state = aimed.state._replace(done=np.full(GAMES, turn == 90))
        outcome = aimed.step(action)
        steps.append(((before, action, np.int32(aimed.turns)), (aimed.state, aimed.seen, outcome)))
        action = busy(aimed.seen, turn)
    return *jax.tree.map(lambda *leaves: np.stack(leaves), *steps), aimed.settings


def in_use(state):
    """A free row of the table keeps whatever it held."""
    fleets = state.board.fleets
    live = fleets.until >= state.board.step[..., None]
    fleets = jax.tree.map(lambda column: np.where(live, column, 0), fleets)
    return state._replace(board=state.board._replace(fleets=fleets))


def test_the_games_fill_their_tables_and_restart(history):
    after, _, outcome = history[1]
    assert outcome.stats["fleet_overflow"].sum() > 10
    assert (after.board.step == 0).any(axis=0).all()


@pytest.mark.slow
def test_new_comets_stop_the_fleets_that_a_whole_search_says(history, form):
    state = jax.tree.map(lambda leaf: leaf[49], history[0][0])  # Comets appear in this turn.
    rng, shape = np.random.default_rng(0), (GAMES, 768)
    course = Trajectory(*rng.uniform(-45, 45, (2, *shape)), *rng.uniform(-4, 4, (2, *shape)))
    now, flying = np.full(shape, 49, np.int32), np.full(shape, FLYING, np.int8)
    fleets = rules.Fleets(course, np.int8(now * 0), now, now, flying, now)
    boards = state.board._replace(fleets=fleets, arrivals=state.board.arrivals * 0)

    @jax.jit
    def both_ways(boards):
        boards = rules.recompute_arrivals(
            boards, Airspace(rules.windows(boards)), boards.fleets.until > 0
        )
        until = jnp.where(boards.fleets.end == FLYING, -1, boards.fleets.until)
        boards = boards._replace(fleets=boards.fleets._replace(until=until))
        step = partial(rules.step, rules.Rules(), boards, state.hidden, no_orders(GAMES))
        return boards, step(all_land=True)[0], step(all_land=False)[0]

    before, quick, whole = jax.device_get(both_ways(boards))
    assert (whole.fleets.end != before.fleets.end).sum() > 10
    chex.assert_trees_all_equal(quick, whole)


@pytest.mark.slow
def test_each_form_takes_the_same_steps_without_bots(aimed, history, form):
    inputs, (state, view, outcome), settings = history

    def step(given):
        before, action, turn = given
        keys = jax.random.split(jax.random.key(turn), GAMES)
        return aimed.env.without_bots().step(before, action, keys, settings)

    found = jax.lax.map(step, inputs)
    chex.assert_trees_all_close(in_use(found[0]), in_use(state), atol=1e-4)
    chex.assert_trees_all_close(found[1:], (view, outcome), atol=1e-4)


def test_a_bots_long_flight_is_followed_after_the_bot_has_left(aimed, scene):
    boards, _ = scene([(0, 5, 5, 0), (1, 95, 5, 0), (-1, 5, 60, 3)])
    lone = np.arange(boards.fleets.until.shape[1])[None] == 0
    fleets = boards.fleets._replace(
        course=Trajectory(*(np.float32(value) * lone for value in (-45, -40, 0, 1))),
        ships=np.int32(lone * 5),
        end=np.int8(lone * FLYING),
        until=np.int32(lone) - 1,
    )
    aimed.start(play_out=1).place(boards._replace(fleets=fleets, flying=np.int32([[5, 0, 0, 0]])))
    no_comets = jax.tree.map(np.zeros_like, aimed.state.hidden)
    aimed.state = aimed.state._replace(hidden=no_comets)
    for _ in range(52):
        aimed.step()
    assert (aimed.state.board.owner[:, 2] == 0).all()  # 50 away, at a speed of 1.
    assert not aimed.state.board.flying.any()
