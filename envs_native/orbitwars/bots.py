"""Built-in players. Each gives an angle and a number of ships for every body [B, BODIES]."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from rtsjax.runtime import ops

from . import aim, flight, lookahead
from .constants import BODIES, ORBIT_LIMIT
from .rules import Board, Rules

Bot = Callable[[Rules, Board, jax.Array], tuple[jax.Array, jax.Array]]


def _half(board: Board) -> jax.Array:
    return jnp.where(board.ships >= 40, board.ships // 2, 0)


def _distances(board: Board) -> jax.Array:
    x, y = ops.barrier(flight.positions(board.sky, board.step))
    return jnp.sqrt((x - x[:, None]) ** 2 + (y - y[:, None]) ** 2)


@partial(jax.vmap, in_axes=(None, 0, 0))
def random(rules: Rules, board: Board, key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Kaggle's `random`: half of any garrison of 40 or more, in any direction."""
    return jax.random.uniform(key, (BODIES,), maxval=2 * jnp.pi), _half(board)


@partial(jax.vmap, in_axes=(None, 0, 0))
def starter(rules: Rules, board: Board, key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Kaggle's `starter`: the same half, at the nearest foreign body outside the orbits."""
    x, y = flight.positions(board.sky, board.step)
    outer = jnp.sqrt(x * x + y * y) + board.sky.radius >= ORBIT_LIMIT  # Far comets count too.
    allowed = outer & flight.present(board.sky, board.step) & (board.owner != board.owner[:, None])
    target = jnp.where(allowed, _distances(board), jnp.inf).argmin(axis=1)
    return jnp.arctan2(y[target] - y, x[target] - x), allowed.any(axis=1) * _half(board)


def scripted(rules: Rules, boards: Board, keys: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Takes or saves what pays back soonest, and moves idle ships towards the enemy."""
    analysis = lookahead.analyse(rules, boards, targets=16)

    def land(lanes: ops.Lanes) -> lookahead.Landing:
        routes = aim.Routes(lanes.read(analysis.routes.code, axis=2))
        return lookahead.landing(boards, analysis, lanes, routes)

    at = ops.map_where(aim.sources(boards), land, lanes=aim.LANES, axis=2)
    script = jax.vmap(partial(_script, rules), in_axes=(0, lookahead.GAME_AXES, 0))
    target, ships = script(boards, analysis, at)
    return aim.angles(rules, boards, target=target, ships=ships), ships


def _script(
    rules: Rules, board: Board, analysis: lookahead.RouteAnalysis, at: lookahead.Landing
) -> tuple[jax.Array, jax.Array]:
    """Each body's target, and the ships for it."""
    target, turns, clear = analysis.routes.target, analysis.routes.turns, analysis.routes.clear
    future = analysis.future
    seat, ships = board.owner, board.ships
    production = board.production[target]
    life = lookahead.life(rules, board)
    bodies = jnp.arange(BODIES)

    ours = at.owner == seat
    last = future.owner[-1][target]  # The owner at the end of the forecast.
    left = ships + jnp.where(ours, at.garrison, -at.garrison)
    wins = (last != seat) & (left > 0) & (left + at.friends_later > at.foes_later + at.rescue / 2)
    price = jnp.where(at.owner < 0, at.garrison, 0)
    pays = production * (life[target] - turns) > price
    worth = production * jnp.where(last >= 0, 2, 1) / (turns + price / 4 + 2)
    worth = jnp.where(clear & wins & pays, worth, 0)
    # Of a player's planets that want the same target, only the best placed one goes.
    choice = target[worth.argmax(axis=0), bodies]
    best = worth.max(axis=0)
    best += 1e-4 * (best > 0) * bodies
    better = (choice == choice[:, None]) & (seat == seat[:, None]) & (best > best[:, None])
    attacks = (best > 0) & ~better.any(axis=1)

    front = jnp.where((seat >= 0) & (seat != seat[:, None]), _distances(board), 200).min(axis=1)
    leaving = life <= 2
    advance = front - front[target] - turns + 200 * leaving
    advance = jnp.where(clear & ours & (last == seat) & (life[target] > 40), advance, 0)
    moves = (advance.max(axis=0) > 3) & ((ships >= 25) | leaving)
    choice = jnp.where(attacks, choice, target[advance.argmax(axis=0), bodies])

    spare = jnp.where(future.owner == board.owner, future.ships, 0).min(axis=0)
    free = (spare >= board.ships) | (future.owner[2] != board.owner) | leaving
    return choice, ((attacks | moves) & free) * board.ships


BOTS: dict[str, Bot] = {"random": random, "starter": starter, "scripted": scripted}
