import jax
import numpy as np
from recipes import Hands

from rtsjax.env import observation_shapes
from rtsjax.learn import opponents
from rtsjax.learn.opponents import SELF, Matchup, OpponentPool
from rtsjax.nets.config import Model
from rtsjax.nets.network import Network


def test_each_game_is_played_by_its_own_opponents_weights(form):
    env = Hands()
    network = Network(Model(width=8, depth=1), "float32", env.spec.heads)
    params = network.initial_params(0, observation_shapes(env))
    members = tuple(jax.tree.map(np.copy, params) for _ in range(3))
    for hand, member in enumerate(members):
        member["head_hand"]["logits"]["bias"][hand] = 50
    keys = jax.random.split(jax.random.key(0), 18)
    view, own = env.reset(keys, None)[1], np.full((18, 2, 1, 1), -1, np.int32)

    @jax.jit
    def hands(met):
        pools = [OpponentPool(np.int32([7, 9, 4]), members).stacked(network)]
        matchup = Matchup(met, None, None, None)
        return opponents.act([network], pools, matchup, env.spec.rivals, view, keys, [None], own)[
            0
        ][:, :, 0, 0].T

    mixed = [9, 4, SELF, 7, opponents.bot_id(0), 9, 5, 4, 4] * 2
    most_padding = [4, 9, *[7] * 16]  # In groups of three, each opponent's last holds one game.
    for met in (mixed, most_padding, [4] * 18, [SELF] * 18):
        expected = [{7: 0, 9: 1, 4: 2}.get(opponent, -1) for opponent in met]
        assert hands(np.int32(met)).tolist() == [[-1] * 18, expected]


def test_an_opponent_remembers_its_own_games_only(form):
    env = Hands()
    network = Network(Model(width=8, depth=1, core="lstm"), "float32", env.spec.heads)
    members = tuple(network.initial_params(seed, observation_shapes(env)) for seed in (0, 1))
    keys = jax.random.split(jax.random.key(0), 5)
    view = env.reset(keys, None)[1]._replace(first=jax.numpy.zeros((5, 2), bool))
    memory = np.random.default_rng(0).random((5, 2, 1, 16), np.float32)
    matchup = Matchup(np.int32([3, SELF, 8, 3, 3]), None, None, None)
    own = np.zeros((5, 2, 1, 1), np.int32)

    @jax.jit
    def memories(memory):
        pools = [OpponentPool(np.int32([8, 3]), members).stacked(network)]
        _, [after] = opponents.act(
            [network], pools, matchup, env.spec.rivals, view, keys, [memory], own
        )
        return after, [network.act(each, view, keys, memory=memory).memory for each in members]

    after, (eight, three) = jax.device_get(memories(memory))
    expected = [three[0], memory[1], eight[2], three[3], three[4]]
    np.testing.assert_allclose(after, expected, atol=1e-5)
