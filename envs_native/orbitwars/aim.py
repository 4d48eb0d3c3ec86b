"""The intercept solver: when and at what angle a fleet meets a moving body."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.runtime import ops
from rtsjax.runtime.ops import Lanes, barrier, reduce_rows, take_flat

from . import flight
from .constants import BODIES, LAUNCH_GAP, PLANETS
from .flight import WINDOW, Airspace, Flight, Window
from .rules import HORIZON, Board, FleetOrders, Rules, windows

NEVER = HORIZON + 1
LANES = 128  # Sources that a CPU works on at a time.


class Routes(NamedTuple):
    """[B, K, BODIES]: where each body could send all its ships, the quickest first."""

    code: jax.Array  # int32: the three properties in one number, so that a route costs one look-up

    @property
    def target(self) -> jax.Array:
        return self.code & 63

    @property
    def clear(self) -> jax.Array:
        """It lands within the horizon, with nothing in the way."""
        return self.code & 64 > 0

    @property
    def turns(self) -> jax.Array:
        """The flight time, from 1 to HORIZON."""
        return 1 + (self.code >> 7)


class Blocked(NamedTuple):
    """int32 [B, BODIES]: each body's launch that was called off. 0 ships is none."""

    target: jax.Array
    ships: jax.Array


class Launches(NamedTuple):
    orders: FleetOrders
    blocked: Blocked
    flights: Flight | None = None  # [B, BODIES]: given if all are aimed, and so known to land


class _Track(NamedTuple):
    """Where targets will be, in rows for now and each turn of the window."""

    x: Any  # Out of all reach once the target has gone.
    y: Any
    radius: jax.Array


def _track(window: Window) -> _Track:
    # A hair less than the radius, so that rounding cannot turn a touch into a miss.
    return barrier(_Track(window.x + window.absence, window.y, window.radius - 0.01))


def _first_touch(
    track: _Track, x: jax.Array, y: jax.Array, height: jax.Array, speed: jax.Array
) -> jax.Array:
    """The first turn by whose end a fleet from (x, y) can have reached the tracked body."""
    start = height + track.radius
    later = slice(1, 1 + HORIZON)

    def touches(turn: jax.Array, target_x: jax.Array, target_y: jax.Array) -> jax.Array:
        return (target_x - x) ** 2 + (target_y - y) ** 2 <= (start + speed * (turn + 1)) ** 2

    return 1 + ops.first_true(touches, track.x[later], track.y[later])


def sources(boards: Board) -> jax.Array:
    """bool [B, BODIES]: those that can launch."""
    return (boards.owner >= 0) & (boards.ships > 0)


def routes(rules: Rules, boards: Board, count: int) -> Routes:
    """The `count` quickest routes from each source. `launch` checks the chosen ones exactly.

    Other bodies get the first bodies as targets, none of them clear.
    """
    ahead = windows(boards)
    able = sources(boards)
    # Not the tracks': a comet that leaves next turn still sweeps to the end of its path.
    moves = barrier([part[:, turn] for turn in (0, 1) for part in (ahead.x, ahead.y)])
    search = partial(_routes, rules, boards, jax.vmap(_track)(ahead), moves, count)
    found = ops.map_where(able, search, lanes=LANES, axis=2)
    return Routes(jnp.where(able[:, None], found, jnp.arange(count, dtype=jnp.int32)[:, None]))


def _routes(
    rules: Rules, boards: Board, tracks: _Track, moves: list[jax.Array], count: int, lanes: Lanes
) -> jax.Array:
    """The codes [K, lanes]."""
    x, y, next_x, next_y = map(lanes.read, moves)
    radius = lanes.read(boards.sky.radius)
    speed = barrier(flight.speed(lanes.read(boards.ships), rules.ship_speed))
    height = radius + LAUNCH_GAP
    # Row by row, a lane's look-ups fuse with the search. Whole, each track would be copied.
    rows = _Track(jnp.unstack(tracks.x, axis=1), jnp.unstack(tracks.y, axis=1), tracks.radius)
    best = ops.smallest(lanes.map(_ranks, rows, lanes.column, x, y, height, speed), count)
    target = best & 63
    turns = jnp.minimum(best >> 22, HORIZON)
    reached = best >> 22 < NEVER

    meeting = (lanes.row * (1 + WINDOW) + turns) * BODIES + target
    dx, dy = take_flat(tracks.x, meeting) - x, take_flat(tracks.y, meeting) - y
    size = take_flat(boards.sky.radius, lanes.row * BODIES + target)
    distance = jnp.where(reached, jnp.sqrt(dx * dx + dy * dy), 1e4)
    shadow = jnp.sqrt(jnp.maximum(distance**2 - size**2, 0))
    distance, shadow, ux, uy = barrier((distance, shadow, dx / distance, dy / distance))

    def hides(dx: jax.Array, dy: jax.Array, shadow: jax.Array, nearer: jax.Array) -> jax.Array:
        # A fleet passes a nearer body just when it would have met it, so that body casts its shadow
        # from its own meeting point.
        return (ux * dx + uy * dy > shadow) & (nearer < distance)

    others = (part[:, None] for part in (dx, dy, shadow, distance))
    hidden = reduce_rows(jnp.logical_or, hides, *others)
    burnt = flight.burns((x, y), (x + dx - size * ux, y + dy - size * uy))
    away_x, away_y = ux * (height + speed) + x - next_x, uy * (height + speed) + y - next_y
    run_over = flight.passes((ux * height, uy * height), (away_x, away_y), radius**2)
    return (turns - 1) << 7 | (reached & ~(hidden | burnt | run_over)) << 6 | target


