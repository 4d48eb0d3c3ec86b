"""Snapshots of a land war in which the scripted bot plays every seat."""

from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.tiles import moments

from . import bots, rules
from .base_env import OpenFrontBase
from .maps import Terrain
from .rules import WarBoard
from .scene import TICKS_A_MINUTE, SeatOrders
from .to_scene import to_scene, to_tile_map


def generate(
    env: OpenFrontBase, terrain: Terrain, capacity: int, seed: int, count: int
) -> np.ndarray:
    """The tile map at `count` moments, or fewer if somebody wins."""
    keys = jax.random.split(jax.random.key(seed))
    board = _spawned(terrain, keys[0], seats=env.seats, tribes=env.bots, capacity=capacity)
    snapshots = []
    for steps in pairwise([0, *moments(env.minutes * TICKS_A_MINUTE // env.ticks, count)]):
        board, tile_map = _run(board, terrain, keys[1], steps, seats=env.seats, ticks=env.ticks)
        snapshots.append(np.asarray(tile_map))
        if board.winner:
            break
    return np.stack(snapshots)


def scripted_orders(board: WarBoard, terrain: Terrain, key: jax.Array, seats: int) -> SeatOrders:
    return bots.scripted(to_scene(board, terrain, seats, units=1), terrain, key)


@partial(jax.jit, static_argnames=("seats", "tribes", "capacity"))
def _spawned(terrain: Terrain, key: jax.Array, seats: int, tribes: int, capacity: int) -> WarBoard:
    keys = jax.random.split(key)
    board = rules.start(keys[0], terrain, jnp.ones(seats, bool), tribes, capacity)
    return rules.spawn(board, terrain, scripted_orders(board, terrain, keys[1], seats))


@partial(jax.jit, static_argnames=("seats", "ticks"))
def _run(
    board: WarBoard, terrain: Terrain, key: jax.Array, steps: tuple, seats: int, ticks: int
) -> tuple[WarBoard, jax.Array]:
    def step(number: jax.Array, board: WarBoard) -> WarBoard:
        keys = jax.random.split(jax.random.fold_in(key, number))
        orders = scripted_orders(board, terrain, keys[0], seats)
        return rules.step(board, terrain, orders, keys[1], ticks)

    board = jax.lax.fori_loop(steps[0], steps[1], step, board)
    return board, to_tile_map(board, terrain)
