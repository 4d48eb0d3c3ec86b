"""Geometry: where bodies will be, and how a fleet's flight ends. The sun is the origin."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import barrier, pick

from .constants import BODIES, CENTRE, LAUNCH_GAP, PLANETS, SUN_RADIUS

WINDOW = 24  # Turns of a flight that are worked out at a time.

# A flight ends on a body, in the sun or off the edge, or it outlasts the window.
SUN, EDGE, FLYING = BODIES, BODIES + 1, BODIES + 2
ENDS = FLYING + 1
ALL, COMETS = slice(None), slice(PLANETS, None)
BEFORE, AFTER = slice(-1), slice(1, None)  # The start and the end of each turn.

Point = tuple[jax.Array, jax.Array]


class Sky(NamedTuple):
    """All that moves by itself, as far as players know it. It holds no future comet."""

    x: jax.Array  # float [BODIES]: planets at step 0; for comets, their quarter turn
    y: jax.Array
    radius: jax.Array  # float [BODIES]: 0 for padding
    orbits: jax.Array  # bool [BODIES]
    spin: jax.Array  # float
    comet_path: jax.Array  # float [COMET_PATH, 2]
    comet_start: jax.Array  # int32: the step of the path's first point
    comet_length: jax.Array  # int32


class Course(NamedTuple):
    """A fleet's straight line. Positions are start + age * velocity, so errors do not add up."""

    x: jax.Array
    y: jax.Array
    vx: jax.Array
    vy: jax.Array


class Flight(NamedTuple):
    course: Course
    end: jax.Array  # int32: a body, SUN, EDGE or FLYING
    until: jax.Array  # int32: the turn of that end, or the last turn searched


class Window(NamedTuple):
    """The sky of the `WINDOW` turns from `step`, in few arrays, as each fleet takes a copy."""

    step: jax.Array
    bodies: jax.Array  # float [4, BODIES]: the sky's x, y, radius and orbits
    motion: jax.Array  # float [5, 1 + WINDOW]: `_motion`, and 1 while the comets are there

    def positions(self, turns: slice, bodies: Any = ALL) -> tuple[jax.Array, jax.Array]:
        """x and y, [turns, bodies], counting turns from `step`."""
        x, y, _, orbits = self.bodies[:, bodies]
        return _place(x, y, orbits > 0, is_comet()[bodies], self.motion[:4, turns])

    def absence(self, turns: slice, bodies: Any = ALL) -> jax.Array:
        """0 while a body is there, and else a huge number. XLA vectorises a mask less well."""
        comets = barrier(is_comet()[bodies] * 1e9) * (1 - self.motion[4, turns, None])
        return jnp.where(self.radius[bodies] > 0, 0, 1e9) + comets

    @property
    def radius(self) -> jax.Array:
        return self.bodies[2]


def window(sky: Sky, step: jax.Array) -> Window:
    steps = step + jnp.arange(1 + WINDOW, dtype=jnp.int32)
    motion = jnp.stack([*_motion(sky, steps), present(sky, steps)[:, -1]])
    return barrier(Window(step, jnp.stack([sky.x, sky.y, sky.radius, sky.orbits]), motion))


def is_comet() -> jax.Array:
    return jnp.arange(BODIES) >= PLANETS


def present(sky: Sky, steps: jax.Array) -> jax.Array:
    """bool [..., BODIES]: which bodies exist at the given steps."""
    age = (steps - sky.comet_start)[..., None]
    return (sky.radius > 0) & (~is_comet() | ((age >= 0) & (age < sky.comet_length)))


def positions(sky: Sky, steps: jax.Array) -> tuple[jax.Array, jax.Array]:
    """x and y, [..., BODIES], at the given steps. A comet rests at the end of its path."""
    return _place(sky.x, sky.y, sky.orbits, is_comet(), _motion(sky, steps))


def _motion(sky: Sky, steps: jax.Array) -> tuple[jax.Array, ...]:
    """The complex numbers that multiply an orbiting planet's place, and a comet's."""
    angle = sky.spin * jnp.maximum(steps - 1, 0)  # Nothing moves in the first turn.
    age = jnp.clip(steps - sky.comet_start, 0, jnp.maximum(sky.comet_length - 1, 0))
    comet = pick(sky.comet_path, 2 * age), pick(sky.comet_path, 2 * age + 1)
    return barrier((jnp.cos(angle), jnp.sin(angle), *comet))


