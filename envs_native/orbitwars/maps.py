"""Kaggle's map and comets for a seed, made on the host.

To give the same result, this draws the same numbers from `random.Random` in the same order.
Planets and comets come in groups of four, quarter turns of one another. With the sun as origin
and points as complex numbers, a group is one point times `QUARTERS`, and a new group is clear
of the others if that one point is.
"""

import math
import random
from typing import Any, NamedTuple

import numpy as np

from .constants import BOARD, CENTRE, COMET_PATH, COMET_STEPS, ORBIT_LIMIT, PLANETS, SUN_RADIUS

QUARTERS = np.array([1, 1j, -1j, -1])
MOST_PLANETS = 40
CLEARANCE = 7
ATTEMPTS = 5000
COMET_ATTEMPTS = 300

# Kaggle measures a comet's ellipse at these points.
_ANOMALY = 0.3 * math.pi + 1.4 * math.pi * np.arange(5000) / 4999
_COS, _SIN = np.cos(_ANOMALY), np.sin(_ANOMALY)
_COS_STEP, _SIN_STEP = np.diff(_COS) ** 2, np.diff(_SIN) ** 2


class Comets(NamedTuple):
    """One entry per spawn."""

    path: Any  # float [5, COMET_PATH, 2]: the first comet of the group, relative to the sun
    length: Any  # int32 [5]: 0 if the spawn failed
    ships: Any  # int32 [5]


class PlanetMap(NamedTuple):
    """Arrays over planets are padded with zeros."""

    offset: Any  # float [PLANETS, 2]: at step 0, relative to the sun
    radius: Any  # float [PLANETS]
    orbits: Any  # bool [PLANETS]
    production: Any  # int32 [PLANETS]
    ships: Any  # int32 [PLANETS]
    spin: Any  # float: radians per turn
    home: Any  # int32: the first planet of the players' group
    comets: Comets


class _PlanetGroup(NamedTuple):
    points: list[complex]
    radius: float
    orbits: bool
    production: int
    ships: int


def generate(seed: int, comet_speed: float = 4.0) -> PlanetMap:
    rng = random.Random(seed)
    spin = rng.uniform(0.025, 0.05)
    groups = _planets(rng)
    home = 4 * rng.randint(0, len(groups) - 1)
    spawns = [_comet(seed, step, groups, spin=spin, speed=comet_speed) for step in COMET_STEPS]

    def column(values: list[Any], dtype: type) -> np.ndarray:
        return np.pad(np.repeat(np.array(values, dtype), 4), (0, PLANETS - 4 * len(groups)))

    return PlanetMap(
        offset=_padded(np.ravel([group.points for group in groups]), PLANETS),
        radius=column([group.radius for group in groups], float),
        orbits=column([group.orbits for group in groups], bool),
        production=column([group.production for group in groups], np.int32),
        ships=column([group.ships for group in groups], np.int32),
        spin=np.float64(spin),
        home=np.int32(home),
        comets=Comets(
            path=np.stack([_padded(path, COMET_PATH) for path, _ in spawns]),
            length=np.array([len(path) for path, _ in spawns], np.int32),
            ships=np.array([ships for _, ships in spawns], np.int32),
        ),
    )


def _padded(points: np.ndarray, rows: int) -> np.ndarray:
    return np.pad(np.stack([points.real, points.imag], axis=1), ((0, rows - len(points)), (0, 0)))


def _planets(rng: random.Random) -> list[_PlanetGroup]:
    wanted = rng.randint(5, 10)
    groups: list[_PlanetGroup] = []

    def place(x: float, y: float, production: int, *, ships: int, sweep: bool) -> None:
        radius = 1 + math.log(production)
        point = complex(y - CENTRE, x - CENTRE)
        orbit = abs(point)
        orbits = orbit + radius < ORBIT_LIMIT
        for other in groups:
            gap = radius + other.radius + CLEARANCE
            if sweep and orbits != other.orbits and abs(orbit - abs(other.points[0])) < gap:
                return
            for planet in other.points:
                if abs(point - planet) < gap:
                    return
        groups.append(_PlanetGroup((point * QUARTERS).tolist(), radius, orbits, production, ships))

    for _ in range(ATTEMPTS):  # Three groups that stand still, in the corners.
        if len(groups) == 3:
            break
        production = rng.randint(1, 5)
        radius = 1 + math.log(production)
        angle = rng.uniform(0, math.pi / 2)
        nearest = ORBIT_LIMIT - radius
        farthest = (CENTRE - radius) / max(math.cos(angle), math.sin(angle))
        orbit = rng.uniform(nearest, farthest)
        x, y = CENTRE + orbit * math.cos(angle), CENTRE + orbit * math.sin(angle)
        if max(x, y) + radius <= BOARD and min(x, y) - CENTRE >= radius + 5:
            place(x, y, production, ships=min(rng.randint(5, 99), rng.randint(5, 99)), sweep=False)

    for _ in range(ATTEMPTS - 1):  # The rest, of which at least one orbits.
        if len(groups) >= wanted and any(group.orbits for group in groups):
            break
        production = rng.randint(1, 5)
        radius = 1 + math.log(production)
        x = rng.uniform(CENTRE + 15, BOARD - radius - 5)
        y = rng.uniform(CENTRE + 15, BOARD - radius - 5)
        if math.hypot(x - CENTRE, y - CENTRE) >= SUN_RADIUS + radius + 10:
            place(x, y, production, ships=rng.randint(5, 30), sweep=True)
    return groups


def _comet(
    seed: int, step: int, groups: list[_PlanetGroup], *, spin: float, speed: float
) -> tuple[np.ndarray, int]:
    """The path and garrison of one spawn. The path is empty if no attempt fits."""
    rng = random.Random(f"orbit_wars-comet-{seed}-{step}")
    orbits = np.repeat([group.orbits for group in groups], 4)
    keep_off = np.repeat([group.radius for group in groups], 4) + np.where(orbits, 1.0, 1.5)
    turned = np.exp(1j * spin * np.outer(step - 1 + np.arange(COMET_PATH), orbits))
    planets = turned * np.ravel([group.points for group in groups])
    for _ in range(COMET_ATTEMPTS):
        eccentricity = rng.uniform(0.75, 0.93)
        axis = rng.uniform(60, 150)
        if axis * (1 - eccentricity) < SUN_RADIUS + 1:
            continue
        tilt = rng.uniform(math.pi / 6, math.pi / 3)
        path = _crossing(eccentricity, axis, tilt=tilt, speed=speed)
        fits = 5 <= len(path) <= COMET_PATH
        if fits and (np.abs(path[:, None] - planets[: len(path)]) >= keep_off).all():
            return path, min(rng.randint(1, 99) for _ in range(4))
    return np.zeros(0, complex), 0


def _crossing(eccentricity: float, axis: float, tilt: float, speed: float) -> np.ndarray:
    """Points `speed` apart on an ellipse round the sun, from first to last on the board."""
    minor = axis * math.sqrt(1 - eccentricity**2)
    travelled = np.cumsum(np.sqrt(axis**2 * _COS_STEP + minor**2 * _SIN_STEP))
    marks = speed * np.arange(1, travelled[-1] // speed + 1)
    index = np.append(0, np.searchsorted(travelled, marks) + 1)
    ellipse = minor * _SIN[index] + 1j * axis * (eccentricity + _COS[index])
    points = ellipse * complex(math.cos(tilt), -math.sin(tilt))
    (inside,) = np.nonzero(np.maximum(np.abs(points.real), np.abs(points.imag)) <= CENTRE)
    return points[inside[0] : inside[-1] + 1] if len(inside) else points[:0]
