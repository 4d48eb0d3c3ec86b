"""One game on the real engine: orders or turns go in, and scenes come out."""

import contextlib
import functools
import json
import math
import random
import re
import string
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from envs_bridged.engine import Field
from envs_bridged.workers.memory import record_type
from envs_native.openfront.maps import passable
from envs_native.openfront.scene import BLOCK, BUILDS, CELL, CROP, STRUCTURES, Scene, SeatOrders
from envs_native.openfront.viewer.chronicle import Chronicle, Deed, Json, Victory
from rtsjax.base.errors import EngineError
from rtsjax.tiles import FREE, PLAYERS, SLOTS

from . import node

Turns = Sequence[Sequence[Json]]  # The stamped intents of each turn.
SEAT_CLIENT = r"seat\d{4}"  # What `seat_clients` gives. A server's clientIDs are random.


@dataclass
class LobbySettings:
    """What a new game is played with."""

    map: str = "onion"  # A folder of the checkout's resources/maps.
    compact: bool = True
    bots: int = 10
    nations: int = 0
    difficulty: str = "Easy"
    minutes: int = 0  # Until the largest player wins. With 0, only the engine's own limit holds.
    overrides: Json = field(default_factory=dict)  # Of the engine's GameConfig.


class SceneSizes(NamedTuple):
    """What a scene is padded to. None is just enough."""

    rows: int | None = None
    units: int = 32
    cells: tuple[int, int] | None = None


class ScenePlayer(NamedTuple):
    row: int
    name: str
    kind: int
    id: str
    client: str | None = None  # A human's clientID.


def seat_clients(humans: Sequence[bool]) -> list[str | None]:
    """The clientID that `start_info` gives to each seat."""
    return [f"seat{seat:04}" if human else None for seat, human in enumerate(humans)]


def username(name: str) -> str:
    """The nearest thing that the engine accepts."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return re.sub(r"[^A-Za-z0-9_ .]", "_", plain).strip()[-27:].ljust(3, "_")


def start_info(
    lobby: LobbySettings, seed: int, humans: Sequence[bool], names: Sequence[str] | None = None
) -> Json:
    """A GameStartInfo, but with the map's folder for its name. `Simulation.info` has the name."""
    names = names or [f"Seat {seat}" for seat in range(len(humans))]
    players = [
        {"clientID": client, "username": username(names[seat]), "clanTag": None}
        for seat, client in enumerate(seat_clients(humans))
        if client
    ]
    config = {
        "gameMap": lobby.map,
        "gameMapSize": "Compact" if lobby.compact else "Normal",
        "gameMode": "Free For All",
        "gameType": "Singleplayer" if len(players) == 1 else "Private",
        "difficulty": lobby.difficulty,
        "bots": lobby.bots,
        "nations": lobby.nations or "disabled",
        "maxTimerValue": lobby.minutes or None,
        **dict.fromkeys(("donateGold", "donateTroops"), True),
        **dict.fromkeys(("infiniteGold", "infiniteTroops", "instantBuild", "randomSpawn"), False),
        **lobby.overrides,
    }
    letters = random.Random(int(seed)).choices(string.ascii_letters + string.digits, k=8)
    return {
        "gameID": "".join(letters),
        "lobbyCreatedAt": 0,
        # The engine would take a null timer for zero minutes.
        "config": {key: value for key, value in config.items() if value is not None},
        "players": players,
    }


