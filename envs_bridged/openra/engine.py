"""OpenRA as one of the pool's engines. A frame holds each seat's observation and outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from envs_bridged.engine import STATS, Engine, Record

from . import runtime
from .controls import Controls, random_action
from .game import NAMES, GameSetup, OpenRAGame
from .layout import BufferSizes, RawObservation, Result, Scalar
from .lobby import Lobby, LobbyGame
from .rewards import OpenRARewards
from .scripted import ScriptedBot

PYTHON_BOTS = ("random", "passive", "scripted")  # Any other bot is the engine's own.
AFTER_A_STEP = ("meant", "elapsed")  # What a game's first frame lacks.
NOBODY = -2  # In a start's `opponent`, as -1 is for a seat of the env.
# Each seat's running totals, by their names in `Outcome.stats`.
ORDER_COUNTS = {"orders": Scalar.given, "orders_obeyed": Scalar.obeyed}
COUNTS = ORDER_COUNTS | {
    "credits_earned": Scalar.earned,
    "credits_destroyed": Scalar.killed,
    "credits_lost": Scalar.lost,
}


@dataclass
class OpenRABackend(Engine):
    """A start has `seed`, `bots`, `grid` (its shape) and the rest of `config.OpenRALevel`."""

    controls: Controls
    bots: Sequence[str]
    seats: int
    entities: int
    ticks: int
    factions: Sequence[str]
    options: dict[str, str]
    rewards: OpenRARewards
    lobby: Lobby | None = None

    def start(self) -> None:
        runtime.bridge(self.controls.catalogue.mod)

    def reset(self, start: Record) -> Record:
        self.close()
        return self.begin(self.open(start), start)

    def close(self) -> None:
        if game := vars(self).pop("game", None):
            game.close()

    def open(
        self, start: Record, replay: str | None = None, names: Sequence[str] = NAMES
    ) -> OpenRAGame:
        """The game that `start` describes."""
        catalogue = self.controls.catalogue
        bots = [
            driver if driver and driver in catalogue.bots else "" for driver in self._drivers(start)
        ]
        setup = GameSetup(
            map=catalogue.maps[start["map"]],
            seed=start["seed"],
            bots=bots,
            factions=self.factions,
            options=self.options,
            names=names,
            replay=replay,
        )
        sizes = self.sizes(start["grid"])
        if self.lobby:
            return LobbyGame(self.lobby, catalogue, setup, sizes=sizes)
        return OpenRAGame.local(catalogue.mod, setup, sizes)

    def sizes(self, grid: Sequence[int]) -> BufferSizes:
        return BufferSizes(
            entities=self.entities,
            kinds=len(self.controls.catalogue.kinds),
            queues=len(self.controls.catalogue.queues),
            rows=int(grid[0]),
            columns=int(grid[1]),
            cell=self.controls.cell,
        )

    def begin(self, game: OpenRAGame, start: Record) -> Record:
        self.game = game
        self.drivers = self._drivers(start)
        self._rng = np.random.default_rng(start["seed"])
        self._limit = int(start["ticks"])
        self._wealth = int(start["wealth"])
        game.advance(1)  # The starting units and the fog come with the first tick.
        self._observe()
        self._totals = self._running_totals()
        return self._frame()

    def step(self, orders: Record) -> Record:
        game, controls = self.game, self.controls
        meant = [*orders["action"][:, 0]]
        chosen = {}
        for seat, driver in enumerate(self.drivers):
            if driver is None:
                chosen[seat] = meant[seat]
            elif driver == "random":
                chosen[seat] = controls.narrow(random_action(self.offered[seat], self._rng))
            elif driver == "scripted":
                chosen[seat] = controls.narrow(self._scripted(seat))
        for seat, action in chosen.items():
            controls.play(game, seat, action)
        game.advance(self.ticks)
        for seat in range(self.seats):
            meant[seat] = chosen[seat] if seat in chosen else controls.narrow(game.meant(seat))
        self._observe()
        return self._frame() | {"meant": np.stack(meant)[:, None]}

    def _scripted(self, seat: int) -> np.ndarray:
        controls = self.controls
        return ScriptedBot(controls.catalogue, controls.cell, self.offered[seat]).decide()

    def _drivers(self, start: Record) -> list[str | None]:
        """For each player a bot's name, or None for the action."""
        numbers = [*start["bots"], start["opponent"]][:2]
        return [None if bot < 0 else self.bots[bot] for bot in numbers if bot != NOBODY]

    def _observe(self) -> None:
        self.offered: list[RawObservation] = []
        for seat, driver in enumerate(self.drivers):
            if seat < self.seats or driver not in ("passive", *self.controls.catalogue.bots):
                self.offered.append(self.controls.offer(self.game.observe(seat)))

    def _results(self) -> list[int]:
        """The engine's, unless a player is as rich as the level asks."""
        scalars = [raw.scalars for raw in self.offered[: self.seats]]
        rich = [0 < self._wealth <= own[Scalar.assets] for own in scalars]
        if any(rich):
            return [Result.won if each else Result.lost for each in rich]
        return [int(own[Scalar.result]) for own in scalars]

    def _cut_off(self) -> bool:
        return self.offered[0].scalars[Scalar.tick] >= self._limit or self.game.deserted

    def _running_totals(self) -> dict[str, np.ndarray]:
        scalars = np.stack([raw.scalars for raw in self.offered[: self.seats]])
        scores = [*map(self.rewards.score, scalars, self._results())]
        theirs = self.controls.catalogue.bots
        ours = [driver not in theirs for driver in self.drivers[: self.seats]]
        counts = {STATS + name: scalars[:, column] for name, column in COUNTS.items()}
        counts |= {STATS + name: counts[STATS + name] * ours for name in ORDER_COUNTS}
        return counts | {"reward": np.array(scores)}

    def _frame(self) -> dict[str, Any]:
        observations = RawObservation(*map(np.stack, zip(*self.offered[: self.seats], strict=True)))
        before, self._totals = self._totals, self._running_totals()
        results = np.array(self._results())
        return {
            **observations._asdict(),
            **{name: total - before[name] for name, total in self._totals.items()},
            STATS + "entities_dropped": observations.scalars[:, Scalar.dropped],
            "terminated": results != Result.open,
            # Two seats are level until one has lost. One seat is behind until it has won.
            "place": 1 + (results == Result.lost if self.seats == 2 else results != Result.won),
            "truncated": self._cut_off(),
            "built": observations.scalars[:, Scalar.built],
        }
