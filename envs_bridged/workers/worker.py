"""A worker: some engines, which answer the requests in a block of memory.

As a program, its standard input is a file that holds the block and then its `Job`. It answers once
for each byte on its socket. A failure ends it, and its output says why.
"""

import faulthandler
import mmap
import os
import pickle
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from envs_bridged.engine import Engine, Field
from rtsjax.base.errors import UserError
from rtsjax.base.processes import inherited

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


def main(line: int) -> None:
    faulthandler.enable()
    pool = inherited(line)
    job = pickle.load(sys.stdin.buffer)
    with os.fdopen(os.dup(sys.stdin.fileno()), "r+b") as file:  # On Windows, 0 cannot be mapped.
        games = Games(job, np.ndarray((), job.layout.block(job.games), mmap.mmap(file.fileno(), 0)))
    with Path(os.devnull).open("rb") as nothing:  # An engine's children must not inherit the block.
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    while pool.recv(1):
        games.answer()
        pool.send(DONE)
    games.close()
    pool.close()


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]))
    except UserError as error:
        print(error, file=sys.stderr)
    except Exception:
        sys.excepthook(*sys.exc_info())  # type: ignore[arg-type]
    os._exit(0)  # Without waiting for an engine's threads.
