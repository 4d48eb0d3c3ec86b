"""OpenRA as one of the pool's engines. A frame holds each seat's `Sight`, and how it fared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from envs_bridged.engine import STATS, Engine, Record

from . import runtime, teacher
from .controls import Controls, random_action
from .game import Game, Setup
from .layout import Result, Scalar, Sight, Sizes
from .lobby import Lobby, LobbyGame
from .rewards import Rewards

OURS = ("random", "passive", "scripted")  # Any other bot is the engine's own.
NOBODY = -2  # In a start's `opponent`, as -1 is for a seat of the env.
COUNTS = {"orders": Scalar.given, "orders_obeyed": Scalar.obeyed}


@dataclass
class Skirmish(Engine):
    """A start has `seed`, `bots`, `grid` (its shape) and the rest of `env.Level`."""

    controls: Controls
    bots: Sequence[str]
    seats: int
    entities: int
    ticks: int
    factions: Sequence[str]
    options: dict[str, str]
    rewards: Rewards
    lobby: Lobby | None = None

    def start(self) -> None:
        runtime.bridge(self.controls.catalogue.mod)

    def reset(self, start: Record) -> Record:
        self.close()
        return self.begin(self.open(start), start)

    def close(self) -> None:
        if game := vars(self).pop("game", None):
            game.close()

    def open(self, start: Record, replay: str | None = None, **setup: Sequence[str]) -> Game:
        """The game that `start` describes. `setup` may name the players."""
        catalogue = self.controls.catalogue
        bots = ["" if driver in (None, *OURS) else driver for driver in self._drivers(start)]
        area, seed = catalogue.maps[start["map"]], start["seed"]
        wanted = Setup(area, seed, bots, self.factions, self.options, **setup)  # type: ignore[arg-type]
        if self.lobby:
            return LobbyGame(self.lobby, catalogue, wanted, self.sizes(start["grid"]), replay)
        return Game.local(catalogue.mod, wanted, self.sizes(start["grid"]), replay)

    def sizes(self, grid: Sequence[int]) -> Sizes:
        catalogue, (rows, columns) = self.controls.catalogue, grid
        counts = self.entities, len(catalogue.kinds), len(catalogue.queues)
        return Sizes(*counts, int(rows), int(columns), self.controls.cell)

    def begin(self, game: Game, start: Record) -> Record:
        self.game, self.drivers = game, self._drivers(start)
        self._rng = np.random.default_rng(start["seed"])
        self._limit, self._wealth = int(start["ticks"]), int(start["wealth"])
        game.advance(1)  # The starting units and the fog come with the first tick.
        self._look()
        self._totals = self._tally()
        return self._frame(None)

    def step(self, orders: Record) -> Record:
        game, controls, meant = self.game, self.controls, [*orders["action"][:, 0]]
        chosen = {}
        for seat, driver in enumerate(self.drivers):
            if driver is None:
                chosen[seat] = meant[seat]
            elif driver == "random":
                chosen[seat] = controls.narrow(random_action(self.offered[seat], self._rng))
            elif driver == "scripted":
                chosen[seat] = controls.narrow(teacher.decide(controls.survey(self.offered[seat])))
        for seat, action in chosen.items():
            controls.play(game, seat, action)
        game.advance(self.ticks)
        for seat in range(self.seats):
            meant[seat] = chosen[seat] if seat in chosen else controls.narrow(game.meant(seat))
        self._look()
        return self._frame(np.stack(meant)[:, None])

    def _drivers(self, start: Record) -> list[str | None]:
        """For each player a bot's name, or None for the action."""
        numbers = [*start["bots"], start["opponent"]][:2]
        return [None if bot < 0 else self.bots[bot] for bot in numbers if bot != NOBODY]

    def _look(self) -> None:
        watched = [
            s < self.seats or d in ("random", "scripted") for s, d in enumerate(self.drivers)
        ]
        seats = np.flatnonzero(watched).tolist()
        self.offered = [self.controls.offer(self.game.observe(seat)) for seat in seats]

    def _results(self) -> list[int]:
        """The engine's, unless a player is as rich as the level asks."""
        scalars = [sight.scalars for sight in self.offered[: self.seats]]
        rich = [0 < self._wealth <= own[Scalar.assets] for own in scalars]
        if any(rich):
            return [Result.won if each else Result.lost for each in rich]
        return [int(own[Scalar.result]) for own in scalars]

    def _tally(self) -> dict[str, np.ndarray]:
        scalars = np.stack([sight.scalars for sight in self.offered[: self.seats]])
        scores = [*map(self.rewards.score, scalars, self._results())]
        ours = [driver in (None, *OURS) for driver in self.drivers[: self.seats]]
        counts = {STATS + name: scalars[ours, column].sum() for name, column in COUNTS.items()}
        return counts | {"reward": np.array(scores)}

    def _frame(self, meant: np.ndarray | None) -> Record:
        sights = Sight(*map(np.stack, zip(*self.offered[: self.seats], strict=True)))
        before, self._totals, results = self._totals, self._tally(), np.array(self._results())
        return {
            **sights._asdict(),
            **{name: total - before[name] for name, total in self._totals.items()},
            STATS + "entities_dropped": sights.scalars[:, Scalar.dropped].sum(),
            "terminated": results != Result.open,
            # Two seats are level until one has lost. One seat is behind until it has won.
            "place": 1 + (results == Result.lost if self.seats == 2 else results != Result.won),
            "truncated": sights.scalars[0, Scalar.tick] >= self._limit or self.game.deserted,
            "built": sights.scalars[:, Scalar.built],
            "meant": meant,
        }