def _place(
    x: jax.Array, y: jax.Array, orbits: jax.Array, comet: jax.Array, motion: Iterable[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    cos, sin, comet_x, comet_y = (part[..., None] for part in motion)
    real = jnp.where(comet, comet_x, jnp.where(orbits, cos, 1))
    imaginary = jnp.where(comet, comet_y, jnp.where(orbits, sin, 0))
    return x * real - y * imaginary, x * imaginary + y * real


def speed(ships: jax.Array, top: float) -> jax.Array:
    size = jnp.log(jnp.maximum(ships, 1).astype(float)) / jnp.log(1000.0)
    return jnp.minimum(1 + (top - 1) * size * jnp.sqrt(size), top)


def depart(sky: Window, body: jax.Array, angle: jax.Array, pace: jax.Array) -> Course:
    """The course of one fleet that leaves `body`."""
    x, y = (part[0, 0] for part in sky.positions(slice(1), body[None]))
    cos, sin, height = jnp.cos(angle), jnp.sin(angle), sky.radius[body] + LAUNCH_GAP
    return barrier(Course(x + cos * height, y + sin * height, cos * pace, sin * pace))


def passes(start: Point, end: Point, radius: Any, within: Callable = jnp.less_equal) -> jax.Array:
    """Whether a segment comes within `radius` of the origin. XLA would not fuse a division."""
    (x0, y0), (x1, y1), limit = start, end, radius * radius
    dx, dy = x1 - x0, y1 - y0
    length, along, across = dx * dx + dy * dy, -(x0 * dx + y0 * dy), x0 * dy - y0 * dx
    between = (along > 0) & (along < length) & within(across * across, limit * length)
    return between | within(x0 * x0 + y0 * y0, limit) | within(x1 * x1 + y1 * y1, limit)


def burns(start: Point, end: Point) -> jax.Array:
    return passes(start, end, SUN_RADIUS, jnp.less)


def fly(sky: Window, body: jax.Array, angle: jax.Array, pace: jax.Array) -> Flight:
    """One fleet that leaves `body` now."""
    course = depart(sky, body, angle, pace)
    return Flight(course, *fate(sky, course, sky.step))


def fate(sky: Window, course: Course, born: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Follow one fleet through the window.

    Returns how its flight ends and in which turn, or FLYING and the last turn looked at.
    Within a turn, the first body in list order counts, then the edge, then the sun.
    """
    x, y = _path(sky, course, born)
    burnt = burns((x[BEFORE], y[BEFORE]), (x[AFTER], y[AFTER]))
    inside = (abs(x[AFTER]) <= CENTRE) & (abs(y[AFTER]) <= CENTRE)
    lost = _first(jnp.where(inside, SUN, EDGE), burnt | ~inside)
    return _ending(sky, jnp.minimum(_landing(sky, x, y, ALL), lost))


def fate_with_comets(
    sky: Window, course: Course, born: jax.Array, end: jax.Array, until: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Revise a fate that was worked out before the comets appeared."""
    known = ((until - sky.step) * ENDS + end).astype(jnp.float32)
    return _ending(sky, jnp.minimum(_landing(sky, *_path(sky, course, born), COMETS), known))


def _path(sky: Window, course: Course, born: jax.Array) -> Point:
    """[1 + WINDOW, 1]"""
    ages = sky.step - born + jnp.arange(1 + WINDOW)[:, None]
    return barrier((course.x + ages * course.vx, course.y + ages * course.vy))


def _landing(sky: Window, x: jax.Array, y: jax.Array, bodies: slice) -> jax.Array:
    body_x, body_y = sky.positions(ALL, bodies)
    dx, dy = barrier((x - body_x, y - body_y))
    # Kaggle takes a body left of the board for one that has not been placed yet.
    solid = x[BEFORE] - dx[BEFORE] >= sky.absence(BEFORE, bodies) - CENTRE
    hit = passes((dx[BEFORE], dy[BEFORE]), (dx[AFTER], dy[AFTER]), sky.radius[bodies])
    return _first(jnp.arange(BODIES)[bodies], solid & hit)


def _first(end: jax.Array, happens: jax.Array) -> jax.Array:
    """One number orders events [WINDOW, ...] by turn and then by end. XLA reduces floats fastest."""
    order = ENDS * jnp.arange(WINDOW, dtype=jnp.float32)[:, None] + end.astype(jnp.float32)
    return jnp.where(happens, order, ENDS * WINDOW - 1).min()


def _ending(sky: Window, order: jax.Array) -> tuple[jax.Array, jax.Array]:
    turn, end = jnp.divmod(order.astype(jnp.int32), ENDS)
    return end, sky.step + turn
