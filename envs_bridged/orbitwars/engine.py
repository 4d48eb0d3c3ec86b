"""Kaggle's interpreter, called directly: `Environment.step` would copy and keep every turn."""

import os
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any

from envs_bridged.engine import Engine, Record
from envs_native.orbitwars.constants import OFFLINE, SEATS
from envs_native.orbitwars.submission.observation import read
from rtsjax.base.errors import require


def kaggle_environments() -> ModuleType:
    for name, value in OFFLINE.items():
        os.environ.setdefault(name, value)
    return require("kaggle_environments", "kaggle")


@dataclass
class Interpreter(Engine):
    configuration: dict[str, Any]  # Kaggle's keys.
    fleet_capacity: int

    def start(self) -> None:
        kaggle_environments()
        self._game = require("kaggle_environments.envs.orbit_wars.orbit_wars", "kaggle")

    def reset(self, start: Record) -> Record:
        high, low = start["seed"].tolist()
        configuration = SimpleNamespace(**self.configuration)
        info = {"seed": high << 32 | low}
        self._env = SimpleNamespace(configuration=configuration, info=info, done=False)
        self._seats = [
            SimpleNamespace(observation=SimpleNamespace(step=0), status="ACTIVE", reward=0)
            for _ in range(start["players"])
        ]
        self._game.interpreter(self._seats, self._env)
        return self._frame(0)

    def step(self, orders: Record) -> Record:
        for seat in self._seats:
            seat.action = []
        for body in orders["ships"].nonzero()[0].tolist():
            move = [self._ids[body], orders["angle"][body].item(), orders["ships"][body].item()]
            self._seats[orders["player"][body]].action.append(move)
        seen = self._seats[0].observation
        fleets = seen.next_fleet_id
        self._game.interpreter(self._seats, self._env)
        seen.step += 1
        return self._frame(seen.next_fleet_id - fleets)

    def _frame(self, launches: int) -> Record:
        seats, seen = self._seats, self._seats[0].observation
        position = read(seen, self.configuration, self.fleet_capacity)
        self._ids = position.ids.tolist()
        return position._asdict() | {
            "players": len(seats),
            "over": seats[0].status == "DONE",
            "won": [seat.reward == 1 for seat in seats] + [False] * (SEATS - len(seats)),
            "launches": launches,
            "unseen_fleets": max(len(seen.fleets) - self.fleet_capacity, 0),
        }