def _ranks(track: _Track, source: jax.Array, x: jax.Array, y: jax.Array, *fleet: Any) -> jax.Array:
    """One integer sorts a source's targets by flight time, then by distance, and names them."""
    bodies = jnp.arange(BODIES, dtype=jnp.int32)
    turns = jnp.where(bodies == source, NEVER, _first_touch(track, x, y, *fleet))
    apart = jnp.minimum((x - track.x[0]) ** 2 + (y - track.y[0]) ** 2, 2**16 - 1)
    return turns << 22 | apart.astype(jnp.int32) << 6 | bodies


def intercept(airspace: Airspace, lanes: Lanes, target: jax.Array, speed: jax.Array) -> jax.Array:
    """The angles at which fleets from the lanes' bodies meet their targets."""
    ahead = airspace.windows
    x, y, height = airspace.start(lanes, lanes.column)
    moments = lanes.row * (1 + WINDOW) + jnp.arange(1 + HORIZON)[:, None]
    cells = moments * BODIES + target
    radius = take_flat(ahead.radius, lanes.row * BODIES + target)
    # A target that is a comet may go. No other can.
    gone = take_flat(ahead.absence[..., -1], moments) * (target >= PLANETS)
    path = take_flat(ahead.x, cells), take_flat(ahead.y, cells)
    own = Window(ahead.step, *path, absence=gone, radius=radius)
    turns = _first_touch(_track(own), x, y, height=height, speed=speed)
    turns = barrier(jnp.minimum(turns, HORIZON))

    def offset(k: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        cell = cells[0] + k * BODIES
        dx, dy = take_flat(ahead.x, cell) - x, take_flat(ahead.y, cell) - y
        return dx, dy, jnp.sqrt(dx * dx + dy * dy) - height - speed * k

    # Aim at where the target's centre is when, during that turn, the fleet has come as far.
    (x0, y0, short0), (x1, y1, short1) = offset(turns - 1), offset(turns)
    when = jnp.clip(short0 / jnp.maximum(short0 - short1, 1e-6), 0, 1)
    return jnp.arctan2(y0 + when * (y1 - y0), x0 + when * (x1 - x0))


def angles(rules: Rules, boards: Board, target: jax.Array, ships: jax.Array) -> jax.Array:
    """The angles that send `ships` to `target`, both [B, BODIES], whatever may be in the way."""
    airspace = Airspace(windows(boards))

    def solve(lanes: Lanes) -> jax.Array:
        speed = flight.speed(lanes.read(ships), rules.ship_speed)
        return intercept(airspace, lanes, lanes.read(target), speed=speed)

    return ops.map_where(ships > 0, solve, lanes=96)


def follow(rules: Rules, boards: Board, angle: jax.Array, ships: jax.Array) -> Flight:
    """The flight from each body [B, BODIES] that `ships` leave."""
    airspace = Airspace(windows(boards))

    def fly(lanes: Lanes) -> Flight:
        speed = flight.speed(lanes.read(ships), rules.ship_speed)
        return airspace.launch(lanes, lanes.column, angle=lanes.read(angle), speed=speed)

    return ops.map_where(ships > 0, fly, lanes=16)


def launch(rules: Rules, boards: Board, target: jax.Array, ships: jax.Array) -> Launches:
    """Aim `ships` at `target`, both [B, BODIES], and call off each fleet that would not arrive."""
    airspace = Airspace(windows(boards))

    def aim_and_fly(lanes: Lanes) -> tuple[jax.Array, Flight]:
        speed = barrier(flight.speed(lanes.read(ships), rules.ship_speed))
        angle = intercept(airspace, lanes, lanes.read(target), speed=speed)
        return angle, airspace.launch(lanes, lanes.column, angle=angle, speed=speed)

    angle, flights = ops.map_where(ships > 0, aim_and_fly, lanes=16)
    sent = ships * (flights.end == target)
    orders = FleetOrders(boards.owner[:, None], angle[:, None], sent[:, None])
    return Launches(orders, Blocked(target, ships - sent), flights)
