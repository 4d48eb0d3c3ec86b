"""The host's side of `file_bots`: a process for each seat that an agent file holds."""

import dataclasses
import logging
import tempfile
import threading
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from envs_native.orbitwars import rules
from envs_native.orbitwars.agent_files.moves import legal_moves
from envs_native.orbitwars.agent_files.process import BotProcess, Failure, locate
from envs_native.orbitwars.constants import BODIES, PLANETS
from envs_native.orbitwars.maps import PlanetMap
from envs_native.orbitwars.rules import Board, FleetOrders
from rtsjax.arena.config import OVERAGE_SECONDS, TURN_SECONDS
from rtsjax.base.errors import EngineError, UserError
from rtsjax.runtime.setup import cores

from .episodes import kaggle_configuration
from .game import Game, heading
from .observations import Launch, Scene

ROUNDS = 8  # Launches from one planet in one turn. `agent_move_overflow` counts further ones.


class Request(NamedTuple):
    """What the host is told of each game."""

    files: Any  # int32 [SEATS]: the file that plays each seat now, or below 0
    seed: Any  # uint32: for any process that starts
    level: PlanetMap
    board: Board
    positions: Any  # [BODIES, 2]
    present: Any  # bool [BODIES]
    sources: Any  # int32 [capacity]: the body that launched each fleet


class Answer(NamedTuple):
    orders: FleetOrders  # [B, ROUNDS, BODIES]
    errors: Any  # int32 [B]: agents that have just failed
    overflow: Any  # int32 [B]: launches past `ROUNDS`


def _scene(request: Request) -> Scene:
    """A fleet's id follows from its turn and its row, so ids rise but are not consecutive."""
    board, fleets = request.board, request.board.fleets
    capacity, planets = len(fleets.until), int(request.present[:PLANETS].sum())
    ids = fleets.born.astype(int) * capacity + np.arange(capacity)
    angles = np.arctan2(fleets.course.vy, fleets.course.vx)
    sources = np.where(request.sources < PLANETS, 0, planets - PLANETS) + request.sources
    launches = {
        row: Launch(int(ids[row]), float(angles[row]), int(sources[row]))
        for row in np.flatnonzero(fleets.until >= board.step).tolist()
    }
    bodies = np.flatnonzero(request.present).tolist()
    next_fleet = int(board.step) * capacity
    return Scene(request.level, board, request.positions, bodies, launches, next_fleet)


@dataclasses.dataclass
class _Seat:
    process: BotProcess | None  # None once it has failed.
    expects: tuple[int, int]  # The file and the step of its next turn.


class FileSeats:
    """The processes, by device, batch, game and seat. One that misses a turn starts anew."""

    def __init__(self, files: list[Path], game_rules: rules.Rules) -> None:
        self.batch = 0
        self._files = files
        self._rules = game_rules
        self._configuration = kaggle_configuration(game_rules) | {"actTimeout": TURN_SECONDS}
        self._scratch = tempfile.TemporaryDirectory()
        self._scripts = [locate(f, Path(self._scratch.name, str(n))) for n, f in enumerate(files)]
        self._seats: dict[tuple[int, ...], _Seat] = {}
        self._turns = ThreadPoolExecutor(cores(), "agents")  # An agent's clock is the wall's.
        self._tried = False
        self._warned: set[int] = set()
        self._bug: str | None = None  # The traceback of a failure outside the agents.
        weakref.finalize(self, _close, self._seats)

    def check(self) -> None:
        """At first, each agent plays one turn."""
        if self._bug:
            raise EngineError(f"The agent files could not be run:\n{self._bug}")
        if self._tried:
            return
        observation = Game(0, **vars(self._rules)).observation(0)
        for number, file in enumerate(self._files):
            process = self._start(number, seed=0)
            try:
                process.act(observation, self._configuration)
            except Failure as failure:
                raise UserError(f"The agent {file} fails on its first turn: {failure}") from None
            finally:
                process.close()
        self._tried = True

    def answer(self, device: np.ndarray, request: Request) -> Answer:
        games, seats = request.files.shape
        table: Any = np.zeros((games, ROUNDS, BODIES), np.int32)
        orders = FleetOrders(table, table.astype(request.positions.dtype), table.copy())
        answer = Answer(orders, *np.zeros((2, games), np.int32))

        def play(game: int) -> None:
            own = jax.tree.map(lambda leaf: leaf[game], request)
            scene = _scene(own) if (own.files >= 0).any() else None
            for seat in range(seats):
                if held := self._seat((int(device), self.batch, game, seat), own):
                    assert scene
                    self._take_turn(held, scene, seat, game, answer)

        try:
            if not self._bug:
                list(self._turns.map(play, range(games)))
        except Exception:  # Such as a limit on processes or open files.
            self._bug = traceback.format_exc().strip()
        return answer

    def close(self) -> None:
        _close(self._seats)
        self._bug = None

    def _start(self, file: int, seed: int) -> BotProcess:
        return BotProcess(self._scripts[file], seed, OVERAGE_SECONDS, threading.Event())

    def _seat(self, place: tuple[int, ...], request: Request) -> _Seat | None:
        """The seat at that place, if a file plays it now and has not failed."""
        file, step = int(request.files[place[-1]]), int(request.board.step)
        seat = self._seats.pop(place, None)
        if seat and seat.expects != (file, step):
            _close({place: seat})
            seat = None
        if file < 0:
            return None
        seat = seat or _Seat(self._start(file, int(request.seed) ^ place[-1]), (file, step))
        seat.expects = file, step + 1
        self._seats[place] = seat
        return seat if seat.process else None

    def _take_turn(self, seat: _Seat, scene: Scene, player: int, game: int, answer: Answer) -> None:
        """Writes the launches into `answer`."""
        assert seat.process
        observation = scene.observation(player)
        try:
            moves = seat.process.act(observation, self._configuration)
        except Failure as failure:
            seat.process.close()
            seat.process = None
            answer.errors[game] += 1
            self._warn(seat.expects[0], failure)
            return
        rounds = np.zeros(BODIES, int)
        for planet, angle, ships in legal_moves(moves, player, observation["planets"]):
            body = scene.bodies[planet]
            if rounds[body] == ROUNDS:
                answer.overflow[game] += 1
                continue
            for column, value in zip(answer.orders, (player, heading(angle), ships), strict=True):
                column[game, rounds[body], body] = value
            rounds[body] += 1

    def _warn(self, file: int, failure: Failure) -> None:
        if file not in self._warned:
            self._warned.add(file)
            note = "%s sits out the rest of a game, as agent_errors counts: %s: %s"
            logging.getLogger("rtsjax").warning(note, self._files[file], failure.status, failure)


def _close(seats: dict[tuple[int, ...], _Seat]) -> None:
    while seats:
        if process := seats.popitem()[1].process:
            process.close()
