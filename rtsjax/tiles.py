"""A map at the resolution of single tiles, and how a game supplies snapshots of one.

A tile is one uint16: its owner's number (here called a slot) + SLOTS * the structure on it, which
is 0 for none or else 1 + a place in `Spec.tile_structures`.
Engine workers import this, so it must not import JAX.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np

BLOCK = 8  # Each cell of `Observation.grid` covers BLOCK x BLOCK tiles.
SLOTS = 1000
KINDS = 16  # The most kinds of structure, counting none.
VOID, FREE = 0, 1  # The owners of water or padding, and of land that nobody holds.
FIRST, OWN = 2, SLOTS - 1  # Each player keeps a slot from FIRST on. In its own view it is OWN.
PLAYERS = OWN - FIRST


class Footage(NamedTuple):
    """Snapshots of the tile map during one game."""

    map: str  # The name of the map.
    tiles: np.ndarray  # uint16 [snapshots, rows, columns], in whole blocks


@runtime_checkable
class FootageEnv(Protocol):
    """What an env may add, for `rtsjax.pretrain`. With its key `tiles`, it shows them in play."""

    PRETRAINING: ClassVar[Mapping[str, Any]]  # Its settings, where the user gives no others.

    def generate_footage(self, seed: int, count: int) -> Footage:
        """Play a game, and take up to `count` snapshots. Seeds in a row should differ in map."""


@runtime_checkable
class ReplayFootageEnv(Protocol):
    """What an env may add, for `rtsjax.pretrain data=REPLAYS`."""

    def replay_footage(self, path: Path, count: int) -> Footage:
        """Up to `count` snapshots of a replay. A `UserError` names a bad file."""


def moments(length: int, count: int) -> list[int]:
    """When to take snapshots. Most are early, when there are most players and borders."""
    return sorted({-(-length * number**2 // count**2) for number in range(1, count + 1)})


def borders(slots: np.ndarray) -> np.ndarray:
    """The land with a 4-neighbour that is land of another slot. A coast is no border."""
    return (slots != VOID) & beside(slots, lambda other: (other != slots) & (other != VOID))


def coasts(slots: np.ndarray) -> np.ndarray:
    """The players' tiles with a 4-neighbour that nobody can own."""
    return (slots >= FIRST) & beside(slots, lambda other: other == VOID)


def beside(slots: np.ndarray, test: Any) -> np.ndarray:
    """Where a 4-neighbour passes the test. Past the map's edge, a tile is its own neighbour."""
    wide = np.pad(slots, [(0, 0)] * (slots.ndim - 2) + [(1, 1)] * 2, "edge")
    sides = wide[..., :-2, 1:-1], wide[..., 2:, 1:-1], wide[..., 1:-1, :-2], wide[..., 1:-1, 2:]
    return np.any([test(side) for side in sides], axis=0)
