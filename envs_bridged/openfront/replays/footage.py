"""Snapshots of the engine's tiles, from games among its own AIs and from GameRecords."""

from pathlib import Path

import numpy as np

from envs_bridged.openfront.simulation import Setup, Simulation, Sizes, start_info
from rtsjax.base.errors import UserError
from rtsjax.tiles import Footage, moments

from . import records


def generate(setup: Setup, seed: int, ticks: int, count: int) -> Footage:
    """It ends early if somebody wins."""
    with Simulation(None, start_info(setup, seed, [False]), [None], Sizes(units=1)) as game:
        scene, played, snapshots = game.place(), 0, []
        while scene.spawning:
            game.play([[]] * 10)
            scene = game.scene()
        for moment in moments(ticks, count):
            game.play([[]] * (moment - played))
            played = moment
            snapshots.append(game.chart())
            if game.scene().winner:
                break
        return Footage(game.info["config"]["gameMap"], np.stack(snapshots))


def replay(path: Path, count: int) -> Footage:
    with records.replaying(None, path, records.read(path)) as record:
        game, end, snapshots = record.game, len(record.intents), []
        while record.turn < end and game.scene().spawning:
            record.play_to(record.turn + 10)
        if (start := record.turn) == end:
            raise UserError(f"{path} ends with its spawn phase, so it has no map to learn from.")
        for moment in moments(end - start, count):
            record.play_to(start + moment)
            snapshots.append(game.chart())
        return Footage(game.info["config"]["gameMap"], np.stack(snapshots))
