"""What Kaggle's engine makes of an agent's answer: the moves that count, and what crashes it."""

import copy
import math
import numbers
from collections.abc import Iterator, Sequence
from typing import Any

from envs_native.orbitwars.constants import MAX_MOVES


class InvalidAction(Exception):
    """An answer on which Kaggle's engine raises an exception, or one past our limit."""


def plain_moves(action: Any, observation: dict[str, Any]) -> list[list[Any]]:
    """Moves of three numbers that do to the game what `action` does in Kaggle's engine."""
    if isinstance(action, BaseException):
        raise action
    if not isinstance(action, list):  # Even a tuple is no moves, if the engine can copy it.
        try:
            copy.deepcopy(action)
        except TypeError:
            kind = type(action).__name__
            raise InvalidAction(f"expected a list of moves, not a {kind}") from None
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
    try:
        if isinstance(value, str | bytes) or math.isinf(number := float(value)):
            return None
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return None
    return int(value) if isinstance(value, numbers.Integral) else number


def legal_moves(
    action: Any, player: int, planets: Sequence[Sequence[Any]]
) -> Iterator[tuple[int, Any, int]]:
    """The planet, angle and ships of each launch. Like the engine, this ignores the angle."""
    garrisons = {row[0]: row[5] for row in planets if row[1] == player}
    for move in action if isinstance(action, list) else []:
        if len(move) != 3:
            continue
        source, angle, ships = move
        for planet, garrison in garrisons.items():
            if planet == source and 0 < int(ships) <= garrison:
                garrisons[planet] -= int(ships)
                yield int(planet), angle, int(ships)
