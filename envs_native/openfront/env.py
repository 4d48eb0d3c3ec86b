"""The game in JAX: land, nations, boats, trade and alliances."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.base.errors import UserError
from rtsjax.base.fields import Range
from rtsjax.env import Settings
from rtsjax.runtime.ops import replace_where
from rtsjax.tiles import Footage, moments

from . import bots, maps, rules, tools
from .base_env import MapLevel, OpenFrontBase, OpenFrontState, load_map
from .board import Lobby, WarBoard, spawn, start
from .generator import generate
from .replays.moments import Moves, moment_of
from .rules import Clock
from .scene import CELL, DIFFICULTIES, TICKS_A_MINUTE
from .terrain import Terrain, cell_size, coarsen
from .to_scene import to_scene, to_tile_map

CACHED_CELLS = 2**15  # Of all the games that a CPU plays at a time.


@dataclass(eq=False)
class OpenFront(OpenFrontBase):
    """The fields are the keys of the `env` config. With no `maps`, each level is generated."""

    side: Annotated[int, Range(64, 2048)] = 512  # Tiles along a side of a generated map.
    # If this is below `side`, each generated map has a side of its own, between the two.
    min_side: Annotated[int, Range(64, 2048)] | None = None
    # Seas and straits part a generated map. Otherwise nine tenths of its land are in one piece.
    islands: bool = True
    # The rules work on at most so many cells along a map's longer side, of 4 tiles or more.
    # With `grid`, a cell has 4 tiles on every map.
    cells: Annotated[int, Range(32, 2048)] = 64
    # Holds NAME/manifest.json and map.bin or map4x.bin (also as .xz or .gz) for each of `maps`,
    # of at most 6,144 tiles a side. None takes the maps of the checkout in OPENFRONT_DIR.
    map_dir: str | None = None
    # The most structures that stand at once, or `units` if that is more. A quarter of them, and
    # four more, can be ports. Then building is masked, and nations upgrade.
    structures: Annotated[int, Range(1, 1024)] = 128

    former_settings = MappingProxyType[str, Any](OpenFrontBase.former_settings | {"islands": False})
    WITHOUT_TOOLS = "To learn from replays, use env=openfront_engine and its records."
    PRETRAINING: ClassVar[Mapping[str, Any]] = {"seats": 4, "bots": 40}  # Bots build nothing.

    @property
    def smallest(self) -> int:
        """The shortest side of a generated map."""
        return min(self.min_side or self.side, self.side)

    @cached_property
    def lobby(self) -> Lobby:
        difficulty = DIFFICULTIES.index(self.difficulty)
        return Lobby(self.bots, self.nations, difficulty, max(self.structures, self.units))

    @cached_property
    def clock(self) -> Clock:
        sides = [max(load_map(self._folder(), name, self.compact).shape) for name in self.maps]
        cell = self.cell(min(sides, default=self.smallest))
        limit = self.minutes * TICKS_A_MINUTE if self.timer else rules.LONGEST
        return Clock.for_cells(cell, self.ticks, limit)

    def cell(self, side: int) -> int:
        return CELL if self.actions.grid else cell_size(side, self.cells)

    def level(self, seed: int) -> MapLevel:
        if self.maps:
            return self.official_level(self._folder(), self.maps, seed)
        longest = self.side if self.actions.grid else min(self.side, CELL * self.cells)
        shape = maps.bucket(longest) // CELL, maps.bucket(longest) // CELL
        tiles = self.map_tiles(seed)
        return MapLevel(coarsen(tiles, shape, self.cell(len(tiles))), maps.pack_name(""), np.False_)

    def map_tiles(self, seed: int) -> np.ndarray:
        """The map of a level, before it is made into cells."""
        if self.maps:
            return load_map(self._folder(), maps.unpack_name(self.level(seed).name), self.compact)
        growth = (self.side / self.smallest) ** np.random.default_rng(seed).random()
        return generate(seed, round(self.smallest * growth), self.islands)

    def block(self) -> int:
        games = max(CACHED_CELLS // self.level(0).terrain.land.size, 1)
        return 1 << games.bit_length() - 1  # A power of 2, which divides the usual batches.

    def advance(self, state: OpenFrontState, keys: jax.Array, settings: Settings) -> OpenFrontState:
        first, hidden, orders = state.start, state.hidden, state.orders
        terrain = first.level.terrain

        @jax.vmap
        def begin(seed: jax.Array, terrain: Terrain, humans: jax.Array) -> WarBoard:
            return start(jax.random.key(seed), terrain, humans, self.lobby)

        if hidden is None:
            board = begin(first.seed, terrain, first.humans)
        else:
            # As on the engine, the seed and the orders decide a game. So a replay needs no more.
            keys = jax.vmap(jax.random.fold_in)(jax.vmap(jax.random.key)(first.seed), hidden.tick)
            board = jax.vmap(partial(rules.step, clock=self.clock))(hidden, terrain, orders, keys)
            board = replace_where(hidden.spawning, board, jax.vmap(spawn), hidden, terrain, orders)
            board = replace_where(state.done, board, begin, first.seed, terrain, first.humans)
        show = partial(to_scene, seats=self.seats, units=self.units, crop=self.actions.grid)
        with jax.named_scope("features"):
            tile_map = jax.vmap(to_tile_map)(board, terrain) if self.tiles else None
            scene = jax.vmap(show)(board, terrain)
        return state._replace(hidden=board, scene=scene, chart=tile_map)

    def moves(self, state: OpenFrontState) -> Moves:
        moment = jax.vmap(moment_of)(state.scene, state.hidden, state.start.level.terrain)
        return Moves(state.start.seed, state.scene.kind, state.orders, moment)

    def tools(self) -> Any:
        return tools

    def generate_footage(self, seed: int, count: int) -> Footage:
        """The scripted bot plays every seat. There are fewer snapshots if somebody wins."""
        env = replace(self, grid=True, timer=False)
        terrain, name, _ = env.level(seed)
        keys = jax.random.split(jax.random.key(seed))
        board = _spawned(terrain, keys[0], self.seats, self.lobby)
        snapshots = []
        for steps in pairwise([0, *moments(self.minutes * TICKS_A_MINUTE // self.ticks, count)]):
            board, tiles = _run(board, terrain, keys[1], steps, seats=self.seats, clock=env.clock)
            snapshots.append(np.asarray(tiles))
            if board.winner:
                break
        return Footage(maps.unpack_name(name) or "generated", np.stack(snapshots))

    def _folder(self) -> Path:
        if self.map_dir:
            return Path(self.map_dir).expanduser()
        if checkout := os.environ.get("OPENFRONT_DIR"):
            return Path(checkout).expanduser() / "resources" / "maps"
        raise UserError("env.maps needs env.map_dir=FOLDER, or OPENFRONT_DIR in the environment.")


@partial(jax.jit, static_argnames=("seats", "lobby"))
def _spawned(terrain: Terrain, key: jax.Array, seats: int, lobby: Lobby) -> WarBoard:
    board = start(key, terrain, jnp.ones(seats, bool), lobby)
    return spawn(board, terrain, bots.on_board(board, terrain, seats))


@partial(jax.jit, static_argnames=("seats", "clock"))
def _run(
    board: WarBoard, terrain: Terrain, key: jax.Array, steps: tuple, seats: int, clock: Clock
) -> tuple[WarBoard, jax.Array]:
    def step(number: jax.Array, board: WarBoard) -> WarBoard:
        orders = bots.on_board(board, terrain, seats)
        return rules.step(board, terrain, orders, jax.random.fold_in(key, number), clock)

    board = jax.lax.fori_loop(steps[0], steps[1], step, board)
    return board, to_tile_map(board, terrain)
