"""The entities of an observation, from the protocol's units."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .columns import Columns
from .planes import ENEMY
from .tables import STATS, GameData, Tables

SIDES = ("own", "enemy", "neutral")
DISPLAYS = ("visible", "snapshot", "hidden", "placeholder")  # `Unit.display_type`, from 1.
SCALES = {  # Fields that are features as they are, but for this factor.
    **dict.fromkeys(("build_progress", "is_flying", "is_burrowed", "is_hallucination"), 1),
    **{"health": 1 / 500, "shield": 1 / 500, "energy": 1 / 200, "weapon_cooldown": 1 / 32},
    **{"attack_upgrade_level": 1 / 3, "armor_upgrade_level": 1 / 3, "cargo_space_taken": 1 / 8},
    **{"assigned_harvesters": 1 / 16, "mineral_contents": 1 / 1800, "vespene_contents": 1 / 2250},
}
UNSCALED = ("unit_type", "owner", "alliance", "display_type", "cloak", "health_max")
NUMBERS = (*UNSCALED, *SCALES, "pos.x", "pos.y")
DOING = ("orders.ability_id", "orders.progress", "buff_ids")
PERIODS = np.array([4, 16, 64], np.float32)  # Of waves over x and y, which tell neighbours apart.
DERIVED = (
    *("x", "y", "from_home_x", "from_home_y", "health_share", "cloaked", "undetected"),
    *("orders", "order_progress", "last_selected", "last_target"),
    *(f"{f}_{axis}_{p:g}" for f in ("sin", "cos") for axis in "xy" for p in PERIODS),
)
CODED = ("order", "next_order", "buff")  # Places in long tables, as two digits of a one-hot each.
BASE = 24  # Of those digits.
SNAPSHOT = 2  # A display type.


class Units(NamedTuple):
    """One's own, the enemy's, and last the neutral ones under the fog, which a limit drops."""

    tags: np.ndarray  # uint64. They stay on the host, where nothing narrows them.
    sides: np.ndarray
    kinds: np.ndarray
    places: np.ndarray  # [units, 2]
    numbers: np.ndarray  # [units, UNSCALED + SCALES]
    doing: np.ndarray  # [units, 5]: the number of orders, the first one's progress, and CODED

    @property
    def orders(self) -> np.ndarray:
        """Each one's present order, as a place among the commands. It is 0 for an idle one."""
        return self.doing[:, 2].astype(int)

    def field(self, name: str) -> np.ndarray:
        return self.numbers[:, (*UNSCALED, *SCALES).index(name)]


def names(tables: Tables) -> tuple[str, ...]:
    groups = {"side": SIDES, "display": DISPLAYS, "kind": tables["units"]}
    groups |= {f"{code}_{digit}": [*map(str, range(BASE))] for code in CODED for digit in "ab"}
    one_hots = (f"{group}/{name}" for group, members in groups.items() for name in members)
    return (*SCALES, *DERIVED, *(f"is/{name}" for name in STATS), *one_hots)


def read(game_data: GameData, raw: Any, player: int) -> Units:
    """From an `ObservationRaw`."""
    columns = Columns(raw, (*NUMBERS, *DOING, "tag"))
    table = columns.read(*NUMBERS)[0].astype(np.float32).T
    numbers, places = table[:, :-2], table[:, -2:]
    # An unset alliance reads as one's own, so it is the owner that tells.
    sides = np.where(numbers[:, 1] == player, 0, np.where(numbers[:, 2] == ENEMY, 1, 2))
    kinds = game_data.kind.take(numbers[:, 0].astype(int), mode="clip")
    (ability, progress, buff), counts = columns.read(*DOING)
    abilities = np.array([ability, columns.read(DOING[0], nth=1)[0][0]], int)
    orders = game_data.order.take(abilities, mode="clip")
    buffs = game_data.buff.take(buff.astype(int), mode="clip")
    doing = np.array([counts[0], progress, *orders, buffs], np.float32).T
    parts = columns.read("tag")[0][0].view(np.uint64), sides, kinds, places, numbers, doing
    order = (2 * sides + (numbers[:, 3] == SNAPSHOT)).argsort(kind="stable")
    return Units(*(part.take(order, axis=0) for part in parts))


def describe(
    game_data: GameData, units: Units, home: Any, marks: Sequence[np.ndarray], out: np.ndarray
) -> None:
    """Fill the zeros `out` [units, names]. `marks` flag the last command's units and target."""
    field, doing = units.field, units.doing
    angles = (units.places[..., None] * (2 * np.pi / PERIODS)).reshape(-1, 2 * len(PERIODS))
    dense = np.column_stack(
        [
            units.numbers[:, len(UNSCALED) :] * np.array([*SCALES.values()], np.float32),
            *(units.places / 128 - 0.5, (units.places - home) / 64),
            field("health") / np.maximum(field("health_max"), 1),  # A snapshot has no health.
            *((field("cloak") > 0) & (field("cloak") != 3), field("cloak") == 1),
            *(doing[:, 0] / 4, doing[:, 1], *marks, np.sin(angles), np.cos(angles)),
            game_data.stats.take(field("unit_type").astype(int), axis=0, mode="clip"),
        ]
    )
    out[:, : dense.shape[1]] = dense
    high, low = np.divmod(doing[:, 2:].astype(int), BASE)
    digits = np.stack([high % BASE, low], axis=-1).reshape(len(out), 2 * len(CODED))
    display = field("display_type").astype(int).clip(1, len(DISPLAYS)) - 1
    hot = np.column_stack([units.sides, display, units.kinds, digits])
    widths = [len(SIDES), len(DISPLAYS), len(game_data.tables["units"])] + [BASE] * digits.shape[1]
    hot += np.cumsum([dense.shape[1], *widths[:-1]])
    out.put(hot + out.shape[1] * np.arange(len(out))[:, None], 1)
