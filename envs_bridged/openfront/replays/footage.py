"""Snapshots of the engine's tiles, from games among its own AIs and from GameRecords."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from envs_bridged.openfront.simulation import LobbySettings, SceneSizes, Simulation, start_info
from rtsjax.base.errors import UserError
from rtsjax.tiles import Footage, moments

from . import records


def generate(lobby: LobbySettings, seed: int, ticks: int, count: int) -> Footage:
    """The tile map at `count` moments, or fewer if somebody wins."""
    with Simulation(start_info(lobby, seed, [False]), [None], SceneSizes(units=1)) as game:
        game.place()
        while game.scene().spawning:
            game.play([[]] * 10)
        snapshots = []
        for played, moment in pairwise([0, *moments(ticks, count)]):
            game.play([[]] * (moment - played))
            snapshots.append(game.tile_map())
            if game.scene().winner:
                break
        return Footage(game.info["config"]["gameMap"], np.stack(snapshots))


def replay(path: Path, count: int) -> Footage:
    with records.replaying(path, records.read(path)) as record:
        game, end = record.game, len(record.intents)
        while record.turn < end and game.scene().spawning:
            record.play_to(record.turn + 10)
        if (start := record.turn) == end:
            raise UserError(f"{path} ends with its spawn phase, so it has no map to learn from.")
        snapshots = []
        for moment in moments(end - start, count):
            record.play_to(start + moment)
            snapshots.append(game.tile_map())
        return Footage(game.info["config"]["gameMap"], np.stack(snapshots))
