"""The six heads, and the raw command that an action stands for."""

from typing import Any

import numpy as np

from envs_bridged.engine import MASK

from .features import LastAction, Observer

DELAYS = 128  # Option k waits k + 1 loops.
PICKS = 64
TYPE, DELAY, QUEUED, UNITS, TARGET, LOCATION = 0, 1, 2, slice(3, -2), -2, -1  # Columns.


def idle(observer: Observer, delay: int = 1) -> np.ndarray:
    action = np.zeros(5 + observer.sizes.entities, np.int32)
    action[DELAY] = delay - 1
    return action


def decode(observer: Observer, action: np.ndarray) -> dict[str, Any] | None:
    """The fields of an `ActionRawUnitCommand`, or None if there is no command."""
    tags = observer.shown.tags
    command = observer.game_data.commands[action[TYPE]]
    ranks = action[UNITS][: len(tags)]
    if not (command and ranks.any()):
        return None
    order = ranks.argsort(kind="stable")[np.count_nonzero(ranks == 0) :]
    fields = {"unit_tags": tags[order].tolist(), "queue_command": bool(action[QUEUED])}
    if command.aim == "unit":
        if not 0 <= action[TARGET] - 2 < len(tags):
            return None
        fields["target_unit_tag"] = int(tags[action[TARGET] - 2])
    elif command.aim == "point":
        cell = observer.sizes.cell
        block = np.array(divmod(action[LOCATION], observer.sizes.grid[1]))
        y, x = (block * cell + cell // 2 + 0.5 * (not command.corner)).tolist()
        fields["target_world_space_pos"] = {"x": x, "y": y}
    return fields | {"ability_id": command.ability}


def encode(observer: Observer, command: Any, delay: int) -> np.ndarray | None:
    """The action for an `ActionRawUnitCommand`, without the units that are not shown.

    None if no unit is left, or the tables lack the ability, or its target is not shown.
    """
    aims = {"target_unit_tag": "unit", "target_world_space_pos": "point", None: ""}
    aim = aims[command.WhichOneof("target")]
    action = idle(observer, delay)
    places = {tag: place for place, tag in enumerate(observer.shown.tags.tolist()) if tag}
    chosen = [places[tag] for tag in dict.fromkeys(command.unit_tags) if tag in places]
    known = observer.game_data.place
    x, y = command.target_world_space_pos.x, command.target_world_space_pos.y
    if aim == "unit":
        if command.target_unit_tag not in places:
            return None
        x, y = observer.shown.places[target := places[command.target_unit_tag]]
        if (command.ability_id, aim) in known:
            action[TARGET] = 2 + target
        else:  # A spell for the ground, cast at a unit.
            aim = "point"
    action[TYPE] = known.get((command.ability_id, aim), 0)
    action[QUEUED] = command.queue_command
    action[UNITS][chosen] = np.arange(1, len(chosen) + 1).clip(max=PICKS + 1)
    if aim == "point":
        block = [int(value // observer.sizes.cell) for value in (y, x)]
        action[LOCATION] = np.ravel_multi_index(block, observer.sizes.grid, mode="clip")
    return action if action[TYPE] and chosen else None


def remember(observer: Observer, action: np.ndarray, failed: bool = False) -> None:
    """For the next observation."""
    given = decode(observer, action) or {}
    observer.last = LastAction(
        command=int(action[TYPE]),
        delay=int(action[DELAY]) + 1,
        queued=bool(action[QUEUED]),
        tags=given.get("unit_tags", ()),
        target=given.get("target_unit_tag"),
        failed=failed,
    )


def at_random(observer: Observer, frame: dict[str, Any], rng: np.random.Generator) -> np.ndarray:
    """Uniform among the allowed options of each head, with one unit."""

    def draw(head: str) -> int:
        return rng.choice(np.flatnonzero(frame[MASK + head]))

    action = idle(observer, 1 + int(rng.integers(DELAYS)))
    if command := observer.game_data.commands[kind := draw("type")]:
        action[[TYPE, QUEUED]] = kind, rng.integers(2)
        action[UNITS][draw("units")] = 1
        if command.aim == "unit":
            action[TARGET] = 1 + draw("target")
        elif command.aim == "point":
            action[LOCATION] = draw("location")
    return action
