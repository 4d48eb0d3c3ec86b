"""A batch of games, dealt among workers that run at the same time and are replaced if they fail."""

import logging
import secrets
from dataclasses import dataclass

import numpy as np

from envs_bridged.engine import Engines

from .memory import IDLE, STEP, WORD, words
from .process import Inline, Process, WorkerFailure
from .worker import Job

HEAD = 2  # Words before each frame of an answer: the game's stamp, and the workers replaced.

_log = logging.getLogger("rtsjax")


@dataclass
class _Post:
    """The games that one worker after another takes care of."""

    rows: slice
    job: Job
    worker: Inline | Process | None = None
    failures: int = 0  # Since one of its games last finished.


class Pool:
    """Workers start with the first request. With `workers` 0, the engines run in this process."""

    def __init__(self, job: Job, workers: int, options: Engines) -> None:
        self.error: str | None = None  # Why a worker was given up on. Its games stay lost.
        self._kind = Process if workers else Inline
        self._layout, self._options = job.layout, options
        self._posts = [
            _Post(slice(rows[0], rows[-1] + 1), job._replace(games=len(rows)))
            for rows in np.array_split(range(job.games), np.clip(workers, 1, job.games))
        ]
        self._stamps = np.zeros(job.games, np.uint32)  # 0 where there is no game.
        self._clock = secrets.randbits(32)  # So that a stamp from another pool does not match.

    def exchange(self, requests: np.ndarray, wake: bool = False) -> np.ndarray:
        """Answer a request for each game, as words. A lost game's stamp and frame are zero.

        An engine cannot go back, so a step from any state but the newest loses its game.
        A worker that has nothing to do is only started to `wake` it.
        """
        current = (requests["stamp"] == self._stamps) & (self._stamps != 0)
        commands = np.where(current | (requests["command"] != STEP), requests["command"], IDLE)
        answers = np.zeros((len(requests), HEAD + self._layout.frame.itemsize // WORD), np.uint32)
        self._clock = self._clock % (2**32 - 1) + 1
        for post in self._posts:
            needed = wake or post.worker or (commands[post.rows] != IDLE).any()
            if needed and post.failures < self._options.max_failures:
                if ((self._stamps != 0) & (requests["command"] != STEP))[post.rows].any():
                    post.failures = 0
                self._send(post, requests[post.rows], commands[post.rows])
        for post in self._posts:
            if post.worker:
                try:
                    post.worker.receive()
                except WorkerFailure as failure:
                    self._dismiss(post, str(failure))
                    answers[post.rows.start, 1] = 1
                    continue
                answers[post.rows, 0] = self._clock
                answers[post.rows, HEAD:] = words(post.worker.block["frames"])
        answers[commands == IDLE, 0] = 0
        answers[commands == IDLE, HEAD:] = 0
        self._stamps = answers[:, 0].copy()
        return answers

    def close(self) -> None:
        for post in self._posts:
            if post.worker:
                post.worker.close()
                post.worker = None

    def _send(self, post: _Post, requests: np.ndarray, commands: np.ndarray) -> None:
        post.worker = post.worker or self._kind(post.job, self._options)
        block = post.worker.block["requests"]
        words(block)[:] = words(requests)
        block["command"] = commands
        post.worker.send()

    def _dismiss(self, post: _Post, why: str) -> None:
        assert post.worker
        post.worker.close(grace=0)
        post.worker, post.failures = None, post.failures + 1
        if post.failures < self._options.max_failures:
            cause = why.splitlines()[-1] if post.failures > 1 else why
            _log.warning("Replacing a failed engine, and dropping its games. %s", cause)
        else:
            self.error = why
