"""The baseline for Orbit Wars: Kaggle's unmodified `interpreter`, with nothing around it."""

import gc
import itertools
import pickle
from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np

from benchmarks.timing import Job
from envs_bridged.orbitwars.engine import kaggle_environments
from envs_native.orbitwars.constants import COMET_STEPS, PLANETS
from envs_native.orbitwars.kaggle.episodes import kaggle_configuration
from envs_native.orbitwars.kaggle.game import Moves
from envs_native.orbitwars.rules import Orders, Rules
from rtsjax.base.errors import require

# A turn costs the interpreter mostly its tests of each fleet against each planet, and whole games
# include an opening with few fleets. From this turn on, the recorded games have 480 such pairs a
# turn, against 550 in whole ladder games and 600 in the recorded mid-game alone.
FIRST_TURN = 20

Seats = list[SimpleNamespace]


class InterpretedGame:
    """One recorded game, to be played again and again. `orders` are [turns, rounds, BODIES]."""

    def __init__(self, rules: Rules, seed: int, players: int, orders: Orders) -> None:
        kaggle_environments()
        game = require("kaggle_environments.envs.orbit_wars.orbit_wars", "kaggle")
        self._interpreter = game.interpreter
        configuration = SimpleNamespace(**kaggle_configuration(rules))
        self._env = SimpleNamespace(configuration=configuration, info={"seed": seed}, done=False)
        seats = [SimpleNamespace(observation=SimpleNamespace()) for _ in range(players)]
        self._interpreter(seats, self._env)
        self._moves = _moves(orders, players, planets=len(seats[0].observation.planets))

        # Making comets takes as long as hundreds of turns, so only the stretches between are timed.
        last = len(self._moves)
        self._saved: list[tuple[range, bytes]] = []
        played = 0
        for first in [FIRST_TURN, *(step for step in COMET_STEPS if FIRST_TURN < step < last)]:
            self._advance(seats, range(played, first))
            stop = min([last, *(step - 1 for step in COMET_STEPS if step > first)])
            self._saved.append((range(first, stop), pickle.dumps(seats)))
            played = first
        self.rewind()

    @property
    def planets(self) -> list[list[float]]:
        """Kaggle's rows: after `play`, those of the last turn."""
        return self._stretches[-1][1][0].observation.planets

    def rewind(self) -> None:
        self._stretches = [(turns, pickle.loads(seats)) for turns, seats in self._saved]

    def play(self) -> int:
        """Play the timed turns, and return their number."""
        for turns, seats in self._stretches:
            self._advance(seats, turns)
        return sum(len(turns) for turns, _ in self._stretches)

    def _advance(self, seats: Seats, turns: range) -> None:
        for turn in turns:
            seats[0].observation.step = turn
            for seat, moves in zip(seats, self._moves[turn], strict=True):
                seat.action = moves
            self._interpreter(seats, self._env)


def _moves(orders: Orders, players: int, planets: int) -> list[list[Moves]]:
    """By turn and player, in Python's own numbers: NumPy's would slow the interpreter down."""
    moves: list[list[Moves]] = [[[] for _ in range(players)] for _ in orders.ships]
    for turn, row, body in np.argwhere(orders.ships).tolist():
        player, angle, ships = (column[turn, row, body].item() for column in orders)
        planet = body if body < PLANETS else body - PLANETS + planets  # Comets follow the planets.
        moves[turn][player].append([planet, angle, ships])
    return moves


def job(games: Sequence[InterpretedGame]) -> Job:
    """Each run plays the next game."""
    queue, game = itertools.cycle(games), games[0]

    def prepare() -> None:
        nonlocal game
        game = next(queue)
        game.rewind()

    def run() -> int:
        gc.disable()  # A collection would charge the interpreter for visiting JAX's objects.
        try:
            return game.play()
        finally:
            gc.enable()

    return Job(run, prepare=prepare)
