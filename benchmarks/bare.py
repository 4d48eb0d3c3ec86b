"""Engines in a plain loop. It runs in processes of its own, which should not wait for JAX."""

import contextlib
import copy
from multiprocessing.connection import Connection
from typing import Any

from envs_bridged.engine import Engine


def serve(engine: Engine, calls: tuple[Any, ...], line: Connection) -> None:
    """Make the recorded calls [turns, games] whenever `line` asks, and answer with their number."""
    restart, *parts = calls
    engines = [copy.deepcopy(engine) for _ in restart[0]]
    plan = [
        (
            own.reset if resets else own.step,
            {name: column[turn, game] for name, column in parts[not resets].items()},
        )
        for turn, row in enumerate(restart)
        for game, (own, resets) in enumerate(zip(engines, row, strict=True))
    ]
    with contextlib.ExitStack() as stack, contextlib.suppress(EOFError):
        for own in engines:
            own.start()
            stack.callback(own.close)
        while True:
            line.recv()
            for call, argument in plan:
                call(argument)
            line.send(len(plan))
