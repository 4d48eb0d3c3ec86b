"""The pool's handle on one worker, which is another process or, for debugging, this one."""

import contextlib
import mmap
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from typing import IO

import numpy as np

from envs_bridged.engine import Engines
from rtsjax.base.errors import UserError
from rtsjax.base.processes import Group

from .worker import DONE, Games, Job

QUOTED = 3000  # Bytes, from the end of a child's output.
OUTPUT_LIMIT = 2**20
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
            memory = theirs.enter_context(_nameless())
            memory.seek(layout.itemsize)
            pickle.dump(job, memory)
            self.block = np.ndarray((), layout, mmap.mmap(memory.fileno(), layout.itemsize))
            memory.seek(layout.itemsize)  # For the worker. On Windows, mapping moves the position.
            self._output = stack.enter_context(_nameless())
            self._line, line = socket.socketpair()
            stack.enter_context(self._line)
            theirs.enter_context(line)
            group = stack.enter_context(contextlib.closing(Group()))
            self._process = group.start(
                [sys.executable, "-u", "-P", "-m", Games.__module__, str(line.fileno())],
                sockets=[line.fileno()],
                stdin=memory,
                stdout=self._output,
                stderr=self._output,
                env=environment(),
            )
            stack.callback(self._process.wait)
            stack.callback(self._process.kill)  # In case it has left the group.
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
                    self._process.send_signal(signal.SIGABRT)  # It prints where it is stuck.
                raise self._failure(f"It gave no answer in {limit:g} s (env.engines.{key}).")
            self._trim()
        if answer != DONE:
            raise self._failure("It answered with garbage." if answer else "")
        self._trim()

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

    def _trim(self) -> None:
        if os.fstat(self._output.fileno()).st_size > OUTPUT_LIMIT:
            kept = tail(self._output)
            self._output.seek(0)  # The worker shares this position.
            self._output.truncate()
            self._output.write(kept)

    def _failure(self, cause: str) -> WorkerFailure:
        with contextlib.suppress(subprocess.TimeoutExpired):
            if (status := self._process.wait(0.5)) and not cause:
                ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
                cause = f"Its process ended: {ending}."
        output = tail(self._output).decode(errors="replace").partition("\nExtension modules:")[0]
        return WorkerFailure(f"{output.strip()}\n{cause}".strip() or "Its process ended.")


def _nameless() -> IO[bytes]:
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("rtsjax"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


def tail(output: IO[bytes]) -> bytes:
    """The end of a file that a child writes to. Their shared position is left there."""
    output.seek(max(os.fstat(output.fileno()).st_size - QUOTED, 0))
    return output.read()[-QUOTED:]


def environment() -> dict[str, str]:
    """A worker has one core and no accelerator, and finds the modules that we find."""
    paths = os.pathsep.join(path or os.curdir for path in sys.path)
    fixed = {"JAX_PLATFORMS": "cpu", "PYTHONPATH": paths, "PYTHONIOENCODING": "utf-8:replace"}
    return {"OMP_NUM_THREADS": "1", **os.environ, **fixed}
