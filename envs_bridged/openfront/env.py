"""The native env's features, seats and rewards, with the whole real game for the rules."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from envs_bridged.callback import Bridged, blank, cut_off
from envs_bridged.engine import Field
from envs_native.openfront.base_env import MapLevel, OpenFrontBase, OpenFrontState
from envs_native.openfront.scene import CELL, TICKS_A_MINUTE, Scene
from rtsjax.base.errors import UserError
from rtsjax.env import Observation, Outcome, Settings
from rtsjax.tiles import Footage, moments

from . import node, tools
from .engine import OpenFrontBackend
from .replays.records import RecordPlayback
from .simulation import LobbySettings, SceneSizes, Simulation, scene_fields, start_info

DEFAULT_MAP = "caucasus"  # The smallest on which 80% of the land can be reached on foot.


@dataclass(eq=False)
class OpenFrontEngine(Bridged, OpenFrontBase):
    """The fields are the keys of the `env` config."""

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

    def advance(self, state: OpenFrontState, keys: jax.Array, settings: Settings) -> OpenFrontState:
        moves = self.moves(state)
        fields = self._fields(state.start.level.terrain.land.shape[1:])
        link, frame = self.exchange(
            state.hidden, state.done, moves["start"], moves["orders"], fields, settings.idle
        )
        tile_map = frame.pop("tile_map", None)
        return state._replace(hidden=link, scene=Scene(**frame), chart=tile_map)

    def moves(self, state: OpenFrontState) -> dict[str, Any]:
        """What `OpenFrontBackend.reset` and `step` take."""
        level = state.start.level
        games, *cells = level.terrain.land.shape
        start = {
            "seed": state.start.seed,
            "map": level.name,
            "compact": level.compact,
            "humans": state.start.humans,
            "cells": jnp.tile(jnp.array(cells, jnp.int32), (games, 1)),
        }
        return {"start": start, "orders": state.orders._asdict()}

    def tools(self) -> Any:
        return tools

    def generate_footage(self, seed: int, count: int) -> Footage:
        """The engine's own AIs play, with no seat. There are fewer snapshots if somebody wins."""
        lobby = replace(self.lobby_settings(seed), minutes=0)
        with Simulation(start_info(lobby, seed, [False]), [None], SceneSizes(units=1)) as game:
            game.place()
            while game.scene().spawning:
                game.play([[]] * 10)
            snapshots = []
            for played, moment in pairwise([0, *moments(self.minutes * TICKS_A_MINUTE, count)]):
                game.play([[]] * (moment - played))
                snapshots.append(game.tile_map())
                if game.scene().winner:
                    break
            return Footage(game.info["config"]["gameMap"], np.stack(snapshots))

    def replay_footage(self, path: Path, count: int) -> Footage:
        with RecordPlayback(path).on_engine() as replay:
            game, end = replay.game, len(replay.intents)
            while replay.turn < end and game.scene().spawning:
                replay.play_to(replay.turn + 10)
            if (start := replay.turn) == end:
                raise UserError(
                    f"{path} ends with its spawn phase, so it has no map to learn from."
                )
            snapshots = []
            for moment in moments(end - start, count):
                replay.play_to(start + moment)
                snapshots.append(game.tile_map())
            return Footage(game.info["config"]["gameMap"], np.stack(snapshots))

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
