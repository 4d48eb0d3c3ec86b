"""Runs one Kaggle agent file for one game, in the process that `BotProcess` starts.

Requests and answers are lines of JSON. Nothing that this imports needs JAX.
"""

import contextlib
import copy
import json
import math
import numbers
import os
import random
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from envs_native.orbitwars.constants import MAX_MOVES
from envs_native.orbitwars.moves import legal_moves

from . import imports


class InvalidAction(Exception):
    """An answer on which Kaggle's engine raises an exception, or one past our limit."""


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


def plain_moves(action: Any, observation: dict[str, Any]) -> list[list[Any]]:
    """Moves of three numbers that do to the game what `action` does in Kaggle's engine."""
    if isinstance(action, BaseException):
        raise action
    if not isinstance(action, list):  # Even a tuple is no moves, if the engine can copy it.
        try:
            copy.deepcopy(action)
        except TypeError:
            raise InvalidAction(
                f"expected a list of moves, not a {type(action).__name__}"
            ) from None
        return []
    if len(action) > MAX_MOVES:
        raise InvalidAction(f"made {len(action):,} moves, and the limit is {MAX_MOVES:,}")
    moves = []
    for move in action:
        try:
            if len(move) == 3:
                source, angle, ships = move
                moves.append([_number(source), _number(angle), int(ships)])
        except (TypeError, ValueError, OverflowError, RuntimeError):
            raise InvalidAction(f"expected [planet, angle, ships], not {move!r:.200}") from None
    if any(angle is None for _, angle, _ in moves):  # The engine reads only a legal move's angle.
        for planet, angle, _ in legal_moves(moves, observation["player"], observation["planets"]):
            if angle is None:
                raise InvalidAction(f"planet {planet} has no angle to launch at in {action!r:.200}")
    return [move for move in moves if None not in move]


def _number(value: Any) -> float | None:
    """Python's own form of a number of any library. NaN is one, but infinity and "1" are not."""
    if isinstance(value, str | bytes):
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return None
    if math.isinf(number):
        return None
    return int(value) if isinstance(value, numbers.Integral) else number


def describe(error: BaseException) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{type(error).__name__}: {error}"
    if Path(place.filename).parent != Path(__file__).parent:
        cause += f" ({Path(place.filename).name}, line {place.lineno})"
    return cause + imports.hint(error)


def follow_parent(parent: int) -> None:
    """End this process, and any that the bot started, if the command is killed."""
    with contextlib.suppress(psutil.NoSuchProcess):
        command = psutil.Process(parent)
        while command.is_running() and command.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    end()


def end() -> None:
    kill(psutil.Process().children(recursive=True))
    os._exit(0)


def kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def main(file: Path, seed: int, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C stops the command, and is no bot's fault.
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    for stream in (0, 1):  # The bot's own input and prints must not touch the conversation.
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    threading.Thread(target=follow_parent, args=(parent,), daemon=True).start()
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
    end()
