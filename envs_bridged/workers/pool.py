"""A batch of games, divided among parallel workers that are replaced if they fail."""

import logging
import secrets
from dataclasses import dataclass

import numpy as np

from envs_bridged.engine import Engines

from .memory import HEAD, IDLE, STEP, WorkerSpec, words
from .process import InlineWorker, ProcessWorker, WorkerFailure

_log = logging.getLogger("rtsjax")


@dataclass
class WorkerSlot:
    """The games that one worker after another takes care of."""

    rows: slice
    spec: WorkerSpec
    worker: InlineWorker | ProcessWorker | None = None
    failures: int = 0  # Since one of its games last finished.


class WorkerPool:
    """Workers start with the first request. With `workers` 0, the engines run in this process."""

    def __init__(self, spec: WorkerSpec, workers: int, options: Engines) -> None:
        self.error: str | None = None  # Why a worker was given up on. Its games stay lost.
        self._worker_class = ProcessWorker if workers else InlineWorker
        self._answer_shape = spec.answer_shape
        self._options = options
        self._slots = [
            WorkerSlot(slice(rows[0], rows[-1] + 1), spec._replace(games=len(rows)))
            for rows in np.array_split(range(spec.games), np.clip(workers, 1, spec.games))
        ]
        self._stamps = np.zeros(spec.games, np.uint32)  # 0 where there is no game.
        self._clock = secrets.randbits(32)  # So that a stamp from another pool does not match.

    def exchange(self, requests: np.ndarray, wake: bool = False) -> np.ndarray:
        """Answer a request for each game, as words. A lost game's stamp and frame are zero.

        An engine cannot go back, so a step from any state but the newest loses its game.
        A worker that has nothing to do is only started to `wake` it.
        """
        current = (requests["stamp"] == self._stamps) & (self._stamps != 0)
        commands = np.where(current | (requests["command"] != STEP), requests["command"], IDLE)
        answers = np.zeros(self._answer_shape, np.uint32)
        self._clock = self._clock % (2**32 - 1) + 1
        for slot in self._slots:
            needed = wake or slot.worker or (commands[slot.rows] != IDLE).any()
            if needed and slot.failures < self._options.max_failures:
                if ((self._stamps != 0) & (requests["command"] != STEP))[slot.rows].any():
                    slot.failures = 0
                slot.worker = slot.worker or self._worker_class(slot.spec, self._options)
                words(slot.worker.block["requests"])[:] = words(requests[slot.rows])
                slot.worker.block["requests"]["command"] = commands[slot.rows]
                slot.worker.send()
        for slot in self._slots:
            if slot.worker:
                try:
                    slot.worker.receive()
                except WorkerFailure as failure:
                    self._restart_worker(slot, str(failure))
                    answers[slot.rows.start, 1] = 1
                    continue
                answers[slot.rows, 0] = self._clock
                answers[slot.rows, HEAD:] = words(slot.worker.block["frames"])
        answers[commands == IDLE, 0] = 0
        answers[commands == IDLE, HEAD:] = 0
        self._stamps = answers[:, 0].copy()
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
        slot.failures += 1
        if slot.failures < self._options.max_failures:
            cause = why.splitlines()[-1] if slot.failures > 1 else why
            _log.warning("Replacing a failed engine, and dropping its games. %s", cause)
        else:
            self.error = why
