"""`scripted`: a whole game of Red Alert, through the policy's own sight and actions.

It has no memory, so a policy that sees what it sees can copy it.
"""

from collections.abc import Iterator

import numpy as np

from . import layout
from .layout import Doing, Entity, Line, Plane, Scalar, Stock, Verb
from .survey import BASE_RADIUS, VANGUARD, Survey, distance

# It builds the first entry of which it has too few. Each side has one of an entry's names.
POWER, BARRACKS = ("powr",), ("tent", "barr")
REFINERY, FACTORY = ("proc",), ("weap",)
BASE = (
    (POWER, 1),
    (BARRACKS, 1),
    (REFINERY, 1),
    (REFINERY, 2),
    (REFINERY, 3),
    (BARRACKS, 2),
    (FACTORY, 1),
)
SPARE_POWER = 10
RIFLES, ROCKETS, RIFLES_A_ROCKET = ("e1",), ("e3",), (4, 1)
VEHICLES = ("3tnk", "2tnk", "1tnk", "apc")
WAVE, WAVE_A_TOWER = 1200, 3000  # In credits.
ARRIVED = 5  # Cells.


def decide(survey: Survey) -> np.ndarray:
    wishes = (wish for wish in _wishes(survey) if wish is not None and survey.may(wish[0]))
    return next(wishes, survey.order(Verb.noop))


def _wishes(survey: Survey) -> Iterator[np.ndarray | None]:
    yield survey.deployment()
    yield survey.placement()
    yield _build(survey)
    yield _train(survey, backlog=1)
    yield from _command(survey)
    yield _produce(survey, VEHICLES)
    yield _train(survey, backlog=2)
    yield _harvest(survey)
    yield survey.order(Verb.repair, units=survey.takers(Verb.repair))


def _kinds(survey: Survey, names: tuple[str, ...]) -> list[int]:
    return [survey.catalogue.kind(name, "The scripted agent") for name in names]


def _count(survey: Survey, names: tuple[str, ...]) -> int:
    return survey.sight.stock[_kinds(survey, names), Stock.owned].sum()


def _produce(survey: Survey, names: tuple[str, ...], backlog: int = 1) -> np.ndarray | None:
    for kind in _kinds(survey, names):
        length = survey.sight.queues[survey.catalogue.table["queue"][kind], Line.length]
        if length < backlog and layout.allowed(survey.sight, "item", Verb.produce)[kind]:
            return survey.order(Verb.produce, item=kind)
    return None


def _build(survey: Survey) -> np.ndarray | None:
    scalars = survey.sight.scalars
    if scalars[Scalar.power] - scalars[Scalar.drain] < SPARE_POWER:
        return _produce(survey, POWER)
    lacking = (names for names, wanted in BASE if _count(survey, names) < wanted)
    return _produce(survey, next(lacking, ()))


def _towers(survey: Survey) -> int:
    return int((survey.enemies & survey.has("armed") & survey.has("building")).sum())


def _train(survey: Survey, backlog: int) -> np.ndarray | None:
    ratio = RIFLES_A_ROCKET[_towers(survey) > 0]
    enough = _count(survey, RIFLES) >= ratio * (1 + _count(survey, ROCKETS))
    return _produce(survey, ROCKETS if enough else RIFLES, backlog)


def _harvest(survey: Survey) -> np.ndarray | None:
    idle = survey.takers(Verb.harvest) & (survey.sight.entities[:, Entity.doing] == Doing.idle)
    if not idle.any():
        return None
    field = survey.best_block(Verb.harvest, distance(survey.blocks, survey.home))
    return survey.order(Verb.harvest, units=idle, cell=field)


def _command(survey: Survey) -> Iterator[np.ndarray | None]:
    """Soldiers guard the base until they make a wave. Those in the field press on."""
    army, places = survey.army & survey.takers(Verb.attack_move), survey.places
    if not army.any():
        return
    enemies = survey.enemies & layout.allowed(survey.sight, "target", Verb.attack)[1:]
    armed, at_home = enemies & survey.has("armed"), distance(places, survey.home) < BASE_RADIUS
    guards = army & at_home & (distance(survey.goals, survey.home) < BASE_RADIUS)
    if (armed & at_home).any():
        guards = army & at_home
        yield _advance(survey, guards, places[survey.nearest(armed & at_home, survey.home)])
    elif survey.has("cost")[guards].sum() >= WAVE + WAVE_A_TOWER * min(_towers(survey), 2):
        guards[:] = False
    if not (field := army & ~guards).any():
        yield _scout(survey, army)
    elif not enemies.any():
        yield _advance(survey, field, _unknown(survey))
    else:
        threats = armed & (distance(places, survey.front) < VANGUARD)
        target = survey.nearest(threats if threats.any() else enemies, survey.front)
        close = field & (distance(places, places[target]) < VANGUARD) & ~threats.any()
        yield _raze(survey, close, target)
        yield _advance(survey, field & ~close, places[target])


def _advance(survey: Survey, units: np.ndarray, place: np.ndarray) -> np.ndarray | None:
    """If enough of them are idle, or bound for somewhere else."""
    doing = survey.sight.entities[units, Entity.doing]
    astray = (distance(survey.goals[units], place) > ARRIVED) | (doing != Doing.advancing)
    if astray.sum() <= 0.2 * units.sum():
        return None
    return survey.order(Verb.attack_move, units=units, cell=survey.block(place))


def _raze(survey: Survey, units: np.ndarray, target: int) -> np.ndarray | None:
    """Nobody shoots at the unarmed unless told to."""
    if (survey.sight.entities[units, Entity.doing] != Doing.attacking).sum() <= 0.2 * units.sum():
        return None
    return survey.order(Verb.attack, units=units, target=target)


def _scout(survey: Survey, army: np.ndarray) -> np.ndarray | None:
    """The first soldier goes to look at the rival's start."""
    seen = survey.plane(Plane.explored)[survey.block(survey.rival)] or survey.enemies.any()
    idle = survey.sight.entities[army, Entity.doing] == Doing.idle
    if seen or army.sum() > 1 or not idle.all():
        return None
    return survey.order(Verb.move, units=army, cell=survey.block(survey.rival))


def _unknown(survey: Survey) -> np.ndarray:
    """The rival's start, or else the land that has been out of sight longest, near the army."""
    stale = survey.plane(Plane.stale)
    if stale[survey.block(survey.rival)] > 100:
        return survey.rival
    cost = distance(survey.blocks, survey.front) + distance(survey.blocks, survey.rival) - stale
    return survey.blocks[np.where(survey.plane(Plane.reachable) > 200, cost, np.inf).argmin()]
