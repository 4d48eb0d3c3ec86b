"""What the native rules and the real engine both show, and the orders that both take.

Axes: S seats, N rows of players, U units. Row 0 is nobody, rows 1 to S are the seats, and the
game's own nations and bots follow. Grids are padded with zeros, below and to the right.
Engine workers import this, so it must not import JAX.
"""

from typing import Any, NamedTuple

import numpy as np

# Tiles along a cell, the unit of a scene's grids. On a large map, the native
# rules use larger ones: see `Terrain.cell`.
CELL = 4
BLOCK = 8  # Tiles along a block of 2 x 2 cells, the unit of the sites at which orders are aimed.
CROP = 64  # Tiles along the close-up of a seat's land.
TICKS_A_MINUTE = 600

NOBODY, HUMAN, BOT, NATION = range(4)  # Kinds of player.
DIFFICULTIES = ("Easy", "Medium", "Hard", "Impossible")  # Of the nations.
WATER, FREE, OWN, FOREIGN, ALLIED = range(5)  # Tiles of a crop. Off the map is water.

# The engine's names. A unit's kind is its place in UNITS, and 0 is no unit.
STRUCTURES = ("City", "Defense Post", "Factory", "Missile Silo", "SAM Launcher", "Port")
BOMBS = ("Atom Bomb", "Hydrogen Bomb", "MIRV")
BUILDS = (*STRUCTURES, "Warship", *BOMBS)
UNITS = ("", *BUILDS, "Transport")

# Bit k of an entry is set when the k-th name holds.
TIES = ("allied", "asks", "asked", "wants_extension", "embargoed", "embargoes", "targeted")
SITES = ("spawn", "ground", "coast", "landing", "sea", "strike")


class OrderKind(NamedTuple):
    """A kind of order, and which arguments it takes."""

    intent: str | None = None
    player: bool = False
    site: str | None = None
    unit: bool = False
    builds: tuple[str, ...] = ()
    share: bool = False


ORDERS = {
    "wait": OrderKind(),
    "spawn": OrderKind("spawn", site="spawn"),
    "expand": OrderKind("attack", share=True),
    "attack": OrderKind("attack", player=True, share=True),
    "retreat": OrderKind("cancel_attack", player=True),  # Row 0 is the attack on free land.
    "build": OrderKind("build_unit", site="ground", builds=STRUCTURES[:-1]),
    "upgrade": OrderKind("upgrade_structure", unit=True),
    "delete": OrderKind("delete_unit", unit=True),
    "boat": OrderKind("boat", site="landing", share=True),
    "recall_boat": OrderKind("cancel_boat", unit=True),
    "build_port": OrderKind("build_unit", site="coast", builds=("Port",)),
    "build_warship": OrderKind("build_unit", site="sea", builds=("Warship",)),
    "move_warship": OrderKind("move_warship", site="sea", unit=True),
    "launch": OrderKind("build_unit", site="strike", builds=BOMBS),
    "ally": OrderKind("allianceRequest", player=True),
    "reject": OrderKind("allianceReject", player=True),
    "extend": OrderKind("allianceExtension", player=True),
    "betray": OrderKind("breakAlliance", player=True),
    "target": OrderKind("targetPlayer", player=True),
    "give_gold": OrderKind("donate_gold", player=True, share=True),
    "give_troops": OrderKind("donate_troops", player=True, share=True),
    "embargo": OrderKind("embargo", player=True),
    "lift_embargo": OrderKind("embargo", player=True),
    "embargo_all": OrderKind("embargo_all"),
    "lift_all": OrderKind("embargo_all"),
}
ORDER = {name: number for number, name in enumerate(ORDERS)}


class SeatOrders(NamedTuple):
    """One for each seat, [S]. What its kind does not need is ignored."""

    order: Any  # int32: a place in ORDERS
    player: Any  # int32: a row
    x: Any  # int32: the column of a tile. The game finds a fitting one in its block.
    y: Any  # int32: its row
    unit: Any  # int32: a place among the seat's units in the last scene
    build: Any  # int32: a place in BUILDS
    share: Any  # float32: of the troops at home, or of the gold. The amount is rounded down.

    @classmethod
    def waiting(cls, *shape: int) -> "SeatOrders":
        """NumPy arrays of `wait` orders."""
        return cls._make([*np.zeros((6, *shape), np.int32), np.zeros(shape, np.float32)])


class Scene(NamedTuple):
    """One game at one moment."""

    tick: Any  # int32: since the spawn phase ended
    spawning: Any  # bool: the seats have yet to spawn
    winner: Any  # int32: a row, 0 while there is none
    land: Any  # int32: tiles without fallout
    owner: Any  # uint16 [rows, columns] of cells: the row that holds each
    fallout: Any  # bool [rows, columns] of cells

    kind: Any  # int32 [N]. NOBODY in a row that is not used, such as that of an empty seat.
    tiles: Any  # int32 [N]
    troops: Any  # float32 [N]: at home
    cap: Any  # float32 [N]: the most troops at home
    gold: Any  # float32 [N]
    levels: Any  # int32 [N]: of all finished structures but defence posts
    ports: Any  # int32 [N]: levels of finished ports
    attacking: Any  # float32 [N]: troops in the player's attacks and boats
    attacked: Any  # float32 [N]: troops in attacks on it
    traitor: Any  # bool [N]
    home: Any  # int32 [N, 2]: x and y of its spawn

    centre: Any  # int32 [S, 2]: x and y of the middle of the seat's land, or of the map
    crop: Any  # uint8 [S, CROP, CROP]: the tiles from centre - CROP // 2 on
    border: Any  # int32 [S, N]: tile edges shared with that row. Row 0 is free land.
    sent: Any  # float32 [S, N]: troops in the seat's attacks on that row
    received: Any  # float32 [S, N]: troops in that row's attacks on the seat
    sailing: Any  # float32 [S, N]: troops in the seat's boats that are bound for that row's land
    landing: Any  # float32 [S, N]: troops in that row's boats that are bound for the seat's
    expiry: Any  # int32 [S, N]: ticks that are left of an alliance
    ties: Any  # int32 [S, N]: bits of TIES. `asks` and `embargoes` are what the other does.
    # int32 [S, N]: a bit for each of ORDERS that the seat may aim at that row. Row 0 also has the
    # bits of the orders that name no player; those still need a site, a unit or a build.
    may: Any
    sites: Any  # uint8 [S, rows, columns] of blocks: bits of SITES
    prices: Any  # float32 [S, len(BUILDS)]
    builds: Any  # bool [S, len(BUILDS)]: the seat could order one now, at a suitable site

    # The seat's own units, moving ones first, and then the nearest of the others'.
    unit_kind: Any  # int32 [S, U]
    unit_owner: Any  # int32 [S, U]: a row
    unit_place: Any  # int32 [S, U, 4]: x and y, then those of its goal, or else the same again
    unit_level: Any  # int32 [S, U]: 0 while it is being built
    unit_troops: Any  # float32 [S, U]
    unit_may: Any  # int32 [S, U]: bits of ORDERS
