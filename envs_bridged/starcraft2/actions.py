"""The six heads, and the raw command that an action stands for."""

from typing import Any

import numpy as np

from envs_bridged.engine import MASK

from .sight import Last, Sight

DELAYS = 128  # Option k waits k + 1 loops.
PICKS = 64
TYPE, DELAY, QUEUED, UNITS, TARGET, LOCATION = 0, 1, 2, slice(3, -2), -2, -1  # Columns.


def idle(sight: Sight, delay: int = 1) -> np.ndarray:
    action = np.zeros(5 + sight.sizes.entities, np.int32)
    action[DELAY] = delay - 1
    return action


def decode(sight: Sight, action: np.ndarray) -> dict[str, Any] | None:
    """The fields of an `ActionRawUnitCommand`, or None if there is no command."""
    tags, cell = sight.shown.tags, sight.sizes.cell
    command, ranks = sight.catalogue.commands[action[TYPE]], action[UNITS][: len(tags)]
    if not (command and ranks.any()):
        return None
    order = ranks.argsort(kind="stable")[np.count_nonzero(ranks == 0) :]
    fields = {"unit_tags": tags[order].tolist(), "queue_command": bool(action[QUEUED])}
    if command.aim == "unit":
        if not 0 <= action[TARGET] - 2 < len(tags):
            return None
        fields["target_unit_tag"] = int(tags[action[TARGET] - 2])
    elif command.aim == "point":
        block = np.array(divmod(action[LOCATION], sight.sizes.grid[1]))
        y, x = (block * cell + cell // 2 + 0.5 * (not command.corner)).tolist()
        fields["target_world_space_pos"] = {"x": x, "y": y}
    return fields | {"ability_id": command.ability}


def encode(sight: Sight, command: Any, delay: int) -> np.ndarray | None:
    """The action for an `ActionRawUnitCommand`, without the units that are not shown.

    None if no unit is left, or the tables lack the ability, or its target is not shown.
    """
    aims = {"target_unit_tag": "unit", "target_world_space_pos": "point", None: ""}
    aim, action = aims[command.WhichOneof("target")], idle(sight, delay)
    places = {tag: place for place, tag in enumerate(sight.shown.tags.tolist()) if tag}
    chosen = [places[tag] for tag in dict.fromkeys(command.unit_tags) if tag in places]
    known, point = sight.catalogue.place, command.target_world_space_pos
    x, y = point.x, point.y
    if aim == "unit":
        if command.target_unit_tag not in places:
            return None
        x, y = sight.shown.places[target := places[command.target_unit_tag]]
        if (command.ability_id, aim) in known:
            action[TARGET] = 2 + target
        else:  # A spell for the ground, cast at a unit.
            aim = "point"
    action[TYPE] = known.get((command.ability_id, aim), 0)
    action[QUEUED] = command.queue_command
    action[UNITS][chosen] = np.arange(1, len(chosen) + 1).clip(max=PICKS + 1)
    if aim == "point":
        block = [int(value // sight.sizes.cell) for value in (y, x)]
        action[LOCATION] = np.ravel_multi_index(block, sight.sizes.grid, mode="clip")
    return action if action[TYPE] and chosen else None


def remember(sight: Sight, action: np.ndarray, failed: bool = False) -> None:
    """For the next observation."""
    given = decode(sight, action) or {}
    numbers = int(action[TYPE]), int(action[DELAY]) + 1, bool(action[QUEUED])
    sight.last = Last(*numbers, given.get("unit_tags", ()), given.get("target_unit_tag"), failed)


def at_random(sight: Sight, frame: dict[str, Any], rng: np.random.Generator) -> np.ndarray:
    """Uniform among the allowed options of each head, with one unit."""

    def draw(head: str) -> int:
        return rng.choice(np.flatnonzero(frame[MASK + head]))

    action = idle(sight, 1 + int(rng.integers(DELAYS)))
    if command := sight.catalogue.commands[kind := draw("type")]:
        action[[TYPE, QUEUED]], action[UNITS][draw("units")] = (kind, rng.integers(2)), 1
        if command.aim == "unit":
            action[TARGET] = 1 + draw("target")
        elif command.aim == "point":
            action[LOCATION] = draw("location")
    return action
