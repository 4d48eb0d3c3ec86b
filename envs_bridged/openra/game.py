"""One game in this process's world: a `Sight` for each seat, actions in, and ticks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import runtime
from .catalogue import Map
from .layout import Sight, Sizes, action, empty_sight

TICKS_A_MINUTE = 1500


class Setup(NamedTuple):
    """What a lobby settles. Each sequence has an entry for each player."""

    map: Map
    seed: int
    bots: Sequence[str]  # One of the engine's own, or "" for a player that gets actions.
    factions: Sequence[str]
    options: dict[str, str]  # By the ids of the game's lobby, such as `startingcash`.
    names: Sequence[str] = ("Player 1", "Player 2")


class Game:
    """It wraps one of the bridge's `Match`es. Starting the next one ends it."""

    deserted = False  # Every enemy has left it.

    def __init__(self, match: Any, sizes: Sizes, seats: Sequence[Any] = ()) -> None:
        self.match, self.seats = match, list(seats or match.Seats)
        self.sights = [empty_sight(sizes) for _ in self.seats]
        self._action = action(self.sights[0])
        self._address = self._action.ctypes.data
        for seat, sight in zip(self.seats, self.sights, strict=True):
            seat.Bind([*map(int, sizes)], [array.ctypes.data for array in sight])

    @classmethod
    def local(cls, mod: str, setup: Setup, sizes: Sizes, replay: str | None = None) -> "Game":
        """`replay` is the path of an .orarep file, which is whole once the game is closed."""
        players = len(setup.bots)
        options = [f"{key}={value}" for key, value in setup.options.items()]
        who = [*setup.names[:players]], [*setup.factions[:players]], [*setup.bots]
        begin = runtime.bridge(mod).Skirmish.Begin
        return cls(begin(setup.map.file, int(setup.seed), *who, options, replay), sizes)

    def observe(self, seat: int) -> Sight:
        """The same arrays each time, filled anew."""
        self.seats[seat].Observe()
        return self.sights[seat]

    def act(self, seat: int, columns: np.ndarray) -> None:
        """One that the seat's last sight forbids is counted as given, and goes no further."""
        if columns[0]:
            self._action[:] = columns
            self.seats[seat].Act(self._address)

    def advance(self, ticks: int) -> None:
        """It stops early when the game is decided."""
        self.match.Advance(ticks)

    def meant(self, seat: int) -> np.ndarray:
        """The action nearest to the seat's orders since its last sight, with a verb of -1 if no
        action is near."""
        self.seats[seat].Mimic(self._address)
        return self._action.copy()

    def close(self) -> None:
        self.match.Dispose()
