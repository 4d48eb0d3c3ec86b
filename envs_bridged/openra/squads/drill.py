"""How each squad does its job, from what its player knows and through the game's own orders."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from envs_bridged.openra.layout import Doing, Entity, Plane, Verb
from envs_bridged.openra.tactics import BASE_RADIUS, VANGUARD, TacticalSummary, distance

from .orders import Squad

# In cells.
POST = 7  # From home to where the guards wait.
LEASH = 7  # How far a soldier may stray from its squad's core.
ARRIVED = 4
ALARM = 9  # An enemy so near to a building or a harvester calls out the guards.

Actions = Iterator[np.ndarray | None]


class Drill(TacticalSummary):
    """For one observation."""

    def actions(self, squads: np.ndarray) -> list[np.ndarray]:
        """`squads` has each entity's."""
        wanted = [self.deployment(), self.placement(), self.harvest(), self.repair()]
        jobs = {
            Squad.guards: self._defend,
            Squad.army: self._assault,
            Squad.raiders: self._raid,
            Squad.scouts: self._scout,
            Squad.retreating: self._retreat,
        }
        for squad, job in jobs.items():
            if (members := squads == squad).any():
                wanted += job(members)
        return [action for action in wanted if action is not None]

    def _defend(self, guards: np.ndarray) -> Actions:
        wards = self.places[self.own & ~self.army]
        intruders = self.threats & self.has("mobile") & self._near(wards, ALARM)
        if intruders.any():
            yield self._send(guards, self.places[self.nearest(intruders, self.home)])
        else:
            yield self._send(guards, self._post())

    def _assault(self, army: np.ndarray) -> Actions:
        """What produces comes first, from the rival's start outwards, so nothing is rebuilt."""
        core = self._core(army)
        factories = self.prey & self.has("produces")
        others = self.prey & ~self.has("harvests")
        if not self.plane(Plane.explored)[self.block(self.rival)]:
            target = None
        elif factories.any():
            target = self.nearest(factories, self.rival)
        else:
            target = self.nearest(others, core) if others.any() else None
        yield from self._press(army, target, otherwise=self.unknown(core))

    def _raid(self, raiders: np.ndarray) -> Actions:
        """They go for harvesters, look for them at the rival's ore, and then turn on its base."""
        harvesters = self.prey & self.has("harvests")
        fields = (self.plane(Plane.ore) > 60) & self.reachable & (self.plane(Plane.stale) > 90)
        fields &= distance(self.blocks, self.rival) < 2 * BASE_RADIUS
        if not (harvesters.any() or fields.any()):
            yield from self._assault(raiders)
            return
        core = self._core(raiders)
        cost = np.where(fields, distance(self.blocks, core), np.inf)
        target = self.nearest(harvesters, core) if harvesters.any() else None
        yield from self._press(raiders, target, otherwise=self.blocks[cost.argmin()])

    def _scout(self, scouts: np.ndarray) -> Actions:
        idle = scouts & (self.doing == Doing.idle)
        busy = scouts & (self.doing == Doing.moving)
        if idle.any() or not busy.any():
            goal = self.block(self.unknown(self._core(scouts)))
            yield self.raw.action(Verb.move, units=scouts, cell=goal)

    def _retreat(self, squad: np.ndarray) -> Actions:
        if (late := squad & (self.doing != Doing.moving)).any():
            yield self.raw.action(Verb.move, units=late, cell=self.block(self._post()))

    def _press(self, squad: np.ndarray, target: int | None, otherwise: np.ndarray) -> Actions:
        """They march as one, fight whatever can shoot at them, and only then raze the target."""
        core = self._core(squad)
        body = squad & (distance(self.places, core) < VANGUARD)
        threats = self.threats & (distance(self.places, core) < VANGUARD)
        if threats.any():
            yield self._send(squad, self.places[self.nearest(threats, core)], settle=False)
            return
        goal = otherwise if target is None else self.places[target]
        if target is not None and distance(goal, core) < VANGUARD:
            yield self._send(squad & ~body, goal)
            if (slack := body & (self.doing != Doing.attacking)).any():
                yield self.raw.action(Verb.attack, units=slack, target=target)
            return
        strays = squad & (distance(self.places, core) > LEASH)
        ahead = strays & (distance(self.places, goal) < distance(core, goal))
        yield self._send(ahead, core)
        yield self._send(squad & ~ahead, goal, settle=False)

    def _send(self, units: np.ndarray, place: np.ndarray, settle: bool = True) -> np.ndarray | None:
        """An attack-move for those that need it, since a new order breaks off a fight."""
        block = self.block(place)
        astray = distance(self.goals, self.blocks[block]) > ARRIVED
        stalled = (self.doing != Doing.advancing) & (distance(self.places, place) > 3)
        needy = units & (astray if settle else astray | stalled)
        return self.raw.action(Verb.attack_move, units=needy, cell=block) if needy.any() else None

    def _core(self, squad: np.ndarray) -> np.ndarray:
        """The middle of the place where most of a squad's worth stands."""
        places, costs = self.places[squad], self.has("cost")[squad]
        close = np.linalg.norm(places[:, None] - places, axis=-1) < LEASH
        crowd = close[(close @ costs).argmax()]
        return np.average(places[crowd], axis=0, weights=1 + costs[crowd])

    def _near(self, places: np.ndarray, cells: float) -> np.ndarray:
        return (np.linalg.norm(self.places[:, None] - places, axis=-1) < cells).any(axis=1)

    def _post(self) -> np.ndarray:
        way = self.rival - self.home
        wanted = self.home + POST * way / np.linalg.norm(way)
        return self.blocks[np.where(self.reachable, distance(self.blocks, wanted), np.inf).argmin()]

    @cached_property
    def doing(self) -> np.ndarray:
        return self.raw.entities[:, Entity.doing]

    @cached_property
    def prey(self) -> np.ndarray:
        """The enemies that our soldiers can hit. Nobody chases an aircraft."""
        return self.enemies & self.raw.allowed("target", Verb.attack)[1:] & ~self.has("flies")

    @cached_property
    def threats(self) -> np.ndarray:
        return self.prey & self.has("armed")
