"""A played game, made into a replay."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from envs_native.openfront import maps
from envs_native.openfront.base_env import GameStart
from envs_native.openfront.scene import HUMAN
from envs_native.openfront.terrain import Terrain
from envs_native.openfront.viewer.territories import ground_of
from envs_native.openfront.viewer.words import KIND_NAMES
from rtsjax.config import env_class
from rtsjax.env import Env, named_leaves, unwrapped

from . import files, rerun
from .moments import Moves


def save_replay(env: Env, path: Path, seed: int, names: Sequence[str], moves: Moves) -> None:
    game: Any = unwrapped(env)[0]
    level, kinds = game.level(seed), moves.kind[0, 1:].tolist()
    start = GameStart(level, moves.seed[0], humans=np.equal(kinds[: game.seats], HUMAN))
    _, first = rerun.begin(game, start)
    ground, pixel = ground_of(game.map_tiles(seed))
    x64 = jax.config.jax_enable_x64  # type: ignore[attr-defined]
    began = named_leaves(rerun.Origin(start, game.clock, x64))
    replay = files.Replay(
        path=path,
        settings=_settings(game),
        seed=int(seed),
        map=maps.unpack_name(level.name) or None,
        names=_names(names, kinds, game.seats),
        kinds=kinds,
        timed=bool(moves.moment.turn[-1] > game.clock.limit),
        ground=_with_islets(ground, pixel, level.terrain).astype(np.uint8),
        pixel=pixel,
        cell=int(level.terrain.cell),
        start={name: rerun.as_stored(leaf) for name, leaf in began.items()},
        moments=jax.tree.map(lambda one, rest: np.r_[one[None], rest], first, moves.moment),
        orders=moves.orders,
    )
    files.write(replay)


def _settings(game: Any) -> dict[str, Any]:
    """Without any that a subclass adds, and without this machine's folder of maps."""
    keys = {field.name for field in dataclasses.fields(env_class(rerun.ENV))} - {"map_dir"}
    return {key: value for key, value in dataclasses.asdict(game).items() if key in keys}


def _names(agents: Sequence[str], kinds: Sequence[int], seats: int) -> list[str]:
    """The seats have their agents' names. The game's own AIs are numbered by kind."""
    ais = kinds[seats:]
    numbered = [f"{KIND_NAMES[k].title()} {1 + ais[:n].count(k)}" for n, k in enumerate(ais)]
    return [*agents, *[""] * (seats - len(agents)), *numbered]


def _with_islets(ground: np.ndarray, pixel: int, terrain: Terrain) -> np.ndarray:
    """Land where the rules have it. They may have moved an islet, or the pixels may miss it."""
    y, x = np.indices(ground.shape) * pixel // terrain.cell
    ground = ground * (terrain.land[y, x] > 0)
    drawn = np.zeros(terrain.land.shape, int)
    np.add.at(drawn, (y, x), ground > 0)
    away = np.indices(ground.shape) * pixel % terrain.cell - (terrain.cell - pixel) / 2
    islet = 2 * abs(away).max(axis=0) <= np.sqrt(terrain.land[y, x])
    return np.where(islet & (terrain.land > 0)[y, x] & (drawn == 0)[y, x], 1, ground)
