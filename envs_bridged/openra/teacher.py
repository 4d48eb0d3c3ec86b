"""`scripted`: a whole game of Red Alert, through the policy's own sight and actions.

It has no memory, so a policy that sees what it sees can copy it.
"""

from collections.abc import Iterator

import numpy as np

from . import layout
from .layout import Doing, Entity, Line, Plane, Scalar, Stock, Verb
from .survey import Survey, distance

# It builds the first entry of which it has too few. Each side has one of an entry's names.
POWER, BARRACKS = ("powr",), ("tent", "barr")
BASE = (
    (POWER, 1),
    (("proc",), 1),
    (BARRACKS, 1),
    (("proc",), 2),
    (BARRACKS, 2),
    (("proc",), 3),
    (BARRACKS, 3),
)
SPARE_POWER = 30
RIFLES, ROCKETS, RIFLES_A_ROCKET = ("e1",), ("e3",), 3
MARCH, RETREAT = 4000, 1200  # The army's worth at which it sets out, and comes back.
BASE_RADIUS, REACH, ARRIVED = 16, 9, 5  # In cells.


def decide(survey: Survey) -> np.ndarray:
    wishes = (wish for wish in _wishes(survey) if wish is not None and survey.may(wish[0]))
    return next(wishes, survey.order(Verb.noop))


def _wishes(survey: Survey) -> Iterator[np.ndarray | None]:
    yield survey.deployment()
    yield survey.placement()
    yield _build(survey)
    yield _train(survey, backlog=1)
    yield _command(survey)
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


def _train(survey: Survey, backlog: int) -> np.ndarray | None:
    enough = _count(survey, RIFLES) >= RIFLES_A_ROCKET * (1 + _count(survey, ROCKETS))
    return _produce(survey, ROCKETS if enough else RIFLES, backlog)


def _harvest(survey: Survey) -> np.ndarray | None:
    idle = survey.takers(Verb.harvest) & (survey.sight.entities[:, Entity.doing] == Doing.idle)
    if not idle.any():
        return None
    field = survey.best_block(Verb.harvest, distance(survey.blocks, survey.home))
    return survey.order(Verb.harvest, units=idle, cell=field)


def _command(survey: Survey) -> np.ndarray | None:
    """Defend the base. Otherwise gather, march on the nearest enemy, and search if there is none."""
    army = survey.army & survey.takers(Verb.attack_move)
    if not army.any():
        return None
    places, centre, worth = survey.places, survey.centre, survey.has("cost")[army].sum()
    enemies = survey.enemies & layout.allowed(survey.sight, "target", Verb.attack)[1:]
    armed = enemies & survey.has("armed")
    away = distance(centre, survey.home) > BASE_RADIUS
    marching = worth >= (RETREAT if away else MARCH)
    raiders = armed & (distance(places, survey.home) < BASE_RADIUS)
    if not marching:
        if raiders.any():
            return _advance(survey, army, places[survey.nearest(raiders, centre)])
        return _scout(survey, army) if worth < RETREAT else _gather(survey, army)
    if not enemies.any():
        return _advance(survey, army, _unknown(survey))
    near = armed & (distance(places, centre) < 1.5 * REACH)
    target = survey.nearest(near if near.any() else enemies, centre)
    if near.any() or distance(places[target], centre) > 1.5 * REACH:
        return _advance(survey, army, places[target])
    doing = survey.sight.entities[:, Entity.doing]  # Nobody shoots at the unarmed unless told to.
    if (doing[army] != Doing.attacking).mean() > 0.3:
        return survey.order(Verb.attack, units=army, target=target)
    return None


def _advance(survey: Survey, army: np.ndarray, place: np.ndarray) -> np.ndarray | None:
    """The whole army, if enough of it is bound for somewhere else."""
    astray = distance(survey.goals[army], place) > ARRIVED
    idle = survey.sight.entities[army, Entity.doing] == Doing.idle
    if (astray | idle).mean() < 0.25:
        return None
    return survey.order(Verb.attack_move, units=army, cell=survey.block(place))


def _gather(survey: Survey, army: np.ndarray) -> np.ndarray | None:
    if (distance(survey.goals[army], survey.home) > BASE_RADIUS).mean() < 0.5:
        return None
    return survey.order(Verb.attack_move, units=army, cell=survey.block(survey.home))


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
    cost = distance(survey.blocks, survey.centre) + distance(survey.blocks, survey.rival) - stale
    return survey.blocks[np.where(survey.plane(Plane.reachable) > 200, cost, np.inf).argmin()]
