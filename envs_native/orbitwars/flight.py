"""Geometry: where bodies will be, and how a fleet's flight ends. The sun is the origin."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from rtsjax.runtime.ops import Lanes, barrier, take_flat

from .constants import BODIES, CENTRE, LAUNCH_GAP, PLANETS, SUN_RADIUS

WINDOW = 24  # Turns of a flight that are worked out at a time.

# A flight ends on a body, in the sun or off the edge, or it outlasts the window.
SUN, EDGE, FLYING = BODIES, BODIES + 1, BODIES + 2
ENDS = FLYING + 1
ALL, COMETS = slice(None), slice(PLANETS, None)

Point = tuple[jax.Array, jax.Array]
Collision = tuple[jax.Array, jax.Array]  # The `end` and `until` of a `Flight`.


class Bodies(NamedTuple):
    """The planets and comets, as far as players know them. It holds no future comet."""

    x: jax.Array  # float [BODIES]: planets at step 0; for comets, their quarter turn
    y: jax.Array  # float [BODIES]
    radius: jax.Array  # float [BODIES]: 0 for padding
    orbits: jax.Array  # bool [BODIES]
    spin: jax.Array  # float: radians per turn
    comet_path: jax.Array  # float [COMET_PATH, 2]
    comet_start: jax.Array  # int32: the step of the path's first point
    comet_length: jax.Array  # int32


class Trajectory(NamedTuple):
    """A fleet's straight line. Positions are start + age * velocity, so errors do not add up."""

    x: jax.Array
    y: jax.Array
    vx: jax.Array
    vy: jax.Array


class Flight(NamedTuple):
    trajectory: Trajectory
    end: jax.Array  # int32: a body, SUN, EDGE or FLYING
    until: jax.Array  # int32: the turn of that end, or the last turn searched


class Window(NamedTuple):
    """Some of a game's bodies, now and after each of the next `WINDOW` turns."""

    step: jax.Array
    x: jax.Array  # float [1 + WINDOW, bodies]
    y: jax.Array  # float [1 + WINDOW, bodies]
    absence: jax.Array  # 0 while a body is there, and else huge. XLA vectorises a mask less well.
    radius: jax.Array  # float [bodies]


class _Sweep(NamedTuple):
    """Each body's move in each turn, [WINDOW, bodies]. Read once, so that no fleet copies it."""

    step: jax.Array
    start: Point
    end: Point
    limit: jax.Array  # The squared radius, or -1 where no fleet can land.


def window(sky: Bodies, step: jax.Array, bodies: slice = ALL) -> Window:
    steps = step + jnp.arange(1 + WINDOW, dtype=jnp.int32)
    gone, comet, padding = barrier(
        [1e9 * flag for flag in (~present(sky, steps)[:, -1:], is_comet(), sky.radius <= 0)]
    )
    absence = gone * comet[bodies] + padding[bodies]
    return Window(step, *positions(sky, steps, bodies), absence=absence, radius=sky.radius[bodies])


def is_comet() -> jax.Array:
    return jnp.arange(BODIES) >= PLANETS


def present(sky: Bodies, steps: jax.Array) -> jax.Array:
    """bool [..., BODIES]: which bodies exist at the given steps."""
    age = (steps - sky.comet_start)[..., None]
    return (sky.radius > 0) & (~is_comet() | ((age >= 0) & (age < sky.comet_length)))


def positions(sky: Bodies, steps: jax.Array, bodies: slice = ALL) -> Point:
    """x and y, [..., bodies], at the given steps. A comet rests at the end of its path."""
    angle = sky.spin * jnp.maximum(steps - 1, 0)  # Nothing moves in the first turn.
    age = jnp.clip(steps - sky.comet_start, 0, jnp.maximum(sky.comet_length - 1, 0))
    # A body's place at the start is multiplied by a complex number.
    real, imaginary = (take_flat(sky.comet_path, 2 * age + part)[..., None] for part in (0, 1))
    if bodies != COMETS:
        cos, sin = (part[..., None] for part in barrier((jnp.cos(angle), jnp.sin(angle))))
        real = jnp.where(is_comet(), real, jnp.where(sky.orbits, cos, 1))
        imaginary = jnp.where(is_comet(), imaginary, jnp.where(sky.orbits, sin, 0))
    x, y = sky.x[bodies], sky.y[bodies]
    return x * real - y * imaginary, x * imaginary + y * real


def speed(ships: jax.Array, top: float) -> jax.Array:
    size = jnp.log(jnp.maximum(ships, 1).astype(float)) / jnp.log(1000.0)
    return jnp.minimum(1 + (top - 1) * size * jnp.sqrt(size), top)


