"""OpenRA's replay page, which viewer.js draws without any of the game's art."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rtsjax.base.errors import UserError
from rtsjax.viewer import page

from . import runtime
from .orarep import TICKS_A_HASH, Recording
from .replays import playback

if TYPE_CHECKING:
    from rtsjax.policy import Policy

MAX_FRAMES = 600  # Of one game.
MIN_STRIDE = 25  # Ticks between two frames.


def view_replays(paths: Sequence[Path], policy: "Policy | None" = None) -> str:
    if policy:
        raise UserError("OpenRA's page does not show a policy's choices. Leave out agent=.")
    recordings = [*map(playback.load, paths)]
    if others := [each.path for each in recordings if each.mod != recordings[0].mod]:
        raise UserError(f"{paths[0]} and {others[0]} are of different mods. View them separately.")
    return page.fill(__package__, runtime.apart(_record_games, recordings))


def _record_games(recordings: Sequence[Recording]) -> list[dict[str, Any]]:
    return [*map(_record_game, recordings)]


def _record_game(recording: Recording) -> dict[str, Any]:
    """Play a replay back and take its frames, in the format of bridge/FrameRecorder.cs."""
    ticks = recording.ticks or TICKS_A_HASH * len(recording.hashes)
    stride = max(MIN_STRIDE, -(-ticks // (MAX_FRAMES - 1)))
    with playback.playing(recording) as world:
        world.Advance(1)  # The starting units and the fog come with the first tick.
        recorder = runtime.bridge(recording.mod).FrameRecorder(world.Match)
        recorder.AddFrame()
        while not world.Over:
            world.Advance(stride)
            recorder.AddFrame()
    about = {"file": recording.path.name, "map": recording.map_title}
    return json.loads(recorder.Describe()) | about | {"result": playback.result(world.Match)}
