"""Snapshots of a land war in which the scripted bot plays every seat."""

from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.tiles import moments

from . import bots, rules, staging
from .game import TICKS_A_MINUTE, Game
from .maps import Terrain
from .rules import Board
from .scene import Orders


def generate(game: Game, terrain: Terrain, capacity: int, seed: int, count: int) -> np.ndarray:
    """It ends early if somebody wins."""
    keys, snapshots = jax.random.split(jax.random.key(seed)), []
    board = _open(terrain, keys[0], game.seats, game.bots, capacity)
    for steps in pairwise([0, *moments(game.minutes * TICKS_A_MINUTE // game.ticks, count)]):
        board, chart = _run(board, terrain, keys[1], steps, game.seats, game.ticks)
        snapshots.append(np.asarray(chart))
        if board.winner:
            break
    return np.stack(snapshots)


@partial(jax.jit, static_argnums=(2, 3, 4))
def _open(terrain: Terrain, key: jax.Array, seats: int, tribes: int, capacity: int) -> Board:
    keys = jax.random.split(key)
    board = rules.start(keys[0], terrain, jnp.ones(seats, bool), tribes, capacity)
    return rules.spawn(board, terrain, _orders(board, terrain, keys[1], seats))


@partial(jax.jit, static_argnums=(4, 5))
def _run(
    board: Board, terrain: Terrain, key: jax.Array, steps: tuple[int, int], seats: int, ticks: int
) -> tuple[Board, jax.Array]:
    def step(number: jax.Array, board: Board) -> Board:
        keys = jax.random.split(jax.random.fold_in(key, number))
        orders = _orders(board, terrain, keys[0], seats)
        return rules.step(board, terrain, orders, keys[1], ticks, rules.LONGEST * TICKS_A_MINUTE)

    board = jax.lax.fori_loop(*steps, step, board)
    return board, staging.chart(board, terrain)


def _orders(board: Board, terrain: Terrain, key: jax.Array, seats: int) -> Orders:
    return bots.scripted(staging.scene(board, terrain, seats, 1), terrain, key)
