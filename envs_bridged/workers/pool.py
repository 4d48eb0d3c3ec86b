"""A batch of games, divided among parallel workers that are replaced if they fail."""

import logging
import secrets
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

    rows: slice
    spec: WorkerSpec
    worker: Worker | None = None
    failures: int = 0  # Since one of its games last finished.


class Sent(NamedTuple):
    """A worker's part of a group's request."""

    slot: WorkerSlot
    worker: Worker
    rows: slice  # Among the worker's games.
    places: np.ndarray  # The same games, among the group's.


class WorkerPool:
    """Workers start with the first request. With `workers` 0, the engines run in this process."""

    def __init__(self, spec: WorkerSpec, workers: int, options: Engines) -> None:
        self.error: str | None = None  # Why a worker was given up on. Its games stay lost.
        local = ProcessWorker if workers else InlineWorker
        self._worker_class = ActorWorker if options.ray else local
        self._answer_words = spec.answer_words
        self._options = options
        self._slots = [
            WorkerSlot(slice(rows[0], rows[-1] + 1), spec._replace(games=len(rows)))
            for rows in np.array_split(range(spec.games), np.clip(workers, 1, spec.games))
        ]
        self._stamps = np.zeros(spec.games, np.uint32)  # 0 where there is no game.
        self._clock = secrets.randbits(32)  # So that a stamp from another pool does not match.
        self._waiting: dict[int, tuple[list[Sent], np.ndarray]] = {}  # And who was asked.

    def send(
        self, requests: np.ndarray, group: int = 0, groups: int = 1, wake: bool = False
    ) -> None:
        """Pass on a request for each of the games `group::groups`.

        An engine cannot go back, so a step from any state but the newest loses its game.
        A worker that has nothing to do is only started to `wake` it.
        """
        stamps = self._stamps[group::groups]
        steps = requests["command"] == STEP
        stale = steps & ((requests["stamp"] != stamps) | (stamps == 0))
        finished = ~steps & (stamps != 0)
        requests = words(requests).copy().view(requests.dtype).ravel()
        requests["command"][stale] = IDLE
        asked = requests["command"] != IDLE
        parts = []
        for slot in self._slots:
            rows = slice((group - slot.rows.start) % groups, None, groups)
            places = np.arange(slot.rows.start, slot.rows.stop)[rows] // groups
            needed = wake or asked[places].any()
            if finished[places].any():
                slot.failures = 0
            if needed and slot.failures < self._options.max_failures:
                slot.worker = slot.worker or self._worker_class(slot.spec, self._options)
                slot.worker.send(rows, words(requests)[places])
                parts.append(Sent(slot, slot.worker, rows, places))
        self._waiting[group] = parts, asked

    def receive(self, group: int = 0, groups: int = 1) -> np.ndarray:
        """The answers to the oldest `send`, as words. A lost game's stamp and frame are zero."""
        parts, asked = self._waiting.pop(group)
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
        self._stamps[group::groups] = answers[:, 0]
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
        self._stamps[slot.rows] = 0
        slot.failures += 1
        if slot.failures < self._options.max_failures:
            cause = why.splitlines()[-1] if slot.failures > 1 else why
            _log.warning("Replacing a failed engine, and dropping its games. %s", cause)
        else:
            self.error = why
