"""A replay as the steps that an env would have shown its two players, with what they did."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from envs_bridged.openra import runtime
from envs_bridged.openra.engine import AFTER_A_STEP
from rtsjax.base.errors import UserError

from . import playback

if TYPE_CHECKING:
    from envs_bridged.openra.config import OpenRAConfig
    from rtsjax.env import Shown


def demonstrate(env: "OpenRAConfig", path: Path) -> Iterator["Shown"]:
    import jax  # Late, because the engine's process imports this module.

    from rtsjax.env import Outcome, Shown

    recording = playback.load(path)
    area = recording.map
    if recording.mod != env.mod:
        raise UserError(f"{path} is a game of the mod {recording.mod!r}, not of env.mod={env.mod}.")
    if len(recording.outcomes) != 2:
        raise UserError(f"{path} has {len(recording.outcomes)} players. Only two can be imitated.")
    env = env.seating(2)
    grid_shape = np.array(env.grid_shape())
    if (grid_shape * env.cell < (area.height, area.width)).any():
        raise UserError(f"{path} is on a larger map than any of env.maps. Add {area.name} to them.")

    observe = jax.jit(env.observe)
    with runtime.process() as process:
        frames = [*process.stream(playback.steps, env.engine(), recording, grid_shape)]
    for step, (before, after) in enumerate(pairwise(frames)):
        batch = {
            name: np.asarray(x)[None] for name, x in before.items() if name not in AFTER_A_STEP
        }
        view = jax.tree.map(lambda x: np.asarray(x)[0], observe(batch, np.array([step == 0])))
        valid = ~before["terminated"]
        last = after is frames[-1]
        outcome = Outcome(
            reward=after["reward"],
            valid=valid,
            terminated=valid & after["terminated"],
            place=after["place"],
            truncated=np.bool_(last and not after["terminated"].all()),  # type: ignore[arg-type]
            done=np.bool_(last),  # type: ignore[arg-type]
            stats={},
            built=after["built"],
            elapsed=after.get("elapsed"),
        )
        yield Shown.of_action(view, after["meant"], outcome)
