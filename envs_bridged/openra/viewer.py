"""Replays as one HTML page that needs no network and none of the game's art."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rtsjax.base.errors import UserError
from rtsjax.viewer import page

from . import runtime
from .catalogue import Map
from .orarep import TICKS_A_HASH, Recording
from .replays import playback

if TYPE_CHECKING:
    from rtsjax.policy import Policy

FRAMES = 600  # The most of one game, and
STRIDE = 25  # the fewest ticks between two.


def view_replays(paths: Sequence[Path], policy: "Policy | None" = None) -> str:
    if policy:
        raise UserError("OpenRA's page does not show a policy's choices. Leave out agent=.")
    games = [*map(playback.load, paths)]
    for recording, _ in games:
        if recording.mod != games[0][0].mod:
            raise UserError(
                f"{paths[0]} and {recording.path} are of different mods. View them separately."
            )
    return page.fill(__package__, runtime.apart(_reels, games))


def _reels(games: Sequence[tuple[Recording, Map]]) -> list[dict[str, Any]]:
    return [_reel(*game) for game in games]


def _reel(recording: Recording, area: Map) -> dict[str, Any]:
    """See bridge/Footage.cs."""
    ticks = recording.ticks or TICKS_A_HASH * len(recording.hashes)
    stride = max(STRIDE, -(-ticks // (FRAMES - 1)))
    with playback.playing(recording, area) as world:
        world.Advance(1)  # The starting units and the fog come with the first tick.
        footage = runtime.bridge(recording.mod).Footage(world.Match)
        footage.Shoot()
        while not world.Over:
            world.Advance(stride)
            footage.Shoot()
    about = {"file": recording.path.name, "map": recording.map_title}
    return json.loads(footage.Describe()) | about | {"result": playback.result(world.Match)}
