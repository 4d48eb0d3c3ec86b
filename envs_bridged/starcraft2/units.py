"""The entities of an observation, from the protocol's units."""

from collections.abc import Sequence
from itertools import chain, starmap
from operator import attrgetter
from struct import Struct
from typing import Any, NamedTuple

import numpy as np

from .planes import ENEMY
from .tables import STATS, Catalogue, Tables

SIDES = ("own", "enemy", "neutral")
DISPLAYS = ("visible", "snapshot", "hidden", "placeholder")  # `Unit.display_type`, from 1.
SCALES = {  # Fields that are features as they are, but for this factor.
    **dict.fromkeys(("build_progress", "is_flying", "is_burrowed", "is_hallucination"), 1),
    **{"health": 1 / 500, "shield": 1 / 500, "energy": 1 / 200, "weapon_cooldown": 1 / 32},
    **{"attack_upgrade_level": 1 / 3, "armor_upgrade_level": 1 / 3, "cargo_space_taken": 1 / 8},
    **{"assigned_harvesters": 1 / 16, "mineral_contents": 1 / 1800, "vespene_contents": 1 / 2250},
}
WORDS = ("unit_type", "owner", "alliance", "display_type", "cloak", "health_max")
WORKED: tuple[str, ...] = (
    "x",
    "y",
    "from_home_x",
    "from_home_y",
    "health_share",
    "cloaked",
    "undetected",
)
WORKED += ("orders", "order_progress", "last_selected", "last_target")
PERIODS = np.array([4, 16, 64], np.float32)  # Of waves over x and y, which tell neighbours apart.
WORKED += tuple(f"{f}_{axis}_{p:g}" for f in ("sin", "cos") for axis in "xy" for p in PERIODS)
CODED = ("order", "next_order", "buff")  # Places in long tables, as two digits of a one-hot each.
BASE, SNAPSHOT = 24, 2


class Units(NamedTuple):
    """One's own, the enemy's, and last the neutral ones under the fog, which a limit drops."""

    tags: np.ndarray  # uint64. They stay on the host, where nothing narrows them.
    sides: np.ndarray
    kinds: np.ndarray
    places: np.ndarray  # [units, 2]
    numbers: np.ndarray  # [units, WORDS + SCALES]
    doing: np.ndarray  # [units, 5]: the number of orders, the first one's progress, and CODED

    def field(self, name: str) -> np.ndarray:
        return self.numbers[:, (*WORDS, *SCALES).index(name)]


def names(tables: Tables) -> tuple[str, ...]:
    groups = {"side": SIDES, "display": DISPLAYS, "kind": tables["units"]}
    groups |= {f"{code}_{digit}": [*map(str, range(BASE))] for code in CODED for digit in "ab"}
    one_hots = (f"{group}/{name}" for group, members in groups.items() for name in members)
    return (*SCALES, *WORKED, *(f"is/{name}" for name in STATS), *one_hots)


def read(catalogue: Catalogue, units: Sequence[Any], player: int) -> Units:
    """Each field costs a call for each unit, so none is read twice or without need."""
    units = [*units]
    numbers, places = _floats(units, *WORDS, *SCALES), _floats([u.pos for u in units], "x", "y")
    # An unset alliance reads as one's own, so it is the owner that tells.
    sides = np.where(numbers[:, 1] == player, 0, np.where(numbers[:, 2] == ENEMY, 1, 2))
    kinds = catalogue.kind.take(numbers[:, 0].astype(int), mode="clip")
    own, doing = np.flatnonzero(sides == 0).tolist(), np.zeros((len(units), 5), np.float32)
    rows = (_orders(units[number].orders) for number in own)  # Nobody else's are told.
    doing[own, :4] = np.fromiter(chain.from_iterable(rows), np.float32).reshape(-1, 4)
    doing[:, 2:4] = catalogue.order.take(doing[:, 2:4].astype(int), mode="clip")
    buffs = np.fromiter([each[0] if (each := unit.buff_ids) else 0 for unit in units], int)
    doing[:, 4] = catalogue.buff.take(buffs, mode="clip")
    tags = np.fromiter([unit.tag for unit in units], np.uint64)
    parts = tags, sides, kinds, places, numbers, doing
    order = (2 * sides + (numbers[:, 3] == SNAPSHOT)).argsort(kind="stable")
    return Units(*(part[order] for part in parts))


def _floats(messages: Sequence[Any], *fields: str) -> np.ndarray:
    """[messages, fields]. Packing them is faster than NumPy's own conversion."""
    rows = starmap(Struct(f"{len(fields)}f").pack, map(attrgetter(*fields), messages))
    return np.frombuffer(b"".join(rows), np.float32).reshape(-1, len(fields))


def _orders(orders: Any) -> tuple[float, ...]:
    if not (count := len(orders)):
        return 0, 0, 0, 0
    first = orders[0]
    return count, first.progress, first.ability_id, orders[1].ability_id if count > 1 else 0


def describe(
    catalogue: Catalogue, units: Units, home: Any, marks: Sequence[np.ndarray], out: np.ndarray
) -> None:
    """Fill the zeros `out` [units, names]. `marks` flag the last command's units and target."""
    field, doing = units.field, units.doing
    angles = (units.places[..., None] * (2 * np.pi / PERIODS)).reshape(-1, 2 * len(PERIODS))
    dense = np.column_stack(
        [
            units.numbers[:, len(WORDS) :] * np.array([*SCALES.values()], np.float32),
            *(units.places / 128 - 0.5, (units.places - home) / 64),
            field("health") / np.maximum(field("health_max"), 1),  # A snapshot has no health.
            *((field("cloak") > 0) & (field("cloak") != 3), field("cloak") == 1),
            *(doing[:, 0] / 4, doing[:, 1], *marks, np.sin(angles), np.cos(angles)),
            catalogue.stats.take(field("unit_type").astype(int), axis=0, mode="clip"),
        ]
    )
    out[:, : dense.shape[1]] = dense
    high, low = np.divmod(doing[:, 2:].astype(int), BASE)
    digits = np.stack([high % BASE, low], axis=-1).reshape(len(out), 2 * len(CODED))
    hot = np.column_stack([units.sides, field("display_type").astype(int) - 1, units.kinds, digits])
    widths = [len(SIDES), len(DISPLAYS), len(catalogue.tables["units"])] + [BASE] * digits.shape[1]
    np.put_along_axis(out, hot + np.cumsum([dense.shape[1], *widths[:-1]]), 1, axis=1)