def passes(start: Point, end: Point, limit: Any, within: Callable = jnp.less_equal) -> jax.Array:
    """Whether a segment's squared distance from the origin comes within `limit`."""
    (x0, y0), (x1, y1) = start, end
    dx, dy = x1 - x0, y1 - y0
    length = dx * dx + dy * dy
    along = -(x0 * dx + y0 * dy)
    across = x0 * dy - y0 * dx
    # XLA would not fuse a division.
    between = (along > 0) & (along < length) & within(across * across, limit * length)
    return between | within(x0 * x0 + y0 * y0, limit) | within(x1 * x1 + y1 * y1, limit)


def burns(start: Point, end: Point) -> jax.Array:
    return passes(start, end, SUN_RADIUS**2, within=jnp.less)


class Airspace:
    """Follows fleets through the windows of a batch of games. Each fleet has a lane."""

    def __init__(self, windows: Window) -> None:
        x, y = barrier((windows.x, windows.y))
        self.windows = windows._replace(x=x, y=y)
        # Kaggle takes a body left of the board for one that has not been placed yet.
        solid = x >= windows.absence - CENTRE
        self._limit = barrier(jnp.where(solid, windows.radius[:, None] ** 2, -1))

    def start(self, lanes: Lanes, body: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Each `body`'s x and y, and the height above its centre at which a fleet starts."""
        cell = lanes.row * BODIES + body
        first = lanes.row * (1 + WINDOW) * BODIES + body
        x, y = take_flat(self.windows.x, first), take_flat(self.windows.y, first)
        return x, y, take_flat(self.windows.radius, cell) + LAUNCH_GAP

    def launch(self, lanes: Lanes, body: jax.Array, angle: jax.Array, speed: jax.Array) -> Flight:
        """Fleets that leave `body` now."""
        x, y, height = self.start(lanes, body)
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        line = barrier(Trajectory(x + cos * height, y + sin * height, cos * speed, sin * speed))
        return Flight(line, *self.first_collision(lanes, line, self.windows.step[lanes.row]))

    def first_collision(self, lanes: Lanes, trajectory: Trajectory, born: jax.Array) -> Collision:
        """How each flight ends and in which turn, or FLYING and the last turn looked at.

        Within a turn, the first body in list order counts, then the edge, then the sun.
        """
        loss = lanes.map(_loss, self.windows.step, trajectory, born)
        return self._decode(lanes, jnp.minimum(self._landing(lanes, trajectory, born), loss))

    def earlier_collision(
        self, lanes: Lanes, trajectory: Trajectory, born: jax.Array, known: Collision
    ) -> Collision:
        """The first of a known collision and any with the bodies of these windows."""
        end, until = known
        order = ((until - self.windows.step[lanes.row]) * ENDS + end).astype(jnp.float32)
        return self._decode(lanes, jnp.minimum(self._landing(lanes, trajectory, born), order))

    def _landing(self, lanes: Lanes, trajectory: Trajectory, born: jax.Array) -> jax.Array:
        step, x, y = self.windows[:3]
        sweep = _Sweep(step, (x[:, :-1], y[:, :-1]), (x[:, 1:], y[:, 1:]), self._limit[:, :-1])
        return lanes.map(_landing, sweep, trajectory, born)

    def _decode(self, lanes: Lanes, order: jax.Array) -> Collision:
        order = order.astype(jnp.int32)
        return order % ENDS, self.windows.step[lanes.row] + order // ENDS


def _path(step: jax.Array, line: Trajectory, born: jax.Array, copies: int) -> tuple[Point, Point]:
    """Where a fleet starts and ends each turn, [WINDOW, copies]."""

    def point(age: jax.Array) -> Point:
        return line.x + age * line.vx, line.y + age * line.vy

    turns = lax.broadcasted_iota(line.x.dtype, (WINDOW, copies), 0)
    ages = (step - born).astype(turns.dtype) + turns
    return point(ages), point(ages + 1)


def _landing(sweep: _Sweep, trajectory: Trajectory, born: jax.Array) -> jax.Array:
    """The sweep's bodies are the last of all."""
    bodies = sweep.limit.shape[1]
    # A path that was broadcast to the bodies would be stored.
    (x0, y0), (x1, y1) = _path(sweep.step, trajectory, born, copies=bodies)
    start = x0 - sweep.start[0], y0 - sweep.start[1]
    end = x1 - sweep.end[0], y1 - sweep.end[1]
    return _first(jnp.arange(BODIES - bodies, BODIES), passes(start, end, sweep.limit))


def _loss(step: jax.Array, trajectory: Trajectory, born: jax.Array) -> jax.Array:
    start, end = _path(step, trajectory, born, copies=1)
    inside = (abs(end[0]) <= CENTRE) & (abs(end[1]) <= CENTRE)
    return _first(jnp.where(inside, SUN, EDGE), burns(start, end) | ~inside)


def _first(end: jax.Array, happens: jax.Array) -> jax.Array:
    """One number orders events [WINDOW, ...] by turn and then by end. A float reduces fastest."""
    order = ENDS * jnp.arange(WINDOW, dtype=jnp.float32)[:, None] + end.astype(jnp.float32)
    return jnp.where(happens, order, ENDS * WINDOW - 1).min()
