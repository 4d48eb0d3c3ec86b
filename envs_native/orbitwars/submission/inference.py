"""From what Kaggle tells a player to its launches: the function that a submission traces."""

import copy
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from envs_native.orbitwars import flight, maps, rules
from envs_native.orbitwars.constants import SEATS
from envs_native.orbitwars.env import OrbitWars
from envs_native.orbitwars.rules import Board, Fleets, Rules
from rtsjax.env import Tree
from rtsjax.nets.network import Network

from .observation import Position

CHUNK = 64  # Fleets followed at a time. NumPy pays by the operation, more than by the element.


class Choice(NamedTuple):
    """By body. Every seat gets an action, but only the position's player launches."""

    angle: jax.Array
    ships: jax.Array
    target: jax.Array  # A body, or -1 for a policy that picks raw angles.
    action: jax.Array  # [BODIES, heads]
    acts: jax.Array  # bool: there was something to decide
    memory: jax.Array  # [1, 1, SEATS, ...]: for the next turn; empty if the policy has no core


def rebuild(positions: Position) -> Board:
    """A batch of boards, whose calendars are booked as the rules would have booked them."""
    boards = jax.vmap(_board)(positions)
    airspace = flight.Airspace(rules.windows(boards))
    return rules.settle(boards, airspace, boards.fleets.until >= 0, CHUNK)


def _board(position: Position) -> Board:
    level = maps.Map(
        offset=position.offset,
        radius=position.radius,
        orbits=position.orbits,
        production=position.production,
        ships=jnp.zeros_like(position.production),
        spin=position.spin,
        home=jnp.int32(0),
        comets=maps.Comets(None, None, None),
    )
    board = rules.start(level, position.players, len(position.fleets))
    (x, y, angle), (owner, ships) = position.fleets.T, position.cargo.T
    pace, now = flight.speed(ships, position.ship_speed), jnp.full_like(ships, position.step)
    return board._replace(
        step=position.step,
        sky=board.sky._replace(
            comet_path=position.comet_path,
            comet_start=position.comet_start,
            comet_length=position.comet_length,
        ),
        owner=position.owner,
        ships=position.ships,
        flying=position.flying,
        fleets=Fleets(
            course=flight.Course(x, y, jnp.cos(angle) * pace, jnp.sin(angle) * pace),
            owner=owner.astype(jnp.int8),
            ships=ships,
            born=now,
            end=jnp.full_like(now, flight.FLYING, jnp.int8),
            until=jnp.where(ships > 0, now, -1),
        ),
    )


def blank_memory(network: Network) -> np.ndarray:
    """What one game starts from. Passing None instead would cost a second compilation."""
    memory = network.memory_for((1, 1, SEATS))
    return np.zeros((1, 0), np.float32) if memory is None else np.asarray(memory)


def decide(
    env: OrbitWars,
    network: Network,
    params: Tree,
    position: Position,
    memory: jax.Array,
    noise: jax.Array,
    temperature: jax.Array,
) -> Choice:
    """`noise` is uniform, [BODIES, heads]. The rules are the position's, not the env's."""
    env = copy.copy(env)
    env.rules = Rules(position.episode_steps, position.ship_speed)
    boards = rebuild(jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], position))
    view = env.observe(boards)
    decision: Tree = network.apply(
        {"params": params}, view, noise=noise[None, None], temperature=temperature, memory=memory
    )
    own = (position.owner == position.player)[:, None]
    orders = env.orders(boards, own * decision.action).orders
    action = decision.action[0, 0]
    target = action[:, 0] - 1 if network.heads[0].kind == "pointer" else action[:, 0] * 0 - 1
    angle, ships = orders.angle[0, 0], orders.ships[0, 0]
    return Choice(angle, ships, target, action, view.acts[0, 0], decision.memory)
