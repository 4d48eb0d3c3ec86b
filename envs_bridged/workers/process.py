"""The pool's handle on one worker, which is another process or, for debugging, this one."""

import contextlib
import mmap
import os
import pickle
import signal
import socket
import sys
import time
import traceback
from typing import IO

import numpy as np

from envs_bridged.engine import Engines
from rtsjax.base import processes
from rtsjax.base.errors import UserError

from .worker import DONE, Games, Job

GRACE = 5.0  # Seconds for `Engine.close`.


class WorkerFailure(Exception):
    """The worker is of no more use. The text says why."""


class Inline:
    """Breakpoints and prints work as usual, but nothing stops an engine that hangs."""

    def __init__(self, job: Job, options: Engines) -> None:
        self.block = np.zeros((), job.layout.block(job.games))
        self._games = Games(job, self.block)

    def send(self) -> None:
        pass

    def receive(self) -> None:
        try:
            self._games.answer()
        except (Exception, SystemExit) as error:
            text = str(error) if isinstance(error, UserError) else traceback.format_exc()
            raise WorkerFailure(text.strip()) from None

    def close(self, grace: float = GRACE) -> None:
        with contextlib.suppress(Exception):
            self._games.close()


class Process:
    """Nothing that it uses has a name, so nothing is left behind, even after SIGKILL."""

    def __init__(self, job: Job, options: Engines) -> None:
        self._options, self._games, layout = options, job.games, job.layout.block(job.games)
        with contextlib.ExitStack() as stack, contextlib.ExitStack() as theirs:
            memory = theirs.enter_context(processes.nameless_file())
            memory.seek(layout.itemsize)
            pickle.dump(job, memory)
            self.block = np.ndarray((), layout, mmap.mmap(memory.fileno(), layout.itemsize))
            memory.seek(layout.itemsize)  # For the worker. On Windows, mapping moves the position.
            self._line, line = socket.socketpair()
            stack.enter_context(self._line)
            theirs.enter_context(line)
            self._child = processes.python(
                Games.__module__, line.fileno(), sockets=[line.fileno()], stdin=memory
            )
            stack.enter_context(self._child)
            self._stack = stack.pop_all()

    def send(self) -> None:
        self._calls, self._since = int(self.block["calls"]), time.monotonic()
        with contextlib.suppress(OSError):  # It has died, as `receive` will find.
            self._line.send(DONE)

    def receive(self) -> None:
        while (answer := self._hear(min(self._options.timeout / 4, 1))) is None:
            if (calls := int(self.block["calls"])) != self._calls:
                self._calls, self._since = calls, time.monotonic()
            key = "start_timeout" if calls < self._games else "timeout"
            if time.monotonic() - self._since > (limit := getattr(self._options, key)):
                if sys.platform != "win32":
                    self._child.process.send_signal(signal.SIGABRT)  # It prints where it is stuck.
                raise self._failure(f"It gave no answer in {limit:g} s (env.engines.{key}).")
            self._child.trim_output()
        if answer != DONE:
            raise self._failure("It answered with garbage." if answer else "")
        self._child.trim_output()

    def close(self, grace: float = GRACE) -> None:
        with contextlib.suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)
        self._hear(grace)
        self._stack.close()

    def _hear(self, seconds: float) -> bytes | None:
        """None if the worker stays silent, and no bytes if it has gone."""
        self._line.settimeout(seconds)
        try:
            return self._line.recv(64)
        except TimeoutError:
            return None
        except OSError:
            return b""

    def _failure(self, cause: str) -> WorkerFailure:
        if (status := self._child.status(0.5)) and not cause:
            ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            cause = f"Its process ended: {ending}."
        output = self._child.tail().partition("\nExtension modules:")[0]
        return WorkerFailure(f"{output.strip()}\n{cause}".strip() or "Its process ended.")


def tail(output: IO[bytes]) -> bytes:
    """The end of a file that a child writes to. Their shared position is left there."""
    output.seek(max(os.fstat(output.fileno()).st_size - processes.TAIL_BYTES, 0))
    return output.read()[-processes.TAIL_BYTES :]
