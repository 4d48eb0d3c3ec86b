"""A worker: some engines, which answer the requests in a block of memory.

As a program, it reads its `Job` from standard input, and answers once for each byte on its socket.
A failure ends it, and its output says why.
"""

import faulthandler
import mmap
import os
import pickle
import socket
import sys
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rtsjax.errors import UserError

from .engine import Engine, Field
from .memory import IDLE, RESET, Layout, verify, write

DONE = b"."


class Job(NamedTuple):
    engine: bytes  # Pickled.
    fields: Mapping[str, Field]
    layout: Layout
    games: int


class Games:
    def __init__(self, job: Job, block: np.ndarray) -> None:
        self._job, self._block = job, block
        self._columns = {name: block["frames"][name] for name in job.fields}
        self._engines: list[Engine] = []

    def answer(self) -> None:
        job, block, requests = self._job, self._block, self._block["requests"].copy()
        while len(self._engines) < job.games:
            engine = pickle.loads(job.engine)
            engine.start()
            self._engines.append(engine)
            block["calls"] += 1
        start, orders = (
            {name: requests[part][name] for name in requests.dtype[part].names or ()}
            for part in ("start", "orders")
        )
        asked = requests["command"] != IDLE
        for row in np.flatnonzero(asked).tolist():
            engine, resets = self._engines[row], requests["command"][row] == RESET
            given = {name: column[row] for name, column in (start if resets else orders).items()}
            frame = engine.reset(given) if resets else engine.step(given)
            with np.errstate(all="raise", under="ignore"):  # Such as NaN for an integer.
                write(self._columns, row, frame, job.fields)
            block["calls"] += 1
        for name, field in job.fields.items():
            verify(name, self._columns[name][slice(None) if asked.all() else asked], field)

    def close(self) -> None:
        while self._engines:
            self._engines.pop().close()


def main(memory: int, line: int) -> None:
    faulthandler.enable()
    for descriptor in (memory, line):
        os.set_inheritable(descriptor, False)
    job = pickle.load(sys.stdin.buffer)
    games = Games(job, np.ndarray((), job.layout.block(job.games), mmap.mmap(memory, 0)))
    pool = socket.socket(fileno=line)
    while pool.recv(1):
        games.answer()
        pool.send(DONE)
    games.close()
    pool.close()


if __name__ == "__main__":
    try:
        main(*map(int, sys.argv[1:]))
    except UserError as error:
        print(error, file=sys.stderr)
    except Exception:
        sys.excepthook(*sys.exc_info())  # type: ignore[arg-type]
    os._exit(0)  # Without waiting for an engine's threads.
