"""`scripted`: a whole game of Red Alert, through the policy's own observations and actions.

It has no memory, so a policy that sees what it sees can copy it.
"""

from collections.abc import Iterator

import numpy as np

from . import layout
from .layout import Doing, Entity, Line, Plane, Scalar, Stock, Verb
from .tactics import BASE_RADIUS, VANGUARD, TacticalSummary, distance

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
RIFLES, ROCKETS = ("e1",), ("e3",)
RIFLES_A_ROCKET = (4, 1)  # Before an enemy tower is known, and after.
VEHICLES = ("3tnk", "2tnk", "1tnk", "apc")
WAVE, WAVE_A_TOWER = 1200, 3000  # In credits.
ARRIVED = 5  # Cells.


def decide(summary: TacticalSummary) -> np.ndarray:
    for action in _priorities(summary):
        if action is not None and summary.may(action[0]):
            return action
    return summary.order(Verb.noop)


def _priorities(summary: TacticalSummary) -> Iterator[np.ndarray | None]:
    yield summary.deployment()
    yield summary.placement()
    yield _build(summary)
    yield _train(summary, backlog=1)
    yield from _command(summary)
    yield _produce(summary, VEHICLES)
    yield _train(summary, backlog=2)
    yield _harvest(summary)
    yield summary.order(Verb.repair, units=summary.takers(Verb.repair))


def _kinds(summary: TacticalSummary, names: tuple[str, ...]) -> list[int]:
    return [summary.catalogue.kind(name, "The scripted agent") for name in names]


def _count(summary: TacticalSummary, names: tuple[str, ...]) -> int:
    return summary.raw.stock[_kinds(summary, names), Stock.owned].sum()


def _produce(
    summary: TacticalSummary, names: tuple[str, ...], backlog: int = 1
) -> np.ndarray | None:
    for kind in _kinds(summary, names):
        length = summary.raw.queues[summary.catalogue.table["queue"][kind], Line.length]
        if length < backlog and layout.allowed(summary.raw, "item", Verb.produce)[kind]:
            return summary.order(Verb.produce, item=kind)
    return None


def _build(summary: TacticalSummary) -> np.ndarray | None:
    scalars = summary.raw.scalars
    if scalars[Scalar.power] - scalars[Scalar.drain] < SPARE_POWER:
        return _produce(summary, POWER)
    lacking = (names for names, wanted in BASE if _count(summary, names) < wanted)
    return _produce(summary, next(lacking, ()))


def _towers(summary: TacticalSummary) -> int:
    return int((summary.enemies & summary.has("armed") & summary.has("building")).sum())


def _train(summary: TacticalSummary, backlog: int) -> np.ndarray | None:
    ratio = RIFLES_A_ROCKET[_towers(summary) > 0]
    enough = _count(summary, RIFLES) >= ratio * (1 + _count(summary, ROCKETS))
    return _produce(summary, ROCKETS if enough else RIFLES, backlog)


def _harvest(summary: TacticalSummary) -> np.ndarray | None:
    idle = summary.takers(Verb.harvest) & (summary.raw.entities[:, Entity.doing] == Doing.idle)
    if not idle.any():
        return None
    field = summary.best_block(Verb.harvest, distance(summary.blocks, summary.home))
    return summary.order(Verb.harvest, units=idle, cell=field)


def _command(summary: TacticalSummary) -> Iterator[np.ndarray | None]:
    """Soldiers guard the base until they make a wave. Those in the field press on."""
    army = summary.army & summary.takers(Verb.attack_move)
    places = summary.places
    if not army.any():
        return
    enemies = summary.enemies & layout.allowed(summary.raw, "target", Verb.attack)[1:]
    armed = enemies & summary.has("armed")
    at_home = distance(places, summary.home) < BASE_RADIUS
    guards = army & at_home & (distance(summary.goals, summary.home) < BASE_RADIUS)
    if (armed & at_home).any():
        guards = army & at_home
        yield _advance(summary, guards, places[summary.nearest(armed & at_home, summary.home)])
    elif summary.has("cost")[guards].sum() >= WAVE + WAVE_A_TOWER * min(_towers(summary), 2):
        guards[:] = False
    if not (field := army & ~guards).any():
        yield _scout(summary, army)
    elif not enemies.any():
        yield _advance(summary, field, _unknown(summary))
    else:
        threats = armed & (distance(places, summary.front) < VANGUARD)
        target = summary.nearest(threats if threats.any() else enemies, summary.front)
        close = field & (distance(places, places[target]) < VANGUARD) & ~threats.any()
        yield _raze(summary, close, target)
        yield _advance(summary, field & ~close, places[target])


def _advance(summary: TacticalSummary, units: np.ndarray, place: np.ndarray) -> np.ndarray | None:
    """If enough of them are idle, or bound for somewhere else."""
    doing = summary.raw.entities[units, Entity.doing]
    astray = (distance(summary.goals[units], place) > ARRIVED) | (doing != Doing.advancing)
    if astray.sum() <= 0.2 * units.sum():
        return None
    return summary.order(Verb.attack_move, units=units, cell=summary.block(place))


def _raze(summary: TacticalSummary, units: np.ndarray, target: int) -> np.ndarray | None:
    """Nobody shoots at the unarmed unless told to."""
    if (summary.raw.entities[units, Entity.doing] != Doing.attacking).sum() <= 0.2 * units.sum():
        return None
    return summary.order(Verb.attack, units=units, target=target)


def _scout(summary: TacticalSummary, army: np.ndarray) -> np.ndarray | None:
    """The first soldier goes to look at the rival's start."""
    seen = summary.plane(Plane.explored)[summary.block(summary.rival)] or summary.enemies.any()
    idle = summary.raw.entities[army, Entity.doing] == Doing.idle
    if seen or army.sum() > 1 or not idle.all():
        return None
    return summary.order(Verb.move, units=army, cell=summary.block(summary.rival))


def _unknown(summary: TacticalSummary) -> np.ndarray:
    """The rival's start, or else the land that has been out of sight longest, near the army."""
    stale = summary.plane(Plane.stale)
    if stale[summary.block(summary.rival)] > 100:
        return summary.rival
    cost = distance(summary.blocks, summary.front) + distance(summary.blocks, summary.rival) - stale
    return summary.blocks[np.where(summary.plane(Plane.reachable) > 200, cost, np.inf).argmin()]
