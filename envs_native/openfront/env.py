"""The land war, all in JAX."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.base.errors import UserError
from rtsjax.base.fields import Range
from rtsjax.env import Settings
from rtsjax.runtime.ops import replace_where
from rtsjax.tiles import Footage, moments

from . import bots, maps, rules
from .base_env import MapLevel, OpenFrontBase, OpenFrontState
from .maps import Terrain
from .rules import WarBoard
from .scene import TICKS_A_MINUTE
from .to_scene import to_scene, to_tile_map

CACHED_CELLS = 2**17  # Of all the games that a CPU plays at a time.


@dataclass(eq=False)
class OpenFront(OpenFrontBase):
    """The fields are the keys of the `env` config. With no `maps`, each level is generated."""

    side: Annotated[int, Range(64, 2048)] = 512  # Tiles along a side of a generated map.
    # Holds NAME/manifest.json and map.bin or map4x.bin (also as .xz or .gz) for each of `maps`,
    # of at most 6,144 tiles a side. None takes the maps of the checkout in OPENFRONT_DIR.
    map_dir: str | None = None
    # The most structures that stand at once, or `units` if that is more. Then building is masked.
    structures: Annotated[int, Range(1, 1024)] = 32

    WITHOUT_TOOLS = (
        "Replays and live play need env=openfront_engine, and exports format=orbax or stablehlo."
    )
    PRETRAINING: ClassVar[Mapping[str, Any]] = {"seats": 4, "bots": 40}  # Bots build nothing.

    def level(self, seed: int) -> MapLevel:
        if self.maps:
            level = self.official_level(self._folder(), self.maps, seed)
            if not self.timer and level.terrain.mass.max() <= 255 * rules.WINNING_SHARE:
                _warn_of_islands(maps.unpack_name(level.name))
            return level
        terrain = maps.coarsen(maps.generate(seed, self.side), (maps.bucket(self.side),) * 2)
        return MapLevel(terrain, maps.pack_name(""), np.False_)

    def block(self) -> int:
        games = max(CACHED_CELLS // self.level(0).terrain.land.size, 1)
        return 1 << games.bit_length() - 1  # A power of 2, which divides the usual batches.

    def advance(self, state: OpenFrontState, keys: jax.Array, settings: Settings) -> OpenFrontState:
        start, hidden, orders = state.start, state.hidden, state.orders
        terrain = start.level.terrain
        capacity = max(self.structures, self.units)

        @jax.vmap
        def begin(seed: jax.Array, terrain: Terrain, humans: jax.Array) -> WarBoard:
            return rules.start(jax.random.key(seed), terrain, humans, self.bots, capacity)

        if hidden is None:
            board = begin(start.seed, terrain, start.humans)
        else:
            limit = self.minutes * TICKS_A_MINUTE if self.timer else rules.LONGEST
            step = jax.vmap(partial(rules.step, ticks=self.ticks, limit=limit))
            board = step(hidden, terrain, orders, keys)
            spawn = jax.vmap(rules.spawn)
            board = replace_where(hidden.spawning, board, spawn, hidden, terrain, orders)
            board = replace_where(state.done, board, begin, start.seed, terrain, start.humans)
        show = partial(to_scene, seats=self.seats, units=self.units)
        with jax.named_scope("features"):
            tile_map = jax.vmap(to_tile_map)(board, terrain) if self.tiles else None
            scene = jax.vmap(show)(board, terrain)
        return state._replace(hidden=board, scene=scene, chart=tile_map)

    def generate_footage(self, seed: int, count: int) -> Footage:
        """The scripted bot plays every seat. There are fewer snapshots if somebody wins."""
        terrain, name, _ = self.level(seed)
        keys = jax.random.split(jax.random.key(seed))
        board = _spawned(terrain, keys[0], self.seats, tribes=self.bots, capacity=self.structures)
        snapshots = []
        for steps in pairwise([0, *moments(self.minutes * TICKS_A_MINUTE // self.ticks, count)]):
            board, tiles = _run(board, terrain, keys[1], steps, seats=self.seats, ticks=self.ticks)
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


@partial(jax.jit, static_argnames=("seats", "tribes", "capacity"))
def _spawned(terrain: Terrain, key: jax.Array, seats: int, tribes: int, capacity: int) -> WarBoard:
    keys = jax.random.split(key)
    board = rules.start(keys[0], terrain, jnp.ones(seats, bool), tribes, capacity)
    return rules.spawn(board, terrain, bots.on_board(board, terrain, keys[1], seats))


@partial(jax.jit, static_argnames=("seats", "ticks"))
def _run(
    board: WarBoard, terrain: Terrain, key: jax.Array, steps: tuple, seats: int, ticks: int
) -> tuple[WarBoard, jax.Array]:
    def step(number: jax.Array, board: WarBoard) -> WarBoard:
        keys = jax.random.split(jax.random.fold_in(key, number))
        orders = bots.on_board(board, terrain, keys[0], seats)
        return rules.step(board, terrain, orders, keys[1], ticks)

    board = jax.lax.fori_loop(steps[0], steps[1], step, board)
    return board, to_tile_map(board, terrain)


@cache
def _warn_of_islands(name: str) -> None:
    logging.getLogger("rtsjax").warning(
        "Nobody can take 80%% of %s on foot. Add env.timer=true, so that the largest wins.", name
    )
