"""A Kaggle agent file in a process of its own, under Kaggle's time limits."""

import contextlib
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from envs_native.orbitwars.constants import OFFLINE
from rtsjax.base.errors import UserError
from rtsjax.base.processes import Child

from . import install

# The bot must not find our own folder, or the user's, on its path.
WORKER = f"""
import sys, pathlib
checkout, file, seed = sys.argv[1:]
del sys.argv[1:]
sys.path.insert(0, checkout)
from {__package__}.worker import main
sys.path.remove(checkout)
main(pathlib.Path(file), int(seed))
"""
START_SECONDS = 120.0  # For Python itself to start, which is not the bot's time.
GRACE_SECONDS = 1.0  # For messages to cross. The worker times the bot itself.
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
ENVIRONMENT = dict.fromkeys(THREAD_LIMITS, "1") | OFFLINE  # Unless the user has set these.


class Failure(Exception):
    """A bot is out of the game. `status` is Kaggle's: ERROR, TIMEOUT or INVALID."""

    def __init__(self, status: str, text: str) -> None:
        super().__init__(text[:2000])
        self.status = status


def locate(path: Path, scratch: Path) -> Path:
    """The script of an agent file of any form, once its files have been put in `scratch`."""
    try:
        return install.gather(path, scratch.absolute(), str(path))
    except OSError as error:
        raise UserError(f"Cannot copy the agent {path}: {error}.") from error


class BotProcess:
    """One bot for one game, in its own copy of what `locate` gathered.

    `close` ends it, along with any process that it started.
    """

    def __init__(self, file: Path, seed: int, overage: float, stop: threading.Event) -> None:
        self._overage = overage
        self._stop = stop
        self._turns = 0
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        with contextlib.ExitStack() as stack:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            self._scratch = Path(scratch).resolve()
            self._file = install.install(file, self._scratch)
            checkout = Path(__file__).parents[3]
            self._child = Child(
                [sys.executable, "-P", "-X", "utf8", "-c", WORKER, checkout, self._file, seed],
                scratch=[self._scratch],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**ENVIRONMENT, **os.environ, "PYTHONHASHSEED": str(seed)},
            )
            stack.callback(self._child.close)
            self._cleanup = stack.pop_all()
        threading.Thread(target=self._converse, daemon=True).start()

    def act(self, observation: dict[str, Any], configuration: dict[str, Any]) -> list[list[Any]]:
        """The bot's moves. Raises `Failure` if it crashes, runs out of time or talks nonsense."""
        if not self._turns and self._receive(START_SECONDS) is None:
            raise Failure("TIMEOUT", f"its process did not start in {START_SECONDS:g} s")
        observation = observation | {"remainingOverageTime": self._overage}
        configuration = configuration | {"__raw_path__": str(self._file)}
        self._requests.put(json.dumps([observation, configuration]).encode() + b"\n")
        turn = configuration["actTimeout"]
        answer = self._receive(turn + self._overage + GRACE_SECONDS)
        self._turns += 1
        if self._turns == 1:  # When a bot starts its helpers.
            self._child.note_descendants()
        if answer is not None and "error" in answer:
            raise self._failure(answer["status"], answer["error"])
        if answer is None or answer["seconds"] > turn + self._overage:
            text = f"took more than its {turn:g} s and the {self._overage:.1f} s of overage left"
            raise Failure("TIMEOUT", text)
        self._overage -= max(answer["seconds"] - turn, 0)
        return answer["moves"]

    def close(self) -> None:
        self._requests.put(b"")
        self._cleanup.close()

    def _converse(self) -> None:
        """Pipes block, so they have a thread to themselves. An empty message ends it."""
        process = self._child.process
        with contextlib.suppress(OSError, ValueError):  # `close` closes the pipes.
            while answer := process.stdout.readline():
                self._answers.put(answer)
                if not (request := self._requests.get()):
                    break
                process.stdin.write(request)
                process.stdin.flush()
        self._answers.put(b"")

    def _receive(self, seconds: float) -> dict[str, Any] | None:
        deadline = time.monotonic() + seconds
        while not self._stop.is_set():
            ended = self._child.status() is not None  # Its children may hold the pipe open.
            try:
                line = self._answers.get(timeout=0.1)
            except queue.Empty:
                if ended:
                    raise self._death() from None
                if time.monotonic() > deadline:
                    return None
                continue
            if not line.endswith(b"\n"):
                raise self._death()
            return json.loads(line)
        raise InterruptedError

    def _death(self) -> Failure:
        status = self._child.status(GRACE_SECONDS)
        text = f"its process ended with status {status}. {' '.join(self._child.tail(500).split())}"
        return self._failure("ERROR", text.strip())

    def _failure(self, status: str, text: str) -> Failure:
        """Paths read as on the ladder, and so the same in every game."""
        return Failure(status, text.replace(self._scratch.as_posix(), ""))
