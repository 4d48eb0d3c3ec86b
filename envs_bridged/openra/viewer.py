"""Replays as one HTML page that needs no network and none of the game's art."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from envs_bridged import pages
from rtsjax.errors import UserError

from . import replays, runtime
from .catalogue import Map
from .orarep import TICKS_A_HASH, Recording

if TYPE_CHECKING:
    from rtsjax.policy import Policy

FRAMES = 600  # The most of one game, and
STRIDE = 25  # the fewest ticks between two.


def view_replays(paths: Sequence[Path], policy: "Policy | None" = None) -> str:
    if policy:
        raise UserError("OpenRA's page does not show a policy's choices. Leave out agent=.")
    games = [*map(replays.load, paths)]
    for recording, _ in games:
        if recording.mod != games[0][0].mod:
            raise UserError(
                f"{paths[0]} and {recording.path} are of different mods. View them separately."
            )
    return pages.fill(__package__, runtime.apart(_reels, games))


def _reels(games: Sequence[tuple[Recording, Map]]) -> list[dict[str, Any]]:
    return [_reel(*game) for game in games]


def _reel(recording: Recording, area: Map) -> dict[str, Any]:
    """See bridge/Footage.cs."""
    ticks = recording.ticks or TICKS_A_HASH * len(recording.hashes)
    stride = max(STRIDE, -(-ticks // (FRAMES - 1)))
    with replays.playing(recording, area) as playback:
        playback.Advance(1)  # The starting units and the fog come with the first tick.
        footage = runtime.bridge(recording.mod).Footage(playback.Match)
        footage.Shoot()
        while not playback.Over:
            playback.Advance(stride)
            footage.Shoot()
    about = {"file": recording.path.name, "map": recording.map_title}
    return json.loads(footage.Describe()) | about | {"result": replays.result(playback.Match)}
