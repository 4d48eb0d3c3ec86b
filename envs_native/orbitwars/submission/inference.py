"""From what Kaggle tells a player to its launches: the function that a submission traces."""

import copy
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from envs_native.orbitwars.constants import BODIES, SEATS
from envs_native.orbitwars.kaggle.boards import rebuild
from envs_native.orbitwars.rules import Rules
from envs_native.orbitwars.simulator import OrbitWarsSimulator
from envs_native.orbitwars.standalone.observation import ParsedObservation
from rtsjax.env import Tree
from rtsjax.nets.config import Search
from rtsjax.nets.network import Network
from rtsjax.nets.search import Searcher


class TurnOutput(NamedTuple):
    """By body. Every seat gets an action, but only the observing player launches."""

    angle: jax.Array
    ships: jax.Array
    target: jax.Array  # A body, or -1 for a policy that picks raw angles.
    action: jax.Array  # [BODIES, heads]
    acts: jax.Array  # bool: there was something to decide
    searched: jax.Array  # The turns that a search played forward.
    memory: jax.Array  # [1, 1, SEATS, ...]: for the next turn; empty if the policy has no core


def blank_memory(network: Network) -> np.ndarray:
    """What one game starts from. Passing None instead would cost a second compilation."""
    memory = network.memory_for((1, 1, SEATS))
    return np.zeros((1, 0), np.float32) if memory is None else np.asarray(memory)


def noise_shape(network: Network, search: Search) -> tuple[int, ...]:
    return search.draws, BODIES, len(network.heads)


def decide(
    env: OrbitWarsSimulator,
    network: Network,
    search: Search,
    params: Tree,
    parsed: ParsedObservation,
    memory: jax.Array,
    noise: jax.Array,
    temperature: jax.Array,
    depth: jax.Array,
) -> TurnOutput:
    """`noise` is uniform. The rules are the observation's, not the env's.

    If `search` has any depth, this turn's is `depth`, and at 0 the policy plays alone.
    """
    env = copy.copy(env)
    env.rules = Rules(parsed.episode_steps, parsed.ship_speed)
    boards = rebuild(jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], parsed))
    view = env.observe(boards)
    noise = noise[:, None, None]
    remembered = memory if network.recurrent else None
    output = network.decide(params, view, noise[0], temperature, remembered)
    action, searched = alone = output.action, jnp.zeros_like(depth)
    if search.depth:
        player = (parsed.player == jnp.arange(SEATS))[None]
        best = partial(Searcher(env, network, search).best, params, boards, view)
        action, searched = jax.lax.cond(
            depth > 0, lambda: best(remembered, player, noise, depth), lambda: alone
        )
    own = (parsed.owner == parsed.player)[:, None]
    orders = env.orders(boards, own * action).orders
    action = action[0, 0]
    target = action[:, 0] - 1 if network.heads[0].kind == "pointer" else action[:, 0] * 0 - 1
    angle, ships = orders.angle[0, 0], orders.ships[0, 0]
    memory = memory if output.memory is None else output.memory
    return TurnOutput(angle, ships, target, action, view.acts[0, 0], searched, memory)