def scene_fields(seats: int, rows: int, units: int, cells: Sequence[int]) -> dict[str, Field]:
    """The shape and dtype of each entry of a `Scene`, in its order."""
    grid = tuple(map(int, cells))
    blocks = tuple(side * CELL // BLOCK for side in grid)
    groups: list[tuple[str, tuple[int, ...], Any]] = [
        ("tick winner land", (), np.int32),
        ("spawning", (), np.bool_),
        ("owner", grid, np.uint16),
        ("fallout", grid, np.bool_),
        ("kind tiles levels ports", (rows,), np.int32),
        ("troops cap gold attacking attacked", (rows,), np.float32),
        ("traitor", (rows,), np.bool_),
        ("home", (rows, 2), np.int32),
        ("centre", (seats, 2), np.int32),
        ("crop", (seats, CROP, CROP), np.uint8),
        ("border expiry ties may", (seats, rows), np.int32),
        ("sent received sailing landing", (seats, rows), np.float32),
        ("sites", (seats, *blocks), np.uint8),
        ("prices", (seats, len(BUILDS)), np.float32),
        ("builds", (seats, len(BUILDS)), np.bool_),
        ("unit_kind unit_owner unit_level unit_may", (seats, units), np.int32),
        ("unit_place", (seats, units, 4), np.int32),
        ("unit_troops", (seats, units), np.float32),
    ]
    fields = {name: Field(shape, dtype) for names, shape, dtype in groups for name in names.split()}
    return {name: fields[name] for name in Scene._fields}


@functools.lru_cache(maxsize=64)
def _layout(seats: int, rows: int, units: int, cells: tuple[int, int]) -> tuple[np.dtype, Json]:
    """A scene's bytes, described for NumPy and for the worker."""
    fields = scene_fields(seats, rows, units, cells)
    dtype = record_type(fields)
    offsets: Any = dtype.fields
    places = [
        (name, np.dtype(each.dtype).name, offsets[name][1], math.prod(each.shape))
        for name, each in fields.items()
    ]
    sizes = {"size": dtype.itemsize, "rows": rows, "units": units, "cells": cells}
    return dtype, {"fields": places, **sizes}


class Simulation(contextlib.ExitStack):
    """A game from its first turn on. `clients` holds each seat's clientID, or None.

    `attack_seed` replaces the fixed seed of every attack, which shows the engine's own spread.
    Such a game cannot be replayed from its record. Close it, or use it in a `with`.
    `commit` names another version of the engine than the checkout's, from its history.
    """

    def __init__(
        self,
        info: Json,
        clients: Sequence[str | None],
        sizes: SceneSizes | None = None,
        attack_seed: int | None = None,
        commit: str | None = None,
    ) -> None:
        super().__init__()
        self._node = node.connect(commit)
        self._seats = len(clients)
        with contextlib.ExitStack() as stack:
            stack.callback(self._node.release)
            self._node.provide_map(info["config"].get("gameMap"))
            opened = self._node.ask("open", info=info, clients=clients, attack_seed=attack_seed)
            self._game: int | None = opened["game"]
            stack.callback(self._forget)
            self.info: Json = opened["info"]
            self.shape: tuple[int, int] = tuple(opened["shape"])  # In tiles.
            self._rows = opened["rows"]
            self.pad_to(sizes or SceneSizes())
            self.push(stack.pop_all())

    def pad_to(self, sizes: SceneSizes) -> None:
        """Set the sizes of the scenes and tile maps to come."""
        rows = self._rows
        side = BLOCK // CELL
        needed = [math.ceil(tiles / BLOCK) * side for tiles in self.shape]
        height, width = map(int, needed if sizes.cells is None else sizes.cells)
        if height < needed[0] or width < needed[1] or height % side or width % side:
            raise EngineError(
                f"{self.info['config']['gameMap']} needs at least {needed[0]}x{needed[1]} cells, "
                f"in multiples of {side}, not {height}x{width}."
            )
        if sizes.rows is not None and sizes.rows < rows:
            raise EngineError(f"This game needs {rows} rows for its players, not {sizes.rows}.")
        self.sizes = SceneSizes(int(sizes.rows or rows), int(sizes.units), (height, width))
        self._dtype, layout = _layout(self._seats, *self.sizes)
        self._ask("layout", **layout)

    def scene(self) -> Scene:
        return self._scene("scene")

    def place(self) -> Scene:
        """Play the spawn phase until bots and nations have settled and the seats must choose."""
        return self._scene("place")

    def spawn(self, orders: SeatOrders) -> Scene:
        """Play the rest of it. A seat whose order wins it no land gets the nearest free site."""
        return self._scene("spawn", self._pack(orders))

    def step(self, orders: SeatOrders, ticks: int) -> Scene:
        """Play the orders in the first of `ticks` turns. It stops early once there is a winner."""
        return self._scene("step", self._pack(orders), ticks=int(ticks))

    def intents(self, orders: SeatOrders) -> list[Json]:
        """What the seats would send for these orders. One that is not allowed now gives none."""
        return self._ask("intents", self._pack(orders))

    def play(self, turns: Turns) -> list[float | None]:
        """Play the turns, and return the hash of each for which the engine makes one."""
        return [each if each is None else float(each) for each in self._ask("play", turns=turns)]

    def time_ticks(self, turns: Turns) -> float:
        """Play the turns, and return the CPU seconds that Node spent on their ticks alone."""
        return self._ask("time", turns=turns)

    def tiles(self) -> np.ndarray:
        """The row that owns each tile, as uint16 [height, width]."""
        return np.frombuffer(self._ask("tiles"), np.uint16).reshape(self.shape)

    def terrain(self) -> np.ndarray:
        """The engine's terrain bytes, as uint8 [height, width]."""
        return np.frombuffer(self._ask("terrain"), np.uint8).reshape(self.shape)

    def tile_map(self) -> np.ndarray:
        """Every tile as `rtsjax.tiles` has it, padded like a scene. A row's slot is FREE + row."""
        owner = self.tiles()
        height, width = self.shape
        if owner.max() > PLAYERS:
            raise EngineError(f"The tiles have slots for {PLAYERS} players, and no more.")
        tile_map = np.zeros(CELL * np.array(self.sizes.cells), np.uint16)
        tile_map[:height, :width] = (FREE + owner) * passable(self.terrain())
        for kind, _, x, y in self.units():
            if kind <= len(STRUCTURES):
                tile_map[y, x] = tile_map[y, x] % SLOTS + SLOTS * kind
        return tile_map

    def players(self) -> list[ScenePlayer]:
        """Bots join in the second turn."""
        return [ScenePlayer(*player) for player in self._ask("players")]

    def units(self) -> list[list[int]]:
        """The kind, the owner's row, x and y of every unit."""
        return self._ask("units")

    def census(self) -> list[Json]:
        """Every player's holdings, and how many of each of UNITS it has ever built."""
        return self._ask("census")

    def watch(self) -> None:
        """Keep a chronicle from now on, which `survey` and `chronicle` need."""
        self._ask("watch")

    def survey(self) -> Json:
        """The `standings`, `units`, `attacks` and `alliances` now: see worker/chronicle.mjs."""
        return self._ask("survey")

    def chronicle(self) -> Chronicle:
        told = self._ask("chronicle")
        deeds = [Deed(**deed) for deed in told["deeds"]]
        return Chronicle(deeds, told["victory"] and Victory(**told["victory"]))

    def record(self) -> Json:
        """The game so far, as a GameRecord that the engine's schema has passed."""
        return json.loads(self._ask("record", commit=self._node.source.commit))

    def _pack(self, orders: SeatOrders) -> bytes:
        numbers = np.array(orders, np.float64)
        if numbers.shape != (len(SeatOrders._fields), self._seats):
            raise ValueError(f"Each field of the orders must have the shape ({self._seats},).")
        return numbers.tobytes()

    def _scene(self, command: str, body: bytes = b"", **request: Any) -> Scene:
        return Scene(*np.frombuffer(self._ask(command, body, **request), self._dtype)[0])

    def _ask(self, command: str, body: bytes = b"", **request: Any) -> Any:
        if self._game is None:
            raise EngineError("This game has been closed.")
        return self._node.ask(command, body, game=self._game, **request)

    def _forget(self) -> None:
        with contextlib.suppress(EngineError):  # Node has ended, and the game with it.
            self._ask("close")
        self._game = None
