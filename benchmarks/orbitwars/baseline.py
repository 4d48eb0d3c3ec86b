"""The baseline for Orbit Wars: Kaggle's unmodified `interpreter`, with nothing around it."""

import gc
import itertools
import pickle
from collections.abc import Sequence

from benchmarks.timing import Job
from envs_bridged.orbitwars.engine import DirectGame
from envs_native.orbitwars.constants import COMET_STEPS
from envs_native.orbitwars.kaggle.episodes import kaggle_configuration
from envs_native.orbitwars.kaggle.game import kaggle_moves
from envs_native.orbitwars.rules import FleetOrders, Rules

# A turn costs the interpreter mostly its tests of each fleet against each planet, and whole games
# include an opening with few fleets. From this turn on, the recorded games have 480 such pairs a
# turn, against 550 in whole ladder games and 600 in the recorded mid-game alone.
FIRST_TURN = 20


class InterpretedGame:
    """One recorded game, to be played again and again. `orders` are [turns, rounds, BODIES]."""

    def __init__(self, rules: Rules, seed: int, players: int, orders: FleetOrders) -> None:
        game = DirectGame(kaggle_configuration(rules), seed, players)
        self._moves = kaggle_moves(orders, players, len(game.observation.planets))

        # Making comets takes as long as hundreds of turns, so only the stretches between are timed.
        last = len(self._moves)
        self._saved: list[tuple[range, bytes]] = []
        for first in [FIRST_TURN, *(step for step in COMET_STEPS if FIRST_TURN < step < last)]:
            self._advance(game, range(game.observation.step, first))
            stop = min([last, *(step - 1 for step in COMET_STEPS if step > first)])
            self._saved.append((range(first, stop), pickle.dumps(game)))
        self.rewind()

    @property
    def planets(self) -> list[list[float]]:
        """Kaggle's rows: after `play`, those of the last turn."""
        return self._stretches[-1][1].observation.planets

    def rewind(self) -> None:
        self._stretches = [(turns, pickle.loads(game)) for turns, game in self._saved]

    def play(self) -> int:
        """Play the timed turns, and return their number."""
        for turns, game in self._stretches:
            self._advance(game, turns)
        return sum(len(turns) for turns, _ in self._stretches)

    def _advance(self, game: DirectGame, turns: range) -> None:
        for turn in turns:
            game.step(self._moves[turn])


def job(games: Sequence[InterpretedGame]) -> Job:
    """Each run plays the next game."""
    queue = itertools.cycle(games)
    game = games[0]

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
