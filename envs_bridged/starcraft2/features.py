"""What one player knows during one game, as the entries of a frame."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from envs_bridged.engine import MASK, STATS

from . import builds, planes, units
from .session import LOOPS_A_SECOND, RACES
from .tables import GameData, Tables, aim

COMMON = (
    *("minerals", "vespene", "food_cap", "food_used", "food_army", "food_workers"),
    *("idle_worker_count", "army_count", "warp_gate_count", "larva_count"),
)
MOMENT = ("time", "log_time", "home_x", "home_y", "last_delay", "last_queued", "last_failed")
SECTORS = 8  # A critic sees the opponent's units counted in so many sectors along each side.
NO_BUILD = "", np.zeros(2), 0
_common = attrgetter(*COMMON)


class FeatureSizes(NamedTuple):
    entities: int
    cell: int
    grid: tuple[int, int]
    unit_orders: bool = True


class LastAction(NamedTuple):
    """The player's latest action."""

    command: int = 0
    delay: int = 0
    queued: bool = False
    tags: Any = ()
    target: int | None = None
    failed: bool = False


def seat_names(tables: Tables, unit_orders: bool = True) -> tuple[str, ...]:
    groups = {"rival": RACES, "seen": tables["units"], "last": tables["commands"]}
    groups["unit_order"] = tables["commands"] if unit_orders else ()
    return (*_own_names(tables), *MOMENT, *(f"{g}/{n}" for g, each in groups.items() for n in each))


def secret_names(tables: Tables) -> tuple[str, ...]:
    return (*_own_names(tables), *(f"sector/{number}" for number in range(SECTORS**2)))


def _own_names(tables: Tables) -> tuple[str, ...]:
    groups = {"race": RACES, "upgrade": tables["upgrades"], "count": tables["units"]}
    return (*COMMON, *(f"{group}/{name}" for group, each in groups.items() for name in each))


