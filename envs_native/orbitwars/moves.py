"""Which of a player's moves Kaggle's engine carries out. Nothing here needs JAX."""

from collections.abc import Iterator, Sequence
from typing import Any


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
