"""What a mod's own rules say: its kinds of actors, queues, factions, bots and maps."""

import difflib
import json
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rtsjax.base.errors import UserError, require

from . import build, install, runtime

TRAITS = ("building", "mobile", "flies", "armed", "harvests", "refines", "produces")


class MapInfo(NamedTuple):
    name: str  # Its file or folder, in lower case and without the suffix.
    file: str
    uid: str
    width: int
    height: int
    starts: int


@dataclass(frozen=True, eq=False)
class Catalogue:
    mod: str
    version: str
    kinds: list[dict[str, Any]]  # Kind 0 stands for all that nobody can build.
    queues: list[str]
    factions: list[str]
    bots: list[str]
    cash: list[int]
    maps: list[MapInfo]  # Those for a skirmish, without scripts.

    @classmethod
    def parse(cls, text: str) -> "Catalogue":
        data = json.loads(text)
        return cls(**data | {"maps": [MapInfo(**entry) for entry in data["maps"]]})

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(kind["name"] for kind in self.kinds)

    @cached_property
    def table(self) -> dict[str, np.ndarray]:
        """By kind: `cost`, `power`, `queue` and each of `TRAITS`."""
        return {key: np.array([kind[key] for kind in self.kinds]) for key in self.kinds[0]}

    def kind(self, name: str, key: str = "item") -> int:
        return 1 + _look_up(name, self.names[1:], key, why=f"the mod {self.mod} has no such item")

    def map(self, name: str) -> int:
        wanted = name.lower().removesuffix(".oramap")
        why = f"{self.mod} has no such map for a skirmish"
        return _look_up(wanted, [each.name for each in self.maps], "env.maps", why=why)


def _look_up(name: str, names: Sequence[str], key: str, why: str) -> int:
    if name not in names:
        near = ", ".join(difflib.get_close_matches(name, names, 5, cutoff=0))
        raise UserError(f"{key} names {name!r}, but {why}. The nearest of {len(names)}: {near}.")
    return names.index(name)


def load(mod: str) -> Catalogue:
    found = install.find(mod)
    require("pythonnet", "openra")
    return _load(found)


@cache
def _load(found: install.Install) -> Catalogue:
    if found.version not in (*install.TESTED, install.FROM_SOURCE):
        note = "OPENRA_DIR holds OpenRA %s, an untested release. The bridge is tested with %s."
        logging.getLogger("rtsjax").warning(note, found.version, ", ".join(install.TESTED))
    path = build.prepare(found) / "catalogue.json"
    if not path.is_file():
        draft = Path(f"{path}.{os.getpid()}")
        draft.write_text(runtime.apart(describe, found.mod))
        draft.replace(path)
    if not (rules := Catalogue.parse(path.read_text())).queues:
        raise UserError(f"env.mod={found.mod} has no production queues that belong to the player.")
    return rules


def describe(mod: str) -> str:
    return runtime.bridge(mod).Catalogue.Describe()
