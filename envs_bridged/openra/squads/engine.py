"""The engine with a commander for each seat, and steps of several rounds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from envs_bridged.engine import MASK, Record
from envs_bridged.openra.engine import OpenRABackend
from envs_bridged.openra.game import OpenRAGame
from envs_bridged.openra.layout import Result

from . import scripted
from .commander import Commander, allowed

ROUNDS = 16


@dataclass
class SquadsBackend(OpenRABackend):
    """A round lasts `ticks`. In it the squads get their orders, and `scripted` gives one as ever.

    A step ends after so many `rounds`, or as soon as there is a new building to choose.
    """

    rounds: int = ROUNDS

    def begin(self, game: OpenRAGame, start: Record) -> Record:
        catalogue, cell = self.controls.catalogue, self.controls.cell
        self.commanders = [
            Commander(catalogue, cell, in_charge=driver in (None, "random", scripted.NAME))
            for driver in self._drivers(start)
        ]
        self._reported = [0] * self.seats  # Of each seat's builds.
        return super().begin(game, start)

    def step(self, orders: Record) -> Record:
        watched = self.commanders[: len(self.offered)]
        masks = [commander.masks() for commander in watched]
        meant = np.zeros((len(watched), len(masks[0])), np.int32)
        for seat, commander in enumerate(watched):
            if commander.in_charge:
                meant[seat] = self._decide(seat, orders["action"], masks[seat])
                commander.take(meant[seat])
        seated = self.commanders[: self.seats]
        deciders = [commander for commander in seated if commander.in_charge] or seated
        for played in range(1, self.rounds + 1):  # noqa: B007
            before = [commander.buildable() for commander in deciders]
            for seat, action in self._round().items():
                meant[seat] = np.where(action > 0, action, meant[seat])
            news = [each.buildable() & ~old for each, old in zip(deciders, before, strict=True)]
            if np.any(news) or self._cut_off() or Result.open not in self._results():
                break
        return self._frame() | {
            "meant": np.stack([*map(allowed, meant[: self.seats], masks)])[:, None],
            "elapsed": np.full(self.seats, played / ROUNDS),
        }

    def _decide(self, seat: int, actions: np.ndarray, masks: dict[str, np.ndarray]) -> np.ndarray:
        if self.drivers[seat] == "random":
            return np.array([self._rng.choice(np.flatnonzero(mask)) for mask in masks.values()])
        if self.drivers[seat] == scripted.NAME:
            return scripted.decide(self.commanders[seat], self._rng)
        return actions[seat, 0]

    def _round(self) -> dict[int, np.ndarray]:
        """Returns what each seat did that no commander leads, as the nearest action."""
        given = {}
        for seat, commander in enumerate(self.commanders):
            if commander.in_charge:
                for action in commander.carry_out():
                    self.game.act(seat, action)
            elif self.drivers[seat] == "scripted":
                given[seat] = self._scripted(seat)
                self.game.act(seat, given[seat])
        self.game.advance(self.ticks)
        meant = {
            seat: commander.translate(given[seat] if seat in given else self.game.meant(seat))
            for seat, commander in enumerate(self.commanders[: self.seats])
            if not commander.in_charge
        }
        self._observe()
        return meant

    def _observe(self) -> None:
        super()._observe()
        for commander, raw in zip(self.commanders, self.offered, strict=False):
            commander.observe(raw)

    def _frame(self) -> dict[str, Any]:
        seated = self.commanders[: self.seats]
        masks = [commander.masks() for commander in seated]
        return super()._frame() | {
            "squads": np.stack([commander.squads for commander in seated]),
            "enemy_army": np.array([commander.enemy_army for commander in seated]),
            "wave": np.array([commander.wave for commander in seated]),
            "built": np.array([*map(self._next_build, range(self.seats))]),
            **{MASK + head: np.stack([own[head] for own in masks]) for head in masks[0]},
        }

    def _next_build(self, seat: int) -> int:
        waiting = self.commanders[seat].builds[self._reported[seat] :]
        self._reported[seat] += bool(waiting)
        return waiting[0] if waiting else 0
