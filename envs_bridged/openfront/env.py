"""The native env's features, seats and rewards, with the whole real game for the rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from envs_bridged.callback import Bridged, Link, blank, cut_off
from envs_bridged.engine import Field
from envs_native.openfront.game import TICKS_A_MINUTE, Game, Level, Start, State
from envs_native.openfront.scene import CELL, Orders, Scene
from rtsjax.base.errors import check, check_choice
from rtsjax.env import Observation, Outcome, Settings
from rtsjax.tiles import Footage

from . import node
from .engine import Match
from .replays import footage
from .simulation import Setup, frame

DEFAULT_MAP = "caucasus"  # The smallest on which 80% of the land can be reached on foot.
DIFFICULTIES = ("Easy", "Medium", "Hard", "Impossible")


@dataclass(eq=False)
class OpenFrontEngine(Bridged, Game):
    """A state's `hidden` part is its `Link`."""

    nations: int = 0
    difficulty: str = "Easy"  # Of the nations.

    PRETRAINING: ClassVar[Mapping[str, Any]] = {
        "maps": ["onion", "pangaea", "caucasus"],
        "bots": 50,
        "nations": 15,  # Bots build nothing.
        "difficulty": "Hard",
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        check("env.nations", self.nations, 0, 400)
        check_choice("env.difficulty", self.difficulty, DIFFICULTIES)

    @property
    def rows(self) -> int:
        return 1 + self.seats + self.nations + self.bots

    def engine(self) -> Match:
        opponents = self.bots, self.nations, self.difficulty
        shown = self.rows, self.units, self.tiles
        return Match(None, *opponents, self.minutes * self.timer, self.ticks, *shown)

    def frame(self) -> dict[str, Field]:
        return self._fields(self.level(0).terrain.land.shape)

    def check(self) -> None:
        if not self._pools.tried:
            self.level(0)  # Names a missing checkout or a bad map before any worker starts.
        super().check()

    def level(self, seed: int) -> Level:
        if not hasattr(self, "_maps"):
            self._maps = node.checkout(None) / "resources" / "maps"
        return self.official(self._maps, self.maps or [DEFAULT_MAP], seed)

    def reset(self, keys: jax.Array, settings: Settings) -> tuple[State, Observation]:
        state, observation = Game.reset(self, keys, settings)
        return state, blank(state.hidden, observation)

    def step(
        self, state: State, action: jax.Array, keys: jax.Array, settings: Settings
    ) -> tuple[State, Observation, Outcome]:
        state, *seen = Game.step(self, state, action, keys, settings)
        observation, outcome = cut_off(state.hidden, *seen)  # type: ignore[arg-type]
        return state._replace(done=outcome.done), observation, outcome

    def play(
        self,
        hidden: Link | None,
        restart: jax.Array,
        start: Start,
        orders: Orders,
        keys: jax.Array,
        idle: jax.Array | None,
    ) -> tuple[Link, Scene, jax.Array | None]:
        fields = self._fields(start.level.terrain.land.shape[1:])
        link, scene = self.exchange(
            hidden, restart, _opening(start), orders._asdict(), fields, idle
        )
        chart = scene.pop("chart", None)
        return link, Scene(**scene), chart

    def moves(self, state: State) -> dict[str, Any]:
        return {"start": _opening(state.start), "orders": state.orders._asdict()}

    def tools(self) -> Any:
        from . import tools  # Late, because they import this module.

        return tools

    def generate_footage(self, seed: int, count: int) -> Footage:
        """The engine's own AIs play, with no seat among them."""
        maps, opponents = self.maps or [DEFAULT_MAP], (self.bots, self.nations, self.difficulty)
        setup = Setup(maps[seed % len(maps)], self.compact, *opponents)
        return footage.generate(setup, seed, self.minutes * TICKS_A_MINUTE, count)

    def replay_footage(self, path: Path, count: int) -> Footage:
        return footage.replay(path, count)

    def _fields(self, cells: tuple[int, ...]) -> dict[str, Field]:
        chart = {"chart": Field(tuple(CELL * side for side in cells), np.uint16)}
        return frame(self.seats, self.rows, self.units, cells) | (chart if self.tiles else {})


def _opening(start: Start) -> dict[str, jax.Array]:
    """What `Match.reset` takes."""
    games, *cells = start.level.terrain.land.shape
    return {
        "seed": start.seed,
        "map": start.level.name,
        "compact": start.level.compact,
        "humans": start.humans,
        "cells": jnp.tile(jnp.array(cells, jnp.int32), (games, 1)),
    }
