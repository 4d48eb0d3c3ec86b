"""`scripted`: a whole game of Red Alert, through the policy's own observations and actions.

It has no memory, so a policy that sees what it sees can copy it.
"""

import math
from collections.abc import Iterator

import numpy as np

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


class ScriptedBot(TacticalSummary):
    """For one observation."""

    def decide(self) -> np.ndarray:
        for action in self._priorities():
            if action is not None and self.raw.order[action[0]]:
                return action
        return self.raw.action(Verb.noop)

    def purchases(self) -> list[np.ndarray]:
        """The building that it wants now, and the units that it wants next."""
        wanted = self._build(), self._train(backlog=math.inf), self._produce(VEHICLES, math.inf)
        return [action for action in wanted if action is not None]

    def wave(self) -> int:
        """The worth at which the guards leave."""
        return WAVE + WAVE_A_TOWER * min(self._towers(), 2)

    def _priorities(self) -> Iterator[np.ndarray | None]:
        yield self.deployment()
        yield self.placement()
        yield self._build()
        yield self._train(backlog=1)
        yield from self._command()
        yield self._produce(VEHICLES)
        yield self._train(backlog=2)
        yield self.harvest()
        yield self.repair()

    def _kinds(self, names: tuple[str, ...]) -> list[int]:
        return [self.catalogue.kind(name, "The scripted agent") for name in names]

    def _count(self, names: tuple[str, ...]) -> int:
        return self.raw.stock[self._kinds(names), Stock.owned].sum()

    def _produce(self, names: tuple[str, ...], backlog: float = 1) -> np.ndarray | None:
        for kind in self._kinds(names):
            length = self.raw.queues[self.catalogue.table["queue"][kind], Line.length]
            if length < backlog and self.raw.allowed("item", Verb.produce)[kind]:
                return self.raw.action(Verb.produce, item=kind)
        return None

    def _build(self) -> np.ndarray | None:
        scalars = self.raw.scalars
        if scalars[Scalar.power] - scalars[Scalar.drain] < SPARE_POWER:
            return self._produce(POWER)
        lacking = (names for names, wanted in BASE if self._count(names) < wanted)
        return self._produce(next(lacking, ()))

    def _towers(self) -> int:
        return int((self.enemies & self.has("armed") & self.has("building")).sum())

    def _train(self, backlog: float) -> np.ndarray | None:
        ratio = RIFLES_A_ROCKET[self._towers() > 0]
        enough = self._count(RIFLES) >= ratio * (1 + self._count(ROCKETS))
        return self._produce(ROCKETS if enough else RIFLES, backlog)

    def _command(self) -> Iterator[np.ndarray | None]:
        """Soldiers guard the base until they make a wave. Those in the field press on."""
        army = self.army & self.takers(Verb.attack_move)
        places = self.places
        if not army.any():
            return
        enemies = self.enemies & self.raw.allowed("target", Verb.attack)[1:]
        armed = enemies & self.has("armed")
        at_home = distance(places, self.home) < BASE_RADIUS
        guards = army & at_home & (distance(self.goals, self.home) < BASE_RADIUS)
        if (armed & at_home).any():
            guards = army & at_home
            yield self._advance(guards, places[self.nearest(armed & at_home, self.home)])
        elif self.has("cost")[guards].sum() >= self.wave():
            guards[:] = False
        if not (field := army & ~guards).any():
            yield self.scouting(army)
        elif not enemies.any():
            yield self._advance(field, self.unknown(self.front))
        else:
            threats = armed & (distance(places, self.front) < VANGUARD)
            target = self.nearest(threats if threats.any() else enemies, self.front)
            close = field & (distance(places, places[target]) < VANGUARD) & ~threats.any()
            yield self._raze(close, target)
            yield self._advance(field & ~close, places[target])

    def _advance(self, units: np.ndarray, place: np.ndarray) -> np.ndarray | None:
        """If enough of them are idle, or bound for somewhere else."""
        doing = self.raw.entities[units, Entity.doing]
        astray = (distance(self.goals[units], place) > ARRIVED) | (doing != Doing.advancing)
        if astray.sum() <= 0.2 * units.sum():
            return None
        return self.raw.action(Verb.attack_move, units=units, cell=self.block(place))

    def _raze(self, units: np.ndarray, target: int) -> np.ndarray | None:
        """Nobody shoots at the unarmed unless told to."""
        if (self.raw.entities[units, Entity.doing] != Doing.attacking).sum() <= 0.2 * units.sum():
            return None
        return self.raw.action(Verb.attack, units=units, target=target)

    def scouting(self, army: np.ndarray) -> np.ndarray | None:
        """The first soldier goes to look at the rival's start."""
        seen = self.plane(Plane.explored)[self.block(self.rival)] or self.enemies.any()
        idle = self.raw.entities[army, Entity.doing] == Doing.idle
        if seen or army.sum() > 1 or not idle.all():
            return None
        return self.raw.action(Verb.move, units=army, cell=self.block(self.rival))
