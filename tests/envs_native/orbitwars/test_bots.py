import jax
import jax.numpy as jnp
import numpy as np
import pytest
from kaggle_environments.envs.orbit_wars import orbit_wars

from envs_native.orbitwars import bots, maps, rules
from envs_native.orbitwars.rules import Rules
from rtsjax.env import stack_levels


def moves_of(bot, ladder):
    """Our moves and Kaggle's observation, for each player in each position."""
    decide = jax.jit(lambda boards: bot(Rules(), boards, jax.random.key(0)[None]))
    for position in ladder:
        with jax.enable_x64(True):
            (angle,), (ships,) = jax.device_get(decide(position.exact))
        for player, seat in enumerate(position.state):
            moves = [
                [planet, angle[body], ships[body]]
                for planet, body in enumerate(position.bodies)
                if position.exact.owner[0, body] == player and ships[body]
            ]
            yield np.reshape(moves, (-1, 3)), seat["observation"]


def test_starter_makes_kaggles_moves(ladder):
    count = 0
    for ours, seen in moves_of(bots.starter, ladder):
        theirs = np.reshape(orbit_wars.starter_agent(seen), (-1, 3))
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-9)
        count += len(theirs)
    assert count > 100


def test_random_sends_what_kaggles_sends_in_all_directions(ladder):
    angles = []
    for ours, seen in moves_of(bots.random, ladder):
        theirs = np.reshape(orbit_wars.random_agent(seen), (-1, 3))
        np.testing.assert_array_equal(ours[:, [0, 2]], theirs[:, [0, 2]])
        angles.extend(ours[:, 1])
    assert np.ptp(angles) == pytest.approx(2 * np.pi, abs=1)


@pytest.mark.slow
def test_scripted_is_far_ahead_of_starter_on_every_map():
    config, games = Rules(), 8
    levels = jax.device_put(stack_levels([maps.generate(seed) for seed in range(games)]))
    seat = np.arange(games) % 2  # That of `scripted`.

    keys = jax.random.split(jax.random.key(0), games)

    def turn(_, boards):
        own = boards.owner == seat[:, None]
        moves = (bot(config, boards, keys) for bot in (bots.scripted, bots.starter))
        angle, ships = jax.tree.map(lambda a, b: jnp.where(own, a, b), *moves)
        orders = rules.FleetOrders(boards.owner[:, None], angle[:, None], ships[:, None])
        return rules.step(config, boards, levels.comets, orders)[0]

    boards = jax.vmap(lambda level: rules.start(level, 2, 128))(levels)
    scores = jax.vmap(rules.scores)(jax.lax.fori_loop(0, 200, turn, boards))
    assert (scores[np.arange(games), seat] > 2 * scores[np.arange(games), 1 - seat]).all()
