"""What a raw observation amounts to: the army, the front, and where the base may grow."""

from functools import cached_property
from typing import Any

import numpy as np

from .catalogue import Catalogue
from .layout import Doing, Entity, Plane, RawObservation, Scalar, Side, Verb

PLACE, GOAL = slice(Entity.x, Entity.y + 1), slice(Entity.goal_x, Entity.goal_y + 1)
BASE_RADIUS, VANGUARD = 16, 10  # In cells.


def distance(places: Any, place: Any) -> Any:
    return np.hypot(places[..., 0] - place[0], places[..., 1] - place[1])


class TacticalSummary:
    """Each part is worked out when it is first asked for. Sets of entities are bool [N]."""

    def __init__(self, catalogue: Catalogue, cell: int, raw: RawObservation) -> None:
        self.catalogue = catalogue
        self.cell = cell
        self.raw = raw
        self.kinds = raw.entities[:, Entity.kind].astype(int)
        self.places, self.goals = raw.entities[:, PLACE], raw.entities[:, GOAL]
        self.own = raw.entities[:, Entity.side] == Side.own
        self.enemies = raw.entities[:, Entity.side] == Side.enemy
        self.home = raw.scalars[Scalar.home_x : Scalar.home_y + 1] + 0.5
        self.rival = raw.scalars[Scalar.rival_x : Scalar.rival_y + 1] + 0.5

    def has(self, trait: str) -> np.ndarray:
        return self.catalogue.table[trait][self.kinds]

    def takers(self, verb: int) -> np.ndarray:
        return self.raw.allowed("units", verb)

    @cached_property
    def army(self) -> np.ndarray:
        return self.own & self.has("armed") & self.has("mobile")

    @cached_property
    def front(self) -> np.ndarray:
        """The middle of the soldiers around the one nearest the rival's start, or else home."""
        if not self.army.any():
            return self.home
        leader = self.places[self.nearest(self.army, self.rival)]
        return self.places[self.army & (distance(self.places, leader) < VANGUARD)].mean(axis=0)

    @cached_property
    def blocks(self) -> np.ndarray:
        """float [blocks, 2]: the middle of each."""
        rows, columns = self.raw.grid.shape[:2]
        row, column = np.divmod(np.arange(rows * columns), columns)
        return (np.stack([column, row], axis=-1) + 0.5) * self.cell

    def plane(self, plane: int) -> np.ndarray:
        return self.raw.grid[..., plane].ravel()

    @cached_property
    def reachable(self) -> np.ndarray:
        """bool [blocks]: those that are mostly open to a vehicle from home."""
        return self.plane(Plane.reachable) > 200

    def block(self, place: Any) -> int:
        rows, columns = self.raw.grid.shape[:2]
        column, row = (int(max(axis, 0) // self.cell) for axis in place)
        return min(row, rows - 1) * columns + min(column, columns - 1)

    def nearest(self, entities: np.ndarray, place: Any) -> int:
        return int(np.where(entities, distance(self.places, place), np.inf).argmin())

    def best_block(self, verb: int, cost: np.ndarray) -> int:
        return int(np.where(self.raw.allowed("cell", verb), cost, np.inf).argmin())

    def unknown(self, seeker: np.ndarray) -> np.ndarray:
        """The rival's start, or else the land that has been out of sight longest, near `seeker`."""
        stale = self.plane(Plane.stale)
        if stale[self.block(self.rival)] > 100:
            return self.rival
        cost = distance(self.blocks, seeker) + distance(self.blocks, self.rival) - stale
        return self.blocks[np.where(self.reachable, cost, np.inf).argmin()]

    def harvest(self) -> np.ndarray | None:
        """Idle harvesters go to the ore nearest home."""
        idle = self.takers(Verb.harvest) & (self.raw.entities[:, Entity.doing] == Doing.idle)
        if not idle.any():
            return None
        field = self.best_block(Verb.harvest, distance(self.blocks, self.home))
        return self.raw.action(Verb.harvest, units=idle, cell=field)

    def repair(self) -> np.ndarray | None:
        damaged = self.takers(Verb.repair)
        return self.raw.action(Verb.repair, units=damaged) if damaged.any() else None

    def deployment(self) -> np.ndarray | None:
        """Unfold whatever moves and can."""
        units = self.takers(Verb.deploy) & self.has("mobile")
        return self.raw.action(Verb.deploy, units=units) if units.any() else None

    def placement(self) -> np.ndarray | None:
        """A refinery goes by the ore, a defence towards the rival, and the rest near home."""
        if not self.raw.order[Verb.place]:
            return None
        item = int(self.raw.allowed("item", Verb.place).argmax())
        cost = distance(self.blocks, self.home) + 4 * (self.plane(Plane.own_buildings) > 0)
        ore = self.plane(Plane.ore) > 30
        if self.catalogue.table["refines"][item] and ore.any():
            sites = np.flatnonzero(self.raw.allowed("cell", Verb.place))
            gaps = np.linalg.norm(self.blocks[sites, None] - self.blocks[ore], axis=-1)
            cost[sites] = 0.2 * cost[sites] + gaps.min(axis=1)
        elif self.catalogue.table["armed"][item]:
            cost = distance(self.blocks, self.rival)
        return self.raw.action(Verb.place, item=item, cell=self.best_block(Verb.place, cost))
