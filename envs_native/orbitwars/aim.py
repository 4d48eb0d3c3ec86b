"""The intercept solver: when and at what angle a fleet meets a moving body."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from envs_native import sparse
from rtsjax.runtime.ops import barrier, fold, pick

from . import flight
from .constants import BODIES, LAUNCH_GAP
from .flight import Window
from .rules import HORIZON, Board, Orders, Rules, windows

NEVER = HORIZON + 1

Tables = TypeVar("Tables")


class Routes(NamedTuple):
    """[K, BODIES]: where each body could send all its ships, the quickest first."""

    target: jax.Array  # int32
    turns: jax.Array  # int32: the flight time, at most HORIZON
    clear: jax.Array  # bool: it lands within the horizon, with nothing in the way


class _Track(NamedTuple):
    """[1 + HORIZON, ...]: where targets will be."""

    x: jax.Array
    y: jax.Array
    far: jax.Array  # (x^2 + y^2 - radius^2) / 2, or once a target has gone, out of all reach
    radius: jax.Array  # [...]


def _track(sky: Window, bodies: Any = flight.ALL) -> _Track:
    turns = slice(1 + HORIZON)
    # A hair less than the radius, so that rounding cannot turn a touch into a miss.
    (x, y), radius = sky.positions(turns, bodies), sky.radius[bodies] - 0.01
    far = (x * x + y * y - radius * radius) / 2 + sky.absence(turns, bodies)
    return barrier(_Track(x, y, far, radius))


def _first_touch(
    x: jax.Array, y: jax.Array, height: jax.Array, pace: jax.Array, track: _Track
) -> jax.Array:
    """The first turn by whose end a fleet from (x, y) can have reached the tracked body."""
    # |body - start|^2 <= (flown + radius)^2, multiplied out so that a pair costs three products.
    flown = height + pace * jnp.arange(1 + HORIZON)[:, None]
    ours, flown = barrier(((flown**2 - x * x - y * y) / 2, flown))
    turns = jnp.int32(NEVER)
    for k in range(HORIZON, 0, -1):
        inside = ours[k] + track.x[k] * x + track.y[k] * y + track.radius * flown[k] >= track.far[k]
        turns = jnp.where(inside, k, turns)
    return turns


def routes(rules: Rules, board: Board, count: int) -> Routes:
    """The `count` quickest routes from each body. `launch` checks the chosen ones exactly."""
    track, radius = _track(flight.window(board.sky, board.step)), board.sky.radius
    bodies = jnp.arange(BODIES, dtype=jnp.int32)
    x, y, height = track.x[0], track.y[0], radius + LAUNCH_GAP
    pace = flight.speed(board.ships, rules.ship_speed)
    turns = _first_touch(x, y, height, pace, _Track(*(part[..., None] for part in track)))

    # One integer sorts [target, source] by flight time, then by distance, and names the target.
    apart = (x - x[:, None]) ** 2 + (y - y[:, None]) ** 2
    turns = jnp.where(bodies == bodies[:, None], NEVER, turns)
    rank = barrier(turns << 22 | apart.astype(jnp.int32) << 6 | bodies[:, None])

    def next_best(previous: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        # Without a sign, the gap to a rank that is already taken is huge.
        gaps = [(rank[body] - previous - 1).astype(jnp.uint32) for body in range(BODIES)]
        return (previous + 1 + reduce(jnp.minimum, gaps).astype(jnp.int32),) * 2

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
    burnt = flight.burns((x, y), (x + dx - size * ux, y + dy - size * uy))
    away_x, away_y = ux * (height + pace) + x - track.x[1], uy * (height + pace) + y - track.y[1]
    run_over = flight.passes((ux * height, uy * height), (away_x, away_y), radius)
    return barrier(Routes(target, turns, reached & ~(hidden | burnt | run_over)))


def intercept(sky: Window, source: jax.Array, target: jax.Array, pace: jax.Array) -> jax.Array:
    """The angles at which fleets of one game meet their targets."""
    x, y = (part[0] for part in sky.positions(slice(1), source))
    track, height = _track(sky, target), sky.radius[source] + LAUNCH_GAP
    turns = barrier(jnp.minimum(_first_touch(x, y, height, pace, track), HORIZON))

    def offset(k: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        index = k * len(k) + jnp.arange(len(k), dtype=jnp.int32)
        dx, dy = pick(track.x, index) - x, pick(track.y, index) - y
        return dx, dy, jnp.sqrt(dx * dx + dy * dy) - height - pace * k

    # Aim at where the target's centre is when, during that turn, the fleet has come as far.
    (x0, y0, short0), (x1, y1, short1) = offset(turns - 1), offset(turns)
    when = jnp.clip(short0 / jnp.maximum(short0 - short1, 1e-6), 0, 1)
    return jnp.arctan2(y0 + when * (y1 - y0), x0 + when * (x1 - x0))


def _end(sky: Window, body: jax.Array, angle: jax.Array, pace: jax.Array) -> jax.Array:
    return flight.fate(sky, flight.depart(sky, body, angle, pace), sky.step)[0]


def destinations(rules: Rules, boards: Board, angle: jax.Array, ships: jax.Array) -> jax.Array:
    """How the flight from each body [B, BODIES] would end."""

    def one(sky: Window, *fleet: jax.Array) -> jax.Array:
        body, angle, ships = fleet
        return _end(sky, body, angle, flight.speed(ships, rules.ship_speed))

    return _for_launches(one, boards, ships, jnp.zeros_like(ships), angle)


def launch(
    rules: Rules, boards: Board, target: jax.Array, ships: jax.Array
) -> tuple[Orders, jax.Array]:
    """Aim `ships` at `target`, both [B, BODIES], and call off each fleet that would not arrive.

    Also returns the number called off in each game.
    """

    def one(sky: Window, *fleet: jax.Array) -> tuple[jax.Array, jax.Array]:
        body, target, ships = fleet
        pace = flight.speed(ships, rules.ship_speed)
        angle = intercept(sky, body[None], target[None], pace[None])[0]
        return angle, ships * (_end(sky, body, angle, pace) == target)

    angle, sent = _for_launches(one, boards, ships, (jnp.zeros(ships.shape), ships), target)
    orders = Orders(boards.owner[:, None], angle[:, None], sent[:, None])
    return orders, (sent < ships).sum(axis=1, dtype=jnp.int32)


def _for_launches(
    function: Callable[..., Tables], boards: Board, ships: jax.Array, out: Tables, aim: jax.Array
) -> Tables:
    """Write `function(sky, body, aim, ships)` into `out` [B, BODIES], where ships leave."""
    skies = windows(boards)

    def some(out: Tables, found: sparse.Entries) -> Tables:
        game, body, _ = found
        fleets = body, aim[game, body], ships[game, body]
        results = flight.per_fleet(function, skies, game, *fleets)
        return jax.tree.map(lambda table, new: table.at[game, body].set(new), out, results)

    return sparse.for_each(ships > 0, some, out)
