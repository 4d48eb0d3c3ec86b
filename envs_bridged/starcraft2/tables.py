"""The names that give a policy's numbers their meaning, and where one build of the game has them.

A run stores its names. Each game finds them anew in its own data, since a patch may renumber them.
"""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rtsjax.base.errors import UserError

from .builds import COSMETIC

Tables = Mapping[str, Sequence[str]]
KEYS = ("units", "commands", "upgrades", "buffs", "effects")
SCENERY = re.compile(r"(?i)Bridge|_Door|Pickup|LoadoutSpray|Preview|Test")
JOKES = ("Cheer", "Dance")  # Buttons, which the game counts as forms of Stop.
RENAMED = {"MorphZerglingToBaneling": "MorphToBaneling"}  # Links that a patch has replaced.
# These name a place in a queue or a hold, which a raw command cannot. The nearest stand for them.
NEAREST = {"CancelSlot": "CancelLast", "TransportUnloadUnit": "TransportUnloadAll"}
NEAREST["GeneralUnloadUnit"] = "TransportUnloadAll"
# By `AbilityData.target`, what a command may aim at. An ability makes one command for each.
AIMS = {1: ("",), 2: ("point",), 3: ("unit",), 4: ("point", "unit"), 5: ("", "point")}
STRUCTURE = 8  # Among a unit's attributes, which count from 1.
ATTRIBUTES = ("light", "armored", "biological", "mechanical", "robotic", "psionic", "massive")
STATS = (
    *ATTRIBUTES,
    *("structure", "minerals", "vespene", "cost", "food", "speed", "armor"),
    *("range", "ground_damage", "air_damage"),
)
_warn = cache(logging.getLogger("rtsjax").warning)  # Says each text once.


class Ability(NamedTuple):
    ability: int
    aim: str
    corner: bool  # A building with an even side stands on the corner of a cell, not in its middle.
    race: int  # 0 for any.


def derive(data: Any) -> dict[str, list[str]]:
    """From a `ResponseData`. The first name of each table stands for none, or for any other."""
    if not any(unit.race for unit in data.units):
        raise UserError(
            "The game in SC2PATH is too old to tell its units' races, as 3.16.1 is. Set SC2PATH to "
            "a later one. The old one can still decode its replays, as SC2PATH3_16_1."
        )
    real = (u for u in data.units if u.available and u.race and u.sight_range and u.attributes)
    tables = {
        "units": [u.name for u in real if not SCENERY.search(u.name)],
        "commands": [name for name, _, _ in _commands(data)],
        "upgrades": [u.name for u in data.upgrades if u.name and not COSMETIC.search(u.name)],
        "buffs": [each.name for each in data.buffs if each.name],
        "effects": [each.name for each in data.effects if each.name],
    }
    return {key: ["none", *dict.fromkeys(names)] for key, names in tables.items()}


def aim(command: str) -> str:
    return command.partition(":")[2]


def _commands(data: Any) -> Iterator[tuple[str, Any, str]]:
    """Specific abilities, such as one unit's attack, give way to the general ones."""
    for each in data.abilities:
        link = RENAMED.get(each.link_name, each.link_name)
        name = f"{each.button_name}@{link}.{each.link_index}"
        usable = each.available and each.button_name and not each.remaps_to_ability_id
        idle = SCENERY.search(link) or link in NEAREST or each.button_name in JOKES
        for kind in AIMS[each.target] if usable and not idle else ():
            yield name + f":{kind}" * bool(kind), each, kind


class GameData:
    """The lookups take a game's ids, and give a place in the tables, or 0."""

    def __init__(self, tables: Tables, data: Any) -> None:
        self.tables = tables
        self.kind = _lookup(tables["units"], {u.unit_id: u.name for u in data.units})
        self.upgrade = _lookup(tables["upgrades"], {u.upgrade_id: u.name for u in data.upgrades})
        self.buff = _lookup(tables["buffs"], {b.buff_id: b.name for b in data.buffs})
        self.effect = _lookup(tables["effects"], {e.effect_id: e.name for e in data.effects})
        self.stats = np.zeros((len(self.kind), len(STATS)), np.float32)  # By a unit's id.
        self.stats[[u.unit_id for u in data.units]] = [*map(_stats, data.units)]

        known = {unit.unit_id for unit in data.units if self.kind[unit.unit_id]}
        races = {u.ability_id: u.race for u in data.units if u.unit_id in known}
        own = {
            name: Ability(a.ability_id, kind, corner=_corner(a), race=races.get(a.ability_id, 0))
            for name, a, kind in _commands(data)
        }
        self.commands = [own.get(name) for name in tables["commands"]]  # None if the game lacks it.
        places = {(c.ability, c.aim): place for place, c in enumerate(self.commands) if c}
        self.place: dict[tuple[int, str], int] = {}  # By ability, general or not, and aim.
        self.order = np.zeros(2 + max(a.ability_id for a in data.abilities), np.int32)
        links = {a.link_name: a.ability_id for a in data.abilities}
        nearest = {links.get(link): links.get(other) for link, other in NEAREST.items()}
        for each in (a for a in data.abilities if a.button_name not in JOKES):
            general = each.remaps_to_ability_id or each.ability_id
            for kind in ("unit", "point", ""):
                if place := places.get((nearest.get(general) or general, kind)):
                    self.place[each.ability_id, kind] = self.order[each.ability_id] = place
        if missing := self.missing():
            some = ", ".join(missing[:3])
            _warn(f"This game lacks {len(missing)} of the run's units and commands: {some}.")

    def missing(self) -> list[str]:
        """The units and commands of the tables that this game does not have."""
        kinds = set(self.kind.tolist())
        commands = zip(self.tables["commands"][1:], self.commands[1:], strict=True)
        lacking = [name for place, name in enumerate(self.tables["units"]) if place not in kinds]
        return lacking + [name for name, command in commands if not command]


def _lookup(table: Sequence[str], names: Mapping[int, str]) -> np.ndarray:
    """Its last entry is 0, so that `take(mode="clip")` copes with any id."""
    places = {name: k for k, name in enumerate(table)}
    lookup = np.zeros(max(names, default=0) + 2, np.int32)
    lookup[[*names]] = [places.get(name, 0) for name in names.values()]
    return lookup


def _corner(ability: Any) -> bool:
    return ability.is_building and ability.footprint_radius in (1, 2, 3)


def _stats(unit: Any) -> list[float]:
    def damage(*targets: int) -> float:
        able = [each for each in unit.weapons if each.type in targets and each.speed]
        return max((each.damage * each.attacks / each.speed for each in able), default=0) / 20

    return [
        *(attribute in unit.attributes for attribute in range(1, STRUCTURE + 1)),
        *(unit.has_minerals, unit.has_vespene, (unit.mineral_cost + unit.vespene_cost) / 400),
        *(unit.food_required / 4, unit.movement_speed / 4, unit.armor / 2),
        *(max((each.range for each in unit.weapons), default=0) / 8, damage(1, 3), damage(2, 3)),
    ]
