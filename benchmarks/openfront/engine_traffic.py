"""The bridge to OpenFront's engine, against Node playing the same turns with nobody watching."""

from typing import Any

import numpy as np

from benchmarks import bridged
from benchmarks.timing import Job
from envs_bridged.openfront import node
from envs_bridged.openfront.replays import records
from envs_bridged.openfront.simulation import Simulation


class OpenFrontEngineTraffic(bridged.BridgedTraffic):
    CLOCK = "cpu"

    def baseline(self) -> Job:
        """It loads each game and plays its turns, with no scene, mask or order to work out."""
        self._stack.callback(node.connect().release)
        restart, start, orders = self.calls
        backend: Any = self.env.engine()
        names = ["Seat"] * self.env.spec.players
        games = []
        for slot, column in enumerate(restart.T):
            for turns in np.split(np.arange(len(column)), np.flatnonzero(column))[1:]:
                first = {key: steps[turns[0], slot] for key, steps in start.items()}
                later = {key: steps[turns[1:], slot] for key, steps in orders.items()}
                record = backend.record(first, later, names)
                games.append((record["info"], records.turns(record)))

        def run() -> int:
            for info, turns in games:
                with Simulation(info, []) as game:
                    game.time_ticks(turns)
            return restart.size

        return Job(run)