class Observer:
    """Makes one player's features. Entity 0 is the player, and entity 1 + k `shown` unit k."""

    def __init__(
        self, game_data: GameData, sizes: FeatureSizes, info: Any, player: int, first: Any
    ):
        self.game_data = game_data
        self.sizes = sizes
        self.player = player
        self.last = LastAction()
        start = info.start_raw
        tables = game_data.tables
        self.planes = planes.Planes(game_data, start, cell=sizes.cell, grid=sizes.grid)
        self._extent = np.array([start.map_size.x, start.map_size.y], np.float32)
        self.race = next(each.race_actual for each in info.player_info if each.player_id == player)
        # The opponent's `race_actual` is hidden in a game, and would give away a random one's.
        others = (each.race_requested for each in info.player_info if each.player_id != player)
        self.opponent = next((race for race in others if 1 <= race <= len(RACES)), 0)

        begun = units.read(game_data, first.raw_data, player)  # The starts leave out one's own.
        halls = np.isin(np.take(tables["units"], begun.kinds), builds.HALLS) & (begun.sides == 0)
        self.home = begun.places[halls][0] if halls.any() else self._extent / 2
        away = next(((point.x, point.y) for point in start.start_locations), self._extent / 2)
        self.build_tracker = builds.BuildTracker(self.home, away)
        self._first = first.game_loop
        self._counted = np.isin(tables["units"], builds.UNITS)
        self._seen = np.zeros(len(tables["units"]), bool)
        self._width = len(units.names(tables))
        self._aimed = np.array([aim(name) == "unit" for name in tables["commands"]])
        self._usable = np.array([c and c.race in (0, self.race) for c in game_data.commands], bool)

    def observe(self, observation: Any) -> dict[str, Any]:
        """Its `secrets` are those that the opponent's critic may read."""
        game_data = self.game_data
        raw = observation.raw_data
        limit = self.sizes.entities
        every = units.read(game_data, raw, self.player)
        self.shown = shown = units.Units(*(part[:limit] for part in every))
        real = (every.sides == 0) & (every.field("display_type") == 1)
        upgrades = game_data.upgrade.take(np.fromiter(raw.player.upgrade_ids, int), mode="clip")
        self._note(observation.game_loop - self._first, every, real, upgrades=upgrades)

        count = len(shown.tags)
        last = self.last
        entities = np.zeros((1 + limit, self._width), np.float32)
        selected = np.isin(shown.tags, np.array(last.tags, np.uint64))
        marks = selected, (shown.tags == np.uint64(last.target or 0)) & bool(last.target)
        units.describe(game_data, shown, self.home, marks=marks, out=entities[1 : 1 + count])
        takers, targets = np.zeros(limit, bool), np.zeros(1 + limit, bool)
        takers[:count] = real[:limit]
        targets[1 : 1 + count] = shown.field("display_type") <= 2  # Visible, or a snapshot.
        commands = self._usable & takers.any() & (targets.any() | ~self._aimed)
        commands[0] = True

        own = self._own(observation, every.kinds[real], upgrades)
        seat = [own, *self._moment(observation)]
        if self.sizes.unit_orders:
            seat.append(np.bincount(every.orders[real], minlength=len(commands)) > 0)
        sectors = (every.places[real] / self._extent * SECTORS).astype(int).clip(0, SECTORS - 1)
        spread = np.bincount(sectors @ [1, SECTORS], minlength=SECTORS**2)
        return {
            "entities": entities,
            "present": np.arange(1 + limit) <= count,
            "owner": np.concatenate([[0], takers - 1], dtype=np.int32),
            "seats": np.concatenate(seat, dtype=np.float32)[None],
            "secrets": np.concatenate([own, np.log1p(spread) / 2], dtype=np.float32)[None],
            "grid": self.planes.draw(raw, every.places, every.sides),
            MASK + "type": commands[:, None],
            MASK + "units": takers[None, :, None],
            MASK + "target": targets[None, :, None],
            MASK + "location": self.planes.playable.reshape(1, -1, 1),
            STATS + "entities_dropped": len(every.tags) - count,
            STATS + "units_unknown": np.count_nonzero((every.kinds == 0) & (every.sides < 2)),
        }

    def _note(self, loop: int, every: units.Units, real: np.ndarray, upgrades: np.ndarray) -> None:
        tables = self.game_data.tables
        self._seen[every.kinds[every.sides == 1]] = True
        counted = real & self._counted[every.kinds] & (every.field("is_hallucination") == 0)
        parts = (part[counted].tolist() for part in (every.kinds, every.tags, every.places))
        for kind, tag, place in zip(*parts, strict=True):
            self.build_tracker.note(loop, tables["units"][kind], tag=tag, place=place)
        for upgrade in upgrades[upgrades > 0].tolist():
            self.build_tracker.note(loop, tables["upgrades"][upgrade])

    def _own(self, observation: Any, kinds: np.ndarray, upgrades: np.ndarray) -> np.ndarray:
        tables = self.game_data.tables
        parts = (
            np.log1p(_common(observation.player_common)) / 4,
            _one_hot(self.race - 1, len(RACES)),
            np.bincount(upgrades, minlength=len(tables["upgrades"])) > 0,
            np.log1p(np.bincount(kinds, minlength=len(tables["units"]))) / 2,
        )
        return np.concatenate(parts)

    def _moment(self, observation: Any) -> tuple[Any, ...]:
        last = self.last
        minutes = observation.game_loop / LOOPS_A_SECOND / 60
        clock = minutes / 20, np.log1p(10 * minutes) / 3
        return (
            [*clock, *(self.home / 128 - 0.5), np.log1p(last.delay) / 3, last.queued, last.failed],
            _one_hot(self.opponent - 1, len(RACES)),
            self._seen,
            _one_hot(last.command, len(self._usable)),
        )


class AgentSeat:
    """An agent's side of a game on the map `title`."""

    def __init__(self, observer: Observer, title: str, situations: Sequence[str]) -> None:
        self.observer = observer
        areas = builds.map_key(title), builds.ANYWHERE
        names = (builds.situation(area, observer.race, observer.opponent) for area in areas)
        self.situation = situations.index(next(name for name in names if name in situations))
        self.due = 0  # The loop of its next decision.
        self.reported = 0  # Of its builds. A step has room for one, so the rest wait.

    def observe(self, observation: Any) -> dict[str, Any]:
        waiting = observation.game_loop < self.due
        self.view = self.observer.observe(observation)
        known = (*builds.UNITS, *self.observer.game_data.tables["upgrades"][1:])
        name, place, _ = next(iter(self.observer.build_tracker.builds[self.reported :]), NO_BUILD)
        self.reported += bool(name)
        return self.view | {
            "acts": np.array([not waiting]),
            "waiting": np.bool_(waiting),
            "situation": np.array([self.situation], np.int32),
            "built": np.int32(1 + known.index(name) if name else 0),
            "built_at": place.astype(np.float32),
        }


def _one_hot(index: int, count: int) -> np.ndarray:
    return np.arange(count) == index
