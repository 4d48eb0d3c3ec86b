"""The pool's handle on one worker, which is another process or, for debugging, this one."""

import contextlib
import mmap
import pickle
import signal
import socket
import sys
import time
import traceback
from typing import Protocol

import numpy as np

from envs_bridged.engine import Engines
from rtsjax.base import processes
from rtsjax.base.errors import UserError

from .memory import WorkerSpec, words
from .worker import DONE, ROWS, EngineBatch

GRACE = 5.0  # Seconds for `Engine.close`.


class WorkerFailure(Exception):
    """The worker is of no more use. The text says why."""


class Worker(Protocol):
    """Requests for different rows may be under way together. Answers keep their order."""

    def send(self, rows: slice, requests: np.ndarray) -> None:
        """Ask for the games `first::stride`, given a row of words for each. It does not wait."""

    def receive(self, rows: slice) -> np.ndarray:
        """The frames for the oldest request, as words, or else a `WorkerFailure`."""

    def close(self, grace: float = GRACE) -> None:
        """End it, and all that it started."""


class InlineWorker:
    """Breakpoints and prints work as usual, but nothing stops an engine that hangs."""

    def __init__(self, spec: WorkerSpec, options: Engines) -> None:
        self._block = np.zeros((), spec.block)
        self._engines = EngineBatch(spec, self._block)

    def send(self, rows: slice, requests: np.ndarray) -> None:
        words(self._block["requests"])[rows] = requests

    def receive(self, rows: slice) -> np.ndarray:
        try:
            self._engines.answer(rows)
        except (Exception, SystemExit) as error:
            text = str(error) if isinstance(error, UserError) else traceback.format_exc()
            raise WorkerFailure(text.strip()) from None
        return words(self._block["frames"])[rows]

    def close(self, grace: float = GRACE) -> None:
        with contextlib.suppress(Exception):
            self._engines.close()


class ProcessWorker:
    """Nothing that it uses has a name, so nothing is left behind, even after SIGKILL."""

    def __init__(self, spec: WorkerSpec, options: Engines) -> None:
        self._options = options
        self._games = spec.games
        size = spec.block.itemsize
        with contextlib.ExitStack() as stack, contextlib.ExitStack() as theirs:
            memory = theirs.enter_context(processes.nameless_file())
            memory.seek(size)
            pickle.dump(spec, memory)
            self._block = np.ndarray((), spec.block, mmap.mmap(memory.fileno(), size))
            memory.seek(size)  # For the worker. On Windows, mapping moves the position.
            self._socket, their_socket = socket.socketpair()
            stack.enter_context(self._socket)
            number = theirs.enter_context(their_socket).fileno()
            child = processes.python(EngineBatch.__module__, number, sockets=[number], stdin=memory)
            self._child = stack.enter_context(child)
            self._stack = stack.pop_all()

    def send(self, rows: slice, requests: np.ndarray) -> None:
        words(self._block["requests"])[rows] = requests
        self._note_progress()
        with contextlib.suppress(OSError):  # It has died, as `receive` will find.
            self._socket.sendall(ROWS.pack(rows.start, rows.step))

    def receive(self, rows: slice) -> np.ndarray:
        while (answer := self._read(min(self._options.timeout / 4, 1))) is None:
            if self._block["calls"] != self._calls:
                self._note_progress()
            key = "start_timeout" if self._calls < self._games else "timeout"
            if time.monotonic() - self._since > (limit := getattr(self._options, key)):
                if sys.platform != "win32":
                    self._child.process.send_signal(signal.SIGABRT)  # It prints where it is stuck.
                raise self._failure(f"It gave no answer in {limit:g} s (env.engines.{key}).")
            self._child.trim_output()
        if answer != DONE:
            raise self._failure("It answered with garbage." if answer else "")
        self._child.trim_output()
        return words(self._block["frames"])[rows]

    def close(self, grace: float = GRACE) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        self._read(grace)
        self._stack.close()

    def _note_progress(self) -> None:
        self._calls = int(self._block["calls"])
        self._since = time.monotonic()

    def _read(self, seconds: float) -> bytes | None:
        """None if the worker stays silent, and no bytes if it has gone."""
        self._socket.settimeout(seconds)
        try:
            return self._socket.recv(len(DONE))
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
