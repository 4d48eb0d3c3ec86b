"""Geometry: where bodies will be, and how a fleet's flight ends. The sun is the origin."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.arrays import barrier

from .constants import BODIES, CENTRE, LAUNCH_GAP, PLANETS, SUN_RADIUS

WINDOW = 24  # Turns of a flight that are worked out at a time.

# A flight ends on a body, in the sun or off the edge, or it outlasts the window.
SUN, EDGE, FLYING = BODIES, BODIES + 1, BODIES + 2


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


def is_comet() -> jax.Array:
    return jnp.arange(BODIES) >= PLANETS


def present(sky: Sky, steps: jax.Array) -> jax.Array:
    """bool [..., BODIES]: which bodies exist at the given steps."""
    age = (steps - sky.comet_start)[..., None]
    return (sky.radius > 0) & (~is_comet() | ((age >= 0) & (age < sky.comet_length)))


def positions(sky: Sky, steps: jax.Array) -> tuple[jax.Array, jax.Array]:
    """x and y, [..., BODIES], at the given steps. A comet rests at the end of its path."""
    angle = sky.spin * jnp.maximum(steps - 1, 0)[..., None]  # Nothing moves in the first turn.
    comet = sky.comet_path[jnp.clip(steps - sky.comet_start, 0, sky.comet_length - 1)]
    real = jnp.where(is_comet(), comet[..., :1], jnp.where(sky.orbits, jnp.cos(angle), 1))
    imaginary = jnp.where(is_comet(), comet[..., 1:], jnp.where(sky.orbits, jnp.sin(angle), 0))
    return sky.x * real - sky.y * imaginary, sky.x * imaginary + sky.y * real


def speed(ships: jax.Array, top: float) -> jax.Array:
    size = jnp.log(jnp.maximum(ships, 1).astype(float)) / jnp.log(1000.0)
    return jnp.minimum(1 + (top - 1) * size * jnp.sqrt(size), top)


def depart(sky: Sky, step: jax.Array, angle: jax.Array, pace: jax.Array) -> Course:
    """The course of a fleet from each body. `angle` and `pace` are [..., BODIES]."""
    x, y = positions(sky, step)
    cos, sin, height = jnp.cos(angle), jnp.sin(angle), sky.radius + LAUNCH_GAP
    return Course(x + cos * height, y + sin * height, cos * pace, sin * pace)


def closest(x0: jax.Array, y0: jax.Array, x1: jax.Array, y1: jax.Array) -> jax.Array:
    """The squared distance from the origin to the segment between two points."""
    dx, dy = x1 - x0, y1 - y0
    along = jnp.clip(-(x0 * dx + y0 * dy) / jnp.maximum(dx * dx + dy * dy, 1e-12), 0, 1)
    return (x0 + along * dx) ** 2 + (y0 + along * dy) ** 2


def fate(sky: Sky, step: jax.Array, course: Course, born: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Follow one fleet through the `WINDOW` turns from `step`.

    Returns how its flight ends and in which turn, or FLYING and the last turn looked at.
    Within a turn, the first body in list order counts, then the edge, then the sun.
    """
    turns = step + jnp.arange(WINDOW, dtype=jnp.int32)

    # From each body to the fleet, at the start of each turn and at the end of the last.
    steps = step + jnp.arange(WINDOW + 1, dtype=jnp.int32)
    x, y = course.x + (steps - born) * course.vx, course.y + (steps - born) * course.vy
    body_x, body_y = positions(sky, steps)
    dx, dy = barrier((x[:, None] - body_x, y[:, None] - body_y))
    # Kaggle takes a body left of the board for one that has not been placed yet.
    solid = present(sky, turns) & (body_x[:-1] >= -CENTRE)
    hit = solid & (closest(dx[:-1], dy[:-1], dx[1:], dy[1:]) <= sky.radius**2)
    body = (
        jnp.where(hit, jnp.arange(BODIES, dtype=jnp.float32), FLYING).min(axis=1).astype(jnp.int32)
    )
    x0, y0, x1, y1 = x[:-1], y[:-1], x[1:], y[1:]
    on_board = (jnp.abs(x1) <= CENTRE) & (jnp.abs(y1) <= CENTRE)
    lost = jnp.where(
        on_board, jnp.where(closest(x0, y0, x1, y1) < SUN_RADIUS**2, SUN, FLYING), EDGE
    )
    end = jnp.minimum(body, lost.astype(jnp.int32))
    last = jnp.where(end < FLYING, turns, turns[-1]).min()
    return end[last - step], last


def fates(
    skies: Sky, steps: jax.Array, game: jax.Array, course: Course, born: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """`fate` for many fleets, each in its `game` of a batch."""
    alone = len(steps) == 1  # Then the bodies are placed once, and not for every fleet.
    sky, step = jax.tree.map(lambda leaf: leaf[0 if alone else game], (skies, steps))
    axis = None if alone else 0
    return jax.vmap(fate, (axis, axis, 0, 0))(sky, step, course, born)
