"""The arrays that the bridge fills for a seat, and the action that it takes.

The bridge's enums are generated from these names. Places are in cells, from the corner of the
playable area. The grid has one entry for each block of `cell` x `cell` cells.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np


def _names(name: str, members: str) -> Any:
    return IntEnum(name, members, start=0)  # type: ignore[misc]


Verb = _names(
    "Verb",
    "noop move attack attack_move deploy produce cancel place harvest repair sell guard stop rally",
)
Side = _names("Side", "absent own enemy player")  # Entity 0 is the player, and gives the orders.
Doing = _names("Doing", "unknown idle moving advancing attacking harvesting busy")
Result = _names("Result", "open won lost")

# Columns. A `kind` is a place in the catalogue, and a `goal` is where the last order led.
Entity = _names("Entity", "id kind side remembered x y health doing load goal_x goal_y")
Stock = _names("Stock", "owned queued")
Line = _names("Line", "enabled length kind percent ready")  # Of a production queue.
Plane = _names(
    "Plane",
    "inside land reachable water ore explored visible stale starts "
    "own_buildings own_units enemy_buildings enemy_units",
)
Scalar = _names(
    "Scalar",
    "tick cash storage stored power drain assets army earned killed lost explored cells dropped "
    "home_x home_y rival_x rival_y result built given obeyed rival_assets rival_army rival_cash",
)

# The verbs that use each head, with the row of its masks that applies.
UNITS = ("move", "attack", "attack_move", "deploy", "harvest", "repair", "sell", "guard", "stop")
ROWS: dict[str, dict[str, int]] = {
    "units": {verb: row for row, verb in enumerate((*UNITS, "rally"))},
    "item": {"produce": 0, "cancel": 1, "place": 2},
    "target": {"attack": 0, "guard": 1},
    "cell": {"move": 0, "attack_move": 0, "rally": 0, "place": 1, "harvest": 2},
}
ITEM, TARGET, CELL = -3, -2, -1  # An action is the verb, a flag for each entity, and then these.


class BufferSizes(NamedTuple):
    entities: int
    kinds: int
    queues: int
    rows: int
    columns: int
    cell: int


class RawObservation(NamedTuple):
    """What one player knows. The last three scalars are only for a critic."""

    entities: Any  # float32 [entities, Entity]
    stock: Any  # int32 [kinds, Stock]
    queues: Any  # int32 [queues, Line]
    grid: Any  # uint8 [rows, columns, Plane]
    scalars: Any  # int32 [Scalar]
    order: Any  # bool [Verb]: the action mask of the `order` head
    units: Any  # bool [rows, entities]: the action masks of the `units` head
    item: Any  # bool [rows, kinds]: the action masks of the `item` head
    target: Any  # bool [rows, 1 + entities]: the action masks of the `target` head
    cell: Any  # bool [rows, blocks]: the action masks of the `cell` head

    def allowed(self, head: str, verb: Any) -> np.ndarray:
        """A head's mask after a verb that uses it."""
        return getattr(self, head)[ROWS[head][Verb(verb).name]]

    def action(
        self, verb: int = 0, units: Any = (), item: int = 0, target: int = -1, cell: int = 0
    ) -> np.ndarray:
        """`units` and `target` index the entities."""
        columns = np.zeros(4 + len(self.entities), np.int32)
        columns[1:ITEM][units if len(units) else []] = 1
        columns[[0, ITEM, TARGET, CELL]] = verb, item, 1 + target, cell
        return columns


def empty_observation(sizes: BufferSizes) -> RawObservation:
    entities = sizes.entities
    blocks = sizes.rows * sizes.columns
    options = {"units": entities, "item": sizes.kinds, "target": 1 + entities, "cell": blocks}
    return RawObservation(
        entities=np.zeros((entities, len(Entity)), np.float32),
        stock=np.zeros((sizes.kinds, len(Stock)), np.int32),
        queues=np.zeros((sizes.queues, len(Line)), np.int32),
        grid=np.zeros((sizes.rows, sizes.columns, len(Plane)), np.uint8),
        scalars=np.zeros(len(Scalar), np.int32),
        order=np.zeros(len(Verb), bool),
        **{head: np.zeros((1 + max(ROWS[head].values()), options[head]), bool) for head in ROWS},
    )


def csharp() -> str:
    lines = ["namespace RtsJax;"]
    for each in (Verb, Side, Doing, Result, Entity, Stock, Line, Plane, Scalar):
        members = ", ".join(member.name.title().replace("_", "") for member in each)
        lines.append(f"public enum {each.__name__} {{ {members}, Count }}")
    lines.append("static class Rows {")
    for head, rows in ROWS.items():
        table = ", ".join(str(rows.get(verb.name, -1)) for verb in Verb)
        lines.append(f"    public static readonly int[] {head.title()} = {{ {table} }};")
    return "\n".join([*lines, "}", ""])
