"""The memory that a pool and a worker share: a request and a frame for each game."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from envs_bridged.engine import Field
from rtsjax.base.errors import EngineError

IDLE, STEP, RESET = range(3)
WORD = 4  # Bytes. Records cross the callback as uint32, which JAX never narrows.
HEAD = 2  # Words before each frame of an answer: the game's stamp, and the workers replaced.


def record_type(fields: Mapping[str, Any]) -> np.dtype:
    """A structured dtype for anything with a `shape` and a `dtype`. Entries fill whole words."""
    formats = [np.dtype((field.dtype, field.shape)) for field in fields.values()]
    ends = np.cumsum([0, *(math.ceil(each.itemsize / WORD) * WORD for each in formats)]).tolist()
    layout = {"names": [*fields], "formats": formats, "offsets": ends[:-1], "itemsize": ends[-1]}
    return np.dtype(layout)  # type: ignore[call-overload]


class WorkerSpec(NamedTuple):
    engine: bytes  # Pickled.
    fields: Mapping[str, Field]  # Of a frame.
    request: np.dtype  # A game's `stamp` and `command`, and the records `start` and `orders`.
    frame: np.dtype
    games: int

    @property
    def block(self) -> np.dtype:
        """`calls` counts the engine calls that have returned, which shows that a worker lives."""
        rows = [("requests", self.request, (self.games,)), ("frames", self.frame, (self.games,))]
        return np.dtype([("calls", np.uint64), *rows])

    @property
    def answer_words(self) -> int:
        return HEAD + self.frame.itemsize // WORD


def words(records: np.ndarray) -> np.ndarray:
    """The same memory, as uint32 [records, words]."""
    return records.view(np.uint32).reshape(len(records), -1)


def write(columns: Mapping[str, np.ndarray], row: int, frame: Any, fields: Mapping) -> None:
    """Store what an engine returned, or say what is wrong with its form."""
    if not isinstance(frame, Mapping):
        raise EngineError(f"The engine returned {type(frame).__name__}, not a dict.")
    if unknown := frame.keys() - fields.keys():
        raise EngineError(f"The engine returned unknown entries: {sorted(unknown)}.")
    for name, field in fields.items():
        column = columns[name]
        value = frame.get(name)
        if value is None and field.default is not None:
            column[row] = field.default
            continue
        try:
            if value is None or (value := np.asarray(value)).shape != field.shape:
                found = "nothing" if value is None else f"shape {value.shape}"
                raise EngineError(f"The engine returned {found} for {name}, not {field.shape}.")
            column[row] = value
            converted = value.dtype != column.dtype and column.dtype.kind != "f"
            if converted and np.count_nonzero(column[row] != value):
                raise ValueError(f"{value} does not fit")
        except (ArithmeticError, TypeError, ValueError) as error:
            raise EngineError(f"The engine's {name} is no {field.dtype}: {error}.") from None


def verify(name: str, values: np.ndarray, field: Field) -> None:
    """Say what is wrong with one entry's values, taken over all the games at once."""
    if not values.size or (values.dtype.kind != "f" and field.low is field.high is None):
        return
    low = -math.inf if field.low is None else field.low
    high = math.inf if field.high is None else field.high
    for value in (values.min(), values.max()):
        if not (math.isfinite(value) and low <= value <= high):
            raise EngineError(
                f"The engine returned {value} in {name}, not a finite number from {low} to {high}."
            )
