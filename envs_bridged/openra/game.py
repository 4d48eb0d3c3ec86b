"""One game in this process's world: a `RawObservation` for each seat, actions in, and ticks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import runtime
from .catalogue import MapInfo
from .layout import BufferSizes, RawObservation, empty_observation

TICKS_A_MINUTE = 1500
NAMES = ("Player 1", "Player 2")


class GameSetup(NamedTuple):
    """What a lobby settles. Each sequence has an entry for each player."""

    map: MapInfo
    seed: int
    bots: Sequence[str]  # One of the engine's own, or "" for a player that gets actions.
    factions: Sequence[str]
    options: dict[str, str]  # By the ids of the game's lobby, such as `startingcash`.
    names: Sequence[str] = NAMES
    replay: str | None = None  # An .orarep file to record, which is whole once the game is closed.


class OpenRAGame:
    """It wraps one of the bridge's `Match`es. Starting the next one ends it."""

    deserted = False  # Every enemy has left it.

    def __init__(self, match: Any, sizes: BufferSizes, seats: Sequence[Any] = ()) -> None:
        self.match = match
        self.seats = list(seats or match.Seats)
        self.observations = [empty_observation(sizes) for _ in self.seats]
        self._action = self.observations[0].action()
        self._address = self._action.ctypes.data
        for seat, raw in zip(self.seats, self.observations, strict=True):
            seat.Bind([*map(int, sizes)], [array.ctypes.data for array in raw])

    @classmethod
    def local(cls, mod: str, setup: GameSetup, sizes: BufferSizes) -> "OpenRAGame":
        players = len(setup.bots)
        options = [f"{key}={value}" for key, value in setup.options.items()]
        names, factions = [*setup.names[:players]], [*setup.factions[:players]]
        match = runtime.bridge(mod).Skirmish.Begin(
            setup.map.file, int(setup.seed), names, factions, [*setup.bots], options, setup.replay
        )
        return cls(match, sizes)

    def observe(self, seat: int) -> RawObservation:
        """The same arrays each time, filled anew."""
        self.seats[seat].Observe()
        return self.observations[seat]

    def act(self, seat: int, columns: np.ndarray) -> None:
        """One that the seat's last observation forbids is counted as given, and goes no further."""
        if columns[0]:
            self._action[:] = columns
            self.seats[seat].Act(self._address)

    def advance(self, ticks: int) -> None:
        """It stops early when the game is decided."""
        self.match.Advance(ticks)

    def meant(self, seat: int) -> np.ndarray:
        """The action nearest to the seat's orders since it was observed. Verb -1 is for none."""
        self.seats[seat].TranslateOrders(self._address)
        return self._action.copy()

    def close(self) -> None:
        self.match.Dispose()
