"""The land war, all in JAX."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np

from rtsjax.base.errors import UserError, check
from rtsjax.runtime.ops import replace_where
from rtsjax.tiles import Footage

from . import footage, maps, rules, staging
from .game import NAME_BYTES, TICKS_A_MINUTE, Game, Level, Start
from .maps import Terrain
from .rules import Board
from .scene import Orders, Scene

CACHED_CELLS = 2**17  # Of all the games that a CPU plays at a time.


@dataclass(eq=False)
class OpenFront(Game):
    """The fields are the keys of the `env` config. With no `maps`, each level is generated."""

    side: int = 512  # Of a generated map, in tiles.
    map_dir: str | None = None  # Holds a folder for each of `maps`. By default, the engine's.
    structures: int = 32  # The most that can stand at once.

    WITHOUT_TOOLS = (
        "Replays and live play need env=openfront_engine, and exports format=orbax or stablehlo."
    )
    PRETRAINING: ClassVar[Mapping[str, Any]] = {"seats": 4, "bots": 40}  # Bots build nothing.

    def __post_init__(self) -> None:
        super().__post_init__()
        check("env.side", self.side, 64, 2048)
        check("env.structures", self.structures, 1, 1024)

    def level(self, seed: int) -> Level:
        if self.maps:
            level = self.official(self._folder(), self.maps, seed)
            if not self.timer and level.terrain.mass.max() <= 255 * rules.WINNING_SHARE:
                _warn_of_islands(level.name.tobytes().rstrip(b"\0").decode())
            return level
        terrain = maps.coarsen(maps.generate(seed, self.side), (maps.bucket(self.side),) * 2)
        return Level(terrain, np.zeros(NAME_BYTES, np.uint8), np.False_)

    def block(self) -> int:
        games = max(CACHED_CELLS // self.level(0).terrain.land.size, 1)
        return 1 << games.bit_length() - 1  # A power of 2, which divides the usual batches.

    def play(
        self,
        hidden: Board | None,
        restart: jax.Array,
        start: Start,
        orders: Orders,
        keys: jax.Array,
        idle: jax.Array | None,
    ) -> tuple[Board, Scene, jax.Array | None]:
        terrain = start.level.terrain
        capacity = max(self.structures, self.units)

        def begin(seed: jax.Array, terrain: Terrain, humans: jax.Array) -> Board:
            return rules.start(jax.random.key(seed), terrain, humans, self.bots, capacity)

        if hidden is None:
            board = jax.vmap(begin)(start.seed, terrain, start.humans)
        else:
            limit = (self.minutes if self.timer else rules.LONGEST) * TICKS_A_MINUTE
            board = jax.vmap(partial(rules.step, ticks=self.ticks, limit=limit))(
                hidden, terrain, orders, keys
            )
            spawn = jax.vmap(rules.spawn)
            board = replace_where(hidden.spawning, board, spawn, hidden, terrain, orders)
            board = replace_where(
                restart, board, jax.vmap(begin), start.seed, terrain, start.humans
            )
        show = partial(staging.scene, seats=self.seats, units=self.units)
        with jax.named_scope("features"):
            chart = jax.vmap(staging.chart)(board, terrain) if self.tiles else None
            return board, jax.vmap(show)(board, terrain), chart

    def generate_footage(self, seed: int, count: int) -> Footage:
        level = self.level(seed)
        tiles = footage.generate(self, level.terrain, self.structures, seed, count)
        return Footage(level.name.tobytes().rstrip(b"\0").decode() or "generated", tiles)

    def _folder(self) -> Path:
        if self.map_dir:
            return Path(self.map_dir).expanduser()
        if checkout := os.environ.get("OPENFRONT_DIR"):
            return Path(checkout).expanduser() / "resources" / "maps"
        raise UserError("env.maps needs env.map_dir=FOLDER, or OPENFRONT_DIR in the environment.")


@cache
def _warn_of_islands(name: str) -> None:
    logging.getLogger("rtsjax").warning(
        "Nobody can take 80%% of %s on foot. Add env.timer=true, so that the largest wins.", name
    )
