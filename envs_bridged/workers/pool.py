"""A batch of games, divided among parallel workers that are replaced if they fail."""

import logging
import secrets
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from envs_bridged.engine import Engines

from .actor import ActorWorker
from .memory import HEAD, IDLE, STEP, WorkerSpec, words
from .process import InlineWorker, ProcessWorker, Worker, WorkerFailure

_log = logging.getLogger("rtsjax")


@dataclass
class WorkerSlot:
    """The games that one worker after another takes care of."""

    games: np.ndarray  # Their places in the batch.
    spec: WorkerSpec
    worker: Worker | None = None
    failures: int = 0  # Since one of its games last finished.


class Part(NamedTuple):
    """What one worker got of a request."""

    slot: WorkerSlot
    worker: Worker
    rows: slice  # Among the worker's games.
    places: np.ndarray  # The same games, among the request's.


class Request(NamedTuple):
    """One that has been sent, and not yet answered."""

    stamps: np.ndarray  # A view of the pool's, for its games.
    asked: np.ndarray  # bool: the games that are not idle
    parts: list[Part]


class WorkerPool:
    """Workers start with the first request. With `workers` 0, the engines run in this process."""

    def __init__(self, spec: WorkerSpec, workers: int, options: Engines, groups: int = 1) -> None:
        """The batch is cut into `groups` equal blocks, and a worker takes from each in turn."""
        self.error: str | None = None  # Why a worker was given up on. Its games stay lost.
        local = ProcessWorker if workers else InlineWorker
        self._worker_class = ActorWorker if options.ray else local
        self._answer_words = spec.answer_words
        self._options = options
        self._groups = groups
        in_turn = np.arange(spec.games).reshape(groups, -1).T.ravel()
        self._slots = [
            WorkerSlot(games, spec._replace(games=len(games)))
            for games in np.array_split(in_turn, np.clip(workers, 1, spec.games))
        ]
        self._stamps = np.zeros(spec.games, np.uint32)  # 0 where there is no game.
        self._clock = secrets.randbits(32)  # So that a stamp from another pool does not match.
        self._waiting: deque[Request] = deque()

    def send(self, requests: np.ndarray, group: int | None = None, wake: bool = False) -> None:
        """Pass on a request for each game of a group, or else of the whole batch.

        An engine cannot go back, so a step from any state but the newest loses its game.
        A worker that has nothing to do is only started to `wake` it.
        """
        size = len(requests)
        first = (group or 0) * size
        stamps = self._stamps[first : first + size]
        steps = requests["command"] == STEP
        stale = steps & ((requests["stamp"] != stamps) | (stamps == 0))
        finished = ~steps & (stamps != 0)
        requests = words(requests).copy().view(requests.dtype).ravel()
        requests["command"][stale] = IDLE
        request = Request(stamps, asked=requests["command"] != IDLE, parts=[])
        for slot in self._slots:
            rows = slice(0, None, 1)
            if group is not None:
                rows = slice(int(group - slot.games[0] // size) % self._groups, None, self._groups)
            places = slot.games[rows] - first
            if finished[places].any():
                slot.failures = 0
            needed = wake or request.asked[places].any()
            if needed and slot.failures < self._options.max_failures:
                slot.worker = slot.worker or self._worker_class(slot.spec, self._options)
                slot.worker.send(rows, words(requests)[places])
                request.parts.append(Part(slot, slot.worker, rows, places))
        self._waiting.append(request)

    def receive(self) -> np.ndarray:
        """The answers to the oldest `send`, as words. A lost game's stamp and frame are zero."""
        stamps, asked, parts = self._waiting.popleft()
        answers = np.zeros((len(asked), self._answer_words), np.uint32)
        self._clock = self._clock % (2**32 - 1) + 1
        for slot, worker, rows, places in parts:
            if worker is not slot.worker:  # It has failed in another group's turn.
                continue
            try:
                answers[places, HEAD:] = worker.receive(rows)
                answers[places, 0] = self._clock
            except WorkerFailure as failure:
                self._restart_worker(slot, str(failure))
                answers[places[0], 1] = 1
        answers[~asked, 0] = 0
        answers[~asked, HEAD:] = 0
        stamps[:] = answers[:, 0]
        return answers

    def close(self) -> None:
        for slot in self._slots:
            if slot.worker:
                slot.worker.close()
                slot.worker = None

    def _restart_worker(self, slot: WorkerSlot, why: str) -> None:
        """End it. The next request starts another, unless too many have failed."""
        assert slot.worker
        slot.worker.close(grace=0)
        slot.worker = None
        self._stamps[slot.games] = 0
        slot.failures += 1
        if slot.failures < self._options.max_failures:
            cause = why.splitlines()[-1] if slot.failures > 1 else why
            _log.warning("Replacing a failed engine, and dropping its games. %s", cause)
        else:
            self.error = why
