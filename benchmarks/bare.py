"""Engines in a plain loop. It runs in processes of its own, which should not wait for JAX."""

import copy
from collections.abc import Callable
from typing import Any

from envs_bridged.engine import Engine

_plan: list[tuple[Callable, dict[str, Any]]] = []


def load(engine: Engine, calls: tuple[Any, ...]) -> None:
    """Start an engine for each game of the recorded calls [turns, games]."""
    restart, start, orders = calls
    engines = [copy.deepcopy(engine) for _ in restart[0]]
    for own in engines:
        own.start()
    for turn, row in enumerate(restart):
        for game, (own, resets) in enumerate(zip(engines, row, strict=True)):
            call, given = (own.reset, start) if resets else (own.step, orders)
            _plan.append((call, {name: column[turn, game] for name, column in given.items()}))


def play() -> int:
    """Make those calls, and return their number."""
    for call, argument in _plan:
        call(argument)
    return len(_plan)
