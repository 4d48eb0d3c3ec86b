"""Runs one Kaggle agent file for one game: `python -P bot_worker.py FILE SEED`.

Requests and answers are lines of JSON. This file imports nothing from rtsjax.
"""

import collections
import importlib
import json
import os
import random
import signal
import sys
import threading
import time
import traceback
import types
from pathlib import Path
from typing import Any

import numpy as np

ENGINE = "kaggle_environments.envs.orbit_wars.orbit_wars"


class Record(dict):
    """A dict whose keys are also attributes."""

    def __init__(self, entries: Any = ()) -> None:
        super().__init__(entries)
        self.__dict__ = self


def stand_in_for_engine() -> None:
    """Serve the records and constants that bots import from Kaggle's engine.

    The real package takes seconds to import and may be absent. Any other name loads it.
    """

    def from_engine(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(ENGINE) is module:
            del sys.modules[ENGINE]
        return getattr(importlib.import_module(ENGINE), name)

    module = sys.modules[ENGINE] = types.ModuleType(ENGINE)
    vars(module).update(
        Planet=collections.namedtuple("Planet", "id owner x y radius ships production"),
        Fleet=collections.namedtuple("Fleet", "id owner x y angle from_planet_id ships"),
        BOARD_SIZE=100.0,
        CENTER=50.0,
        SUN_RADIUS=10.0,
        ROTATION_RADIUS_LIMIT=50.0,
        COMET_RADIUS=1.0,
        COMET_PRODUCTION=1,
        COMET_SPAWN_STEPS=[50, 150, 250, 350, 450],
        __getattr__=from_engine,
    )


def load(file: Path) -> Any:
    """As on Kaggle: no `__file__`, the folder importable only now, and the last callable."""
    names: dict[str, Any] = {}
    sys.path.append(str(file.parent))
    raw = file.read_bytes()  # Python itself reads a UTF-8 mark and CRLF, but not UTF-16.
    source = raw.decode("utf-16") if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else raw
    exec(compile(source, file, "exec"), names)
    sys.path.pop()
    for value in reversed(names.values()):
        if callable(value):
            return value
    raise ValueError(f"{file.name} defines no function to play with.")


def plain(value: Any) -> Any:
    """NumPy's and torch's numbers for JSON."""
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def follow_parent(parent: int) -> None:
    """End this process, and any that the bot started, if the command is killed."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os.killpg(os.getpid(), signal.SIGKILL)


def main(file: Path, seed: int) -> None:
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    for stream in (0, 1):  # The bot's own input and prints must not touch the conversation.
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    threading.Thread(target=follow_parent, args=(os.getppid(),), daemon=True).start()
    stand_in_for_engine()
    random.seed(seed)
    np.random.seed(seed)
    print("{}", file=answers, flush=True)
    agent = None
    for line in requests:
        arguments, began = json.loads(line, object_hook=Record), time.perf_counter()
        try:
            agent = agent or load(file)  # Loading counts as part of the first turn.
            count = agent.__code__.co_argcount if hasattr(agent, "__code__") else 2
            moves = agent(*arguments[:count])
            seconds = time.perf_counter() - began
            listed = moves is None or isinstance(moves, list)
            answer = {"moves": moves if listed else repr(moves), "seconds": seconds}
            text = json.dumps(answer, default=plain)
        except BaseException as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            where = f" ({Path(place.filename).name}, line {place.lineno})"
            cause = f"{type(error).__name__}: {error}" + where * (place.filename != __file__)
            text = json.dumps({"error": cause})
        print(text, file=answers, flush=True)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
