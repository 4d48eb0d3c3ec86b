"""The native env's features, seats and rewards, with the whole real game for the rules."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np

from envs_bridged.callback import Bridged, Link, blank, cut_off
from envs_bridged.engine import Field
from envs_native.openfront.base_env import GameStart, MapLevel, OpenFrontBase, OpenFrontState
from envs_native.openfront.scene import CELL, TICKS_A_MINUTE, Scene, SeatOrders
from rtsjax.base.fields import Range
from rtsjax.env import Observation, Outcome, Settings
from rtsjax.tiles import Footage

from . import node, tools
from .engine import OpenFrontBackend
from .replays import footage
from .simulation import LobbySettings, SceneSizes, scene_fields

DEFAULT_MAP = "caucasus"  # The smallest on which 80% of the land can be reached on foot.


@dataclass(eq=False)
class OpenFrontEngine(Bridged, OpenFrontBase):
    """The fields are the keys of the `env` config."""

    nations: Annotated[int, Range(0, 400)] = 0  # The game's stronger AIs, which build and sail.
    difficulty: Literal["Easy", "Medium", "Hard", "Impossible"] = "Easy"  # The nations' level.

    PRETRAINING: ClassVar[Mapping[str, Any]] = {
        "maps": ["onion", "pangaea", "caucasus"],
        "bots": 50,
        "nations": 15,  # Bots build nothing.
        "difficulty": "Hard",
    }

    def lobby_settings(self, seed: int = 0) -> LobbySettings:
        """The env's game as the engine is told of it, on the map that `seed` picks."""
        maps = self.maps or [DEFAULT_MAP]
        return LobbySettings(
            map=maps[seed % len(maps)],
            compact=self.compact,
            bots=self.bots,
            nations=self.nations,
            difficulty=self.difficulty,
            minutes=self.minutes if self.timer else 0,
        )

    def engine(self) -> OpenFrontBackend:
        sizes = SceneSizes(self._rows, self.units)
        return OpenFrontBackend(self.lobby_settings(), sizes, ticks=self.ticks, tiles=self.tiles)

    def frame(self) -> dict[str, Field]:
        return self._fields(self.level(0).terrain.land.shape)

    def check(self) -> None:
        if not self._pools.tried:
            self.level(0)  # Names a missing checkout or a bad map before any worker starts.
        super().check()

    def level(self, seed: int) -> MapLevel:
        return self.official_level(self._map_folder, self.maps or [DEFAULT_MAP], seed)

    def reset(self, keys: jax.Array, settings: Settings) -> tuple[OpenFrontState, Observation]:
        state, observation = OpenFrontBase.reset(self, keys, settings)
        return state, blank(state.hidden, observation)

    def step(
        self, state: OpenFrontState, action: jax.Array, keys: jax.Array, settings: Settings
    ) -> tuple[OpenFrontState, Observation, Outcome]:
        state, observation, outcome = OpenFrontBase.step(self, state, action, keys, settings)
        observation, outcome = cut_off(state.hidden, observation, outcome)
        return state._replace(done=outcome.done), observation, outcome

    def advance(
        self,
        hidden: Link | None,
        restart: jax.Array,
        start: GameStart,
        orders: SeatOrders,
        keys: jax.Array,
        idle: jax.Array | None,
    ) -> tuple[Link, Scene, jax.Array | None]:
        fields = self._fields(start.level.terrain.land.shape[1:])
        record = _start_record(start)
        link, scene = self.exchange(hidden, restart, record, orders._asdict(), fields, idle)
        tile_map = scene.pop("tile_map", None)
        return link, Scene(**scene), tile_map

    def moves(self, state: OpenFrontState) -> dict[str, Any]:
        return {"start": _start_record(state.start), "orders": state.orders._asdict()}

    def tools(self) -> Any:
        return tools

    def generate_footage(self, seed: int, count: int) -> Footage:
        """The engine's own AIs play, with no seat among them."""
        lobby = replace(self.lobby_settings(seed), minutes=0)
        return footage.generate(lobby, seed, ticks=self.minutes * TICKS_A_MINUTE, count=count)

    def replay_footage(self, path: Path, count: int) -> Footage:
        return footage.replay(path, count)

    @property
    def _rows(self) -> int:
        return 1 + self.seats + self.nations + self.bots

    @cached_property
    def _map_folder(self) -> Path:
        return node.checkout() / "resources" / "maps"

    def _fields(self, cells: tuple[int, ...]) -> dict[str, Field]:
        fields = scene_fields(self.seats, rows=self._rows, units=self.units, cells=cells)
        if self.tiles:
            fields["tile_map"] = Field(tuple(CELL * side for side in cells), np.uint16)
        return fields


def _start_record(start: GameStart) -> dict[str, jax.Array]:
    """What `OpenFrontBackend.reset` takes."""
    games, *cells = start.level.terrain.land.shape
    return {
        "seed": start.seed,
        "map": start.level.name,
        "compact": start.level.compact,
        "humans": start.humans,
        "cells": jnp.tile(jnp.array(cells, jnp.int32), (games, 1)),
    }
