"""A game with one choice, whose worth shows only some turns later."""

from dataclasses import dataclass, replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toy import Toy

from rtsjax import UserError, evaluate
from rtsjax.env import Head, Observation, Outcome, observation_shapes
from rtsjax.nets.config import Model, Search
from rtsjax.nets.network import Network
from rtsjax.nets.search import Searcher

GAMES = 8
DOOR = Head("door", "choice", ("plain", "gold", "lead"), prior=(0.1,))


@dataclass(eq=False)
class Doors(Toy):
    """Each player keeps its first choice. After three turns, gold beats the others.

    From the second turn on a player sees 1 behind `lead`, which the critic mistakes for a lead.
    """

    spec = replace(Toy.spec, heads=(DOOR,))

    def imagine(self, known, action):
        turn, doors = known
        doors = jnp.where(turn[:, None] == 0, action[:, :, 0, 0], doors)
        gold, done = doors == 1, turn == 2
        valid = jnp.stack([turn <= 2] * 2, axis=1)
        place = 1 + (gold < gold[:, ::-1])
        outcome = Outcome(None, valid, valid & done[:, None], place, None, done, {})
        return (turn + 1, doors), self.view((doors == 2) & (turn[:, None] >= 1)), outcome

    def view(self, lead):
        shapes = observation_shapes(Toy())
        view = jax.tree.map(lambda x: jnp.ones((len(lead), *x.shape[1:]), x.dtype), shapes)
        seats = jnp.zeros_like(view.seats).at[:, :, 0, 1].set(lead.astype(jnp.float32))
        return view._replace(owner=0 * view.owner, seats=seats)


class Trusting(Network):
    """It plays its prior, and its log-odds of winning are what the game shows."""

    def __call__(self, view: Observation, **options):
        return super().__call__(view, **options)._replace(win_logit=view.seats[:, :, 0, 1])


ENV = Doors()
NETWORK = Trusting(Model(width=4, depth=1, head_width=4), "float32", ENV.spec.heads)


@cache
def compiled(prior, players=None):
    best = Searcher(ENV, NETWORK, Search(depth=1, actions=3, prior=prior, players=players)).best
    params = jax.tree.map(np.zeros_like, NETWORK.initial_params(0, ENV.view(np.zeros((1, 2)))))
    return jax.jit(best), params


def search(depth, odds=0, prior=0.003, players=None):
    """The first seat's doors. Its draws step evenly through each option's share."""
    best, params = compiled(prior, players)
    known = np.zeros(GAMES, np.int32), np.zeros((GAMES, 2), np.int32)
    noise = np.broadcast_to(np.linspace(0, 1, 12, False, dtype="f"), (1, 1, 2, GAMES, 12)).T
    first = np.tile([True, False], (GAMES, 1))
    action, _ = best(params, known, ENV.view(np.full((GAMES, 2), odds)), None, first, noise, depth)
    assert not action[:, 1].any()
    return {DOOR.options[door] for door in action[:, 0].ravel()}


@pytest.mark.parametrize(("depth", "door"), [(1, "plain"), (2, "lead"), (3, "gold"), (9, "gold")])
def test_it_takes_the_action_that_looks_best_so_far_ahead(depth, door):
    """At depth 3, gold is worth 3 / 6, and lead 2 tanh(1 / 2) / 6."""
    assert search(depth) == {door}


def test_the_prior_outweighs_a_small_gain():
    """Gold is worth a half more, and is less likely by 0.1 in logs."""
    assert (search(3, prior=4.9), search(3, prior=5.1)) == ({"gold"}, {"plain"})


def test_a_decided_game_is_not_searched():
    assert search(3, odds=6) == search(3, odds=-6) == {"plain"}


def test_a_game_with_too_many_players_left_is_not_searched():
    assert (search(3, players=1), search(3, players=2)) == ({"plain"}, {"gold"})


def test_each_seat_of_an_agent_searches_for_itself():
    seats = np.array([[True, True], [False, True], [False, False]])
    known = np.zeros(3, np.int32), np.zeros((3, 2), np.int32)
    overrule = jax.jit(Searcher(ENV, NETWORK, Search(depth=3, actions=16)).overrule)
    keys, others = jax.random.split(jax.random.key(0), 3), np.full((3, 2, 1, 1), 2, np.int32)
    action = overrule(compiled(0.003)[1], known, ENV.view(0 * seats), None, seats, keys, others)
    assert action[..., 0, 0].tolist() == [[1, 1], [2, 1], [2, 2]]


def test_an_env_that_cannot_imagine_is_refused():
    with pytest.raises(UserError, match="search needs an env that can play a position forward"):
        Searcher(Toy(), NETWORK, Search(depth=1))


def test_a_bot_cannot_search(toy_configs, capsys):
    assert evaluate.main(["env=toy", "agents=[idle,idle]", "search.depth=1"]) == 2
    assert "search.* is for the first agent, and idle is no policy" in capsys.readouterr().err
