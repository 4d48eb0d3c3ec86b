"""A worker: some engines, which answer the requests in a block of memory.

As a program, its standard input is a file that holds the block and then its `WorkerSpec`.
Each message on its socket names the rows to answer. A failure ends it, and its output says why.
"""

import faulthandler
import mmap
import os
import pickle
import struct
import sys
from pathlib import Path

import numpy as np

from envs_bridged.engine import Engine
from rtsjax.base.errors import UserError
from rtsjax.base.processes import inherited

from .memory import IDLE, RESET, WorkerSpec, verify, write

DONE = b"."
ROWS = struct.Struct("=II")  # The first row and the stride.


class EngineBatch:
    def __init__(self, spec: WorkerSpec, block: np.ndarray) -> None:
        self._spec = spec
        self._block = block
        self._columns = {name: block["frames"][name] for name in spec.fields}
        self._engines: list[Engine] = []

    def answer(self, rows: slice) -> None:
        block = self._block
        requests = block["requests"].copy()
        while len(self._engines) < self._spec.games:
            engine = pickle.loads(self._spec.engine)
            engine.start()
            self._engines.append(engine)
            block["calls"] += 1
        start, orders = (
            {name: requests[part][name] for name in requests.dtype[part].names or ()}
            for part in ("start", "orders")
        )
        asked = np.zeros(len(requests), bool)
        asked[rows] = requests["command"][rows] != IDLE
        for row in np.flatnonzero(asked).tolist():
            engine = self._engines[row]
            resets = requests["command"][row] == RESET
            given = {name: column[row] for name, column in (start if resets else orders).items()}
            frame = engine.reset(given) if resets else engine.step(given)
            with np.errstate(all="raise", under="ignore"):  # Such as NaN for an integer.
                write(self._columns, row, frame, fields=self._spec.fields)
            block["calls"] += 1
        for name, field in self._spec.fields.items():
            verify(name, self._columns[name][slice(None) if asked.all() else asked], field)

    def close(self) -> None:
        while self._engines:
            self._engines.pop().close()


def main(socket_number: int) -> None:
    faulthandler.enable()
    pool = inherited(socket_number)
    spec = pickle.load(sys.stdin.buffer)
    with os.fdopen(os.dup(sys.stdin.fileno()), "r+b") as file:  # On Windows, 0 cannot be mapped.
        block = np.ndarray((), spec.block, mmap.mmap(file.fileno(), 0))
    engines = EngineBatch(spec, block)
    with Path(os.devnull).open("rb") as nothing:  # An engine's children must not inherit the block.
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    with pool.makefile("rb") as messages:
        while message := messages.read(ROWS.size):
            first, stride = ROWS.unpack(message)
            engines.answer(slice(first, None, stride))
            pool.send(DONE)
    engines.close()
    pool.close()


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]))
    except UserError as error:
        print(error, file=sys.stderr)
    except Exception:
        sys.excepthook(*sys.exc_info())  # type: ignore[arg-type]
    os._exit(0)  # Without waiting for an engine's threads.
