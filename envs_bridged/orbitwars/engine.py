"""Kaggle's interpreter, called directly: `Environment.step` would copy and keep every turn."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any

from envs_bridged.engine import Engine, Record
from envs_native.orbitwars.constants import OFFLINE, SEATS
from envs_native.orbitwars.standalone.observation import parse
from rtsjax.base.errors import require


def kaggle_environments() -> ModuleType:
    for name, value in OFFLINE.items():
        os.environ.setdefault(name, value)
    return require("kaggle_environments", "kaggle")


class DirectGame:
    """One game. `seats` are Kaggle's records of the players, and change in place."""

    def __init__(self, configuration: dict[str, Any], seed: int, players: int) -> None:
        kaggle_environments()
        game = require("kaggle_environments.envs.orbit_wars.orbit_wars", "kaggle")
        self._interpreter = game.interpreter
        settings = SimpleNamespace(**configuration)
        self._env = SimpleNamespace(configuration=settings, info={"seed": seed}, done=False)
        self.seats = [
            SimpleNamespace(observation=SimpleNamespace(step=0), status="ACTIVE", reward=0)
            for _ in range(players)
        ]
        self._interpreter(self.seats, self._env)
        self.observation = self.seats[0].observation

    def step(self, moves: Sequence[list]) -> None:
        for seat, own in zip(self.seats, moves, strict=True):
            seat.action = own
        self._interpreter(self.seats, self._env)
        self.observation.step += 1


@dataclass
class KaggleBackend(Engine):
    configuration: dict[str, Any]  # Kaggle's keys.
    fleet_capacity: int

    def start(self) -> None:
        kaggle_environments()

    def reset(self, start: Record) -> Record:
        high, low = start["seed"].tolist()
        self._game = DirectGame(self.configuration, high << 32 | low, start["players"])
        return self._frame()

    def step(self, orders: Record) -> Record:
        moves: list[list] = [[] for _ in self._game.seats]
        for body in orders["ships"].nonzero()[0].tolist():
            move = [self._ids[body], orders["angle"][body].item(), orders["ships"][body].item()]
            moves[orders["player"][body]].append(move)
        self._game.step(moves)
        return self._frame()

    def _frame(self) -> Record:
        seats, seen = self._game.seats, self._game.observation
        parsed = parse(seen, self.configuration, self.fleet_capacity)
        self._ids = parsed.ids.tolist()
        return parsed._asdict() | {
            "players": len(seats),
            "over": seats[0].status == "DONE",
            "won": [seat.reward == 1 for seat in seats] + [False] * (SEATS - len(seats)),
            "unseen_fleets": max(len(seen.fleets) - self.fleet_capacity, 0),
        }
