"""Runs one Kaggle agent file for one game, in the process that `BotProcess` starts.

Requests and answers are lines of JSON. Nothing that this imports needs JAX.
"""

import json
import os
import random
import sys
import time
import traceback
from pathlib import Path
from typing import Any

import numpy as np

from . import imports
from .moves import InvalidAction, plain_moves


def load(file: Path) -> Any:
    """As on Kaggle: no `__file__`, the folder importable only now, and the last callable."""
    names: dict[str, Any] = {}
    sys.path.append(str(file.parent))
    exec(compile(file.read_bytes(), file, "exec"), names)
    sys.path.pop()
    for value in reversed(names.values()):
        if callable(value):
            return value
    raise ValueError(f"{file.name} defines no function to play with.")


def describe(error: BaseException) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{type(error).__name__}: {error}"
    if Path(place.filename).parent != Path(__file__).parent:
        cause += f" ({Path(place.filename).name}, line {place.lineno})"
    return cause + imports.hint(error)


def main(file: Path, seed: int) -> None:
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    for stream in (0, 1):  # The bot's own input and prints must not touch the conversation.
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    os.chdir(file.parent)
    structify = imports.provide_kaggle()
    random.seed(seed)
    np.random.seed(seed)
    print("{}", file=answers, flush=True)
    agent = None
    for line in requests:
        request = json.loads(line)
        arguments = structify(request)  # A copy, which the bot may change.
        began = time.perf_counter()
        try:
            if agent is None:
                agent = load(file)  # Loading counts as part of the first turn.
            count = agent.__code__.co_argcount if hasattr(agent, "__code__") else 2
            action = agent(*arguments[:count])
            seconds = time.perf_counter() - began
            text = json.dumps({"moves": plain_moves(action, request[0]), "seconds": seconds})
        except InvalidAction as error:
            text = json.dumps({"status": "INVALID", "error": str(error)})
        except BaseException as error:
            text = json.dumps({"status": "ERROR", "error": describe(error)})
        print(text, file=answers, flush=True)
