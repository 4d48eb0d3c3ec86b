"""The intercept solver: when and at what angle a fleet meets a moving body."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from envs_native import sparse
from rtsjax.arrays import barrier, fold, pick

from . import flight
from .constants import BODIES, LAUNCH_GAP, SUN_RADIUS
from .rules import HORIZON, Board, Orders, Rules

NEVER = HORIZON + 1


class Routes(NamedTuple):
    """[K, BODIES]: where each body could send all its ships, the quickest first."""

    target: jax.Array  # int32
    turns: jax.Array  # int32: the flight time, at most HORIZON
    clear: jax.Array  # bool: it lands within the horizon, with nothing in the way


class _Track(NamedTuple):
    """[1 + HORIZON, ...]: where targets will be."""

    x: jax.Array
    y: jax.Array
    radius: jax.Array  # Far below zero once a target has gone, so that nothing reaches it.


def _track(board: Board) -> _Track:
    steps = board.step + jnp.arange(1 + HORIZON, dtype=jnp.int32)
    # A hair less than the radius, so that rounding cannot turn a touch into a miss.
    radius = jnp.where(flight.present(board.sky, steps), board.sky.radius - 0.01, -1e4)
    return barrier(_Track(*flight.positions(board.sky, steps), radius))


def _first_touch(
    x: jax.Array, y: jax.Array, height: jax.Array, pace: jax.Array, track: _Track
) -> jax.Array:
    """The first turn by whose end a fleet from (x, y) can have reached the tracked body."""
    turns = jnp.int32(NEVER)
    for k in range(HORIZON, 0, -1):
        reach = height + pace * k + track.radius[k]
        inside = (track.x[k] - x) ** 2 + (track.y[k] - y) ** 2 <= reach * jnp.abs(reach)
        turns = jnp.where(inside, k, turns)
    return turns


def routes(rules: Rules, board: Board, count: int) -> Routes:
    """The `count` quickest routes from each body. `launch` checks the chosen ones exactly."""
    track, radius, bodies = _track(board), board.sky.radius, jnp.arange(BODIES, dtype=jnp.int32)
    x, y, height = track.x[0], track.y[0], radius + LAUNCH_GAP
    pace = flight.speed(board.ships, rules.ship_speed)
    turns = _first_touch(x, y, height, pace, _Track(*(part[..., None] for part in track)))

    # One integer sorts [target, source] by flight time, then by distance, and names the target.
    apart = (x - x[:, None]) ** 2 + (y - y[:, None]) ** 2
    turns = jnp.where(bodies == bodies[:, None], NEVER, turns)
    rank = barrier(turns << 22 | apart.astype(jnp.int32) << 6 | bodies[:, None])

    def next_best(previous: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        return (fold(jnp.minimum, jnp.where(rank > previous, rank, 2**30)),) * 2

    best = lax.scan(next_best, jnp.zeros_like(bodies), length=count)[1]
    target, turns, reached = best & 63, jnp.minimum(best >> 22, HORIZON), best >> 22 < NEVER

    dx, dy = pick(track.x, turns * BODIES + target) - x, pick(track.y, turns * BODIES + target) - y
    size = pick(radius, target)
    distance = jnp.where(reached, jnp.sqrt(dx * dx + dy * dy), 1e4)
    shadow = jnp.sqrt(jnp.maximum(distance**2 - size**2, 0))
    distance, shadow, ux, uy = barrier((distance, shadow, dx / distance, dy / distance))
    # A fleet passes a nearer body just when it would have met it, so that body casts its shadow
    # from its own meeting point.
    aligned = ux * dx[:, None] + uy * dy[:, None] > shadow[:, None]
    hidden = fold(jnp.logical_or, aligned & (distance[:, None] < distance))
    burnt = flight.closest(x, y, x + dx - size * ux, y + dy - size * uy) < SUN_RADIUS**2
    away_x, away_y = ux * (height + pace) + x - track.x[1], uy * (height + pace) + y - track.y[1]
    run_over = flight.closest(ux * height, uy * height, away_x, away_y) <= radius**2
    return barrier(Routes(target, turns, reached & ~(hidden | burnt | run_over)))


def intercept(rules: Rules, board: Board, target: jax.Array, ships: jax.Array) -> jax.Array:
    """The angle from each body [BODIES] at which `ships` meet its `target`."""
    track = _track(board)
    x, y, height = track.x[0], track.y[0], board.sky.radius + LAUNCH_GAP
    pace = flight.speed(ships, rules.ship_speed)
    rows = jnp.arange(1 + HORIZON, dtype=jnp.int32)[:, None] * BODIES
    track = _Track(*(pick(part, rows + target) for part in track))
    turns = barrier(jnp.minimum(_first_touch(x, y, height, pace, track), HORIZON))

    def offset(k: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        index = k * BODIES + jnp.arange(BODIES, dtype=jnp.int32)
        dx, dy = pick(track.x, index) - x, pick(track.y, index) - y
        return dx, dy, jnp.sqrt(dx * dx + dy * dy) - height - pace * k

    # Aim at where the target's centre is when, during that turn, the fleet has come as far.
    (x0, y0, short0), (x1, y1, short1) = offset(turns - 1), offset(turns)
    when = jnp.clip(short0 / jnp.maximum(short0 - short1, 1e-6), 0, 1)
    return jnp.arctan2(y0 + when * (y1 - y0), x0 + when * (x1 - x0))


def launch(
    rules: Rules, boards: Board, target: jax.Array, ships: jax.Array
) -> tuple[Orders, jax.Array]:
    """Aim `ships` at `target`, both [B, BODIES], and call off each fleet that would not arrive.

    Also returns the number called off in each game.
    """
    angle = jax.vmap(lambda *game: intercept(rules, *game))(boards, target, ships)
    pace = flight.speed(ships, rules.ship_speed)
    courses = jax.vmap(flight.depart)(boards.sky, boards.step, angle, pace)

    def check(arrives: jax.Array, game: jax.Array, body: jax.Array) -> jax.Array:
        course = jax.tree.map(lambda leaf: leaf[game, body], courses)
        end, _ = flight.fates(boards.sky, boards.step, game, course, boards.step[game])
        return arrives.at[game, body].set(end == target[game, body])

    wanted = ships > 0
    arrives = sparse.for_each(wanted, check, wanted, sparse.chunk_size(len(ships)))
    orders = Orders(boards.owner[:, None], angle[:, None], (arrives * ships)[:, None])
    return orders, (wanted & ~arrives).sum(axis=1, dtype=jnp.int32)
