"""An episode, played again by our rules and compared with its record at every step."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax

from envs_native.orbitwars.constants import FAILED
from rtsjax.base.errors import UserError

from .episodes import COLUMNS, Episode, read_episode, result, table
from .game import Game
from .recorded_maps import recorded_map

TOLERANCE = 1e-6  # Kaggle sums a fleet's moves, and we multiply.
OLDEST_ENGINE = (1, 29)
NO_SEED = "no seed, so the map and comets are taken from the record, unchecked"


def resimulate(episode: Episode) -> Iterator[Game]:
    """The game at each step, once it has matched the record. Iterate with JAX's x64 mode on."""
    if episode.steps[1:] and not any("action" in seat for row in episode.steps for seat in row):
        raise UserError(
            f"{episode.path} records no actions, so it cannot be played again. "
            "It can only be viewed, without an agent."
        )
    level = recorded_map(episode) if episode.seed is None else episode.seed
    game = Game(level, len(episode.names), **dataclasses.asdict(episode.rules))
    for step, seats in enumerate(episode.steps):
        if game.done:
            raise _mismatch(episode, step, "the record goes on after the end of the game")
        try:
            if step:
                game.step([seat.get("action") for seat in seats])
        except (TypeError, ValueError, LookupError, OverflowError):
            raise UserError(
                f"{episode.path} is malformed at step {step}: "
                "each move must be the numbers [planet, angle, ships]."
            ) from None
        if difference := next(differences(game, seats), None):
            raise _mismatch(episode, step, difference)
        yield game


def verify_replay(path: Path) -> str:
    """Play a replay's actions again, compare every step, and sum the game up."""
    episode = read_episode(path)
    with jax.enable_x64(True):
        *_, game = resimulate(episode)
    last = len(episode.steps) - 1
    if any(r not in (None, own) for r, own in zip(episode.rewards, game.rewards, strict=True)):
        ours = f"give {game.rewards}" if game.done else "stop before the end of the game"
        raise _mismatch(episode, last, f"the result is {episode.rewards}, but the steps {ours}")
    origin = NO_SEED if episode.seed is None else f"seed {episode.seed}"
    return f"{path}: all {last + 1} steps match ({origin}); {result(episode)}."


def _mismatch(episode: Episode, step: int, difference: str) -> UserError:
    message = f"{episode.path} differs at step {step}: {difference}."
    if () < tuple(map(int, re.findall(r"\d+", episode.engine)[:2])) < OLDEST_ENGINE:
        message += (
            f" It was played on kaggle-environments {episode.engine}, and the rules changed in "
            f"{'.'.join(map(str, OLDEST_ENGINE))}. It can still be viewed without an agent."
        )
    return UserError(message)


def differences(game: Game, seats: list[Any], tolerance: float = TOLERANCE) -> Iterator[str]:
    """How `game` departs from a step in Kaggle's format. `tolerance` is for real numbers only."""
    ours = game.observation(0)
    first = seats[0]["observation"]
    shared = [key for key in ours if key not in ("player", "remainingOverageTime")]
    for player, seat in enumerate(seats):
        seen = table(seat, "observation")
        for key in shared:
            if key in seen and (player == 0 or seen[key] != first.get(key)):
                name = f"player {player}'s {key}" if player else key
                columns = COLUMNS.get(key, ())
                yield from _compare(name, seen[key], ours[key], tolerance, columns=columns)
        if (status := seat.get("status")) in FAILED:
            continue  # The engine plays on without this agent, and gives it no reward.
        if status is not None and (status == "DONE") != game.done:
            state = "over" if game.done else "not over"
            yield f"player {player}'s status is {status!r:.40}, but the game is {state}"
        if game.done and seat.get("reward") is not None:
            yield from _compare(f"player {player}'s reward", seat["reward"], game.rewards[player])


def _compare(
    name: str, recorded: Any, ours: Any, tolerance: float = TOLERANCE, columns: Sequence[str] = ()
) -> Iterator[str]:
    if recorded == ours:
        return
    if isinstance(ours, dict) and isinstance(recorded, dict):
        for key in ours:
            yield from _compare(f"{name}.{key}", recorded.get(key), ours[key], tolerance)
    elif isinstance(ours, list) and isinstance(recorded, list):
        if len(recorded) != len(ours):
            yield f"the record has {len(recorded)} {name}, but our rules give {len(ours)}"
        for index, (theirs, own) in enumerate(zip(recorded, ours, strict=False)):
            if columns and isinstance(theirs, list) and len(theirs) == len(columns):
                for column, stated, value in zip(columns, theirs, own, strict=True):
                    yield from _compare(f"{name}[{index}].{column}", stated, value, tolerance)
            else:
                yield from _compare(f"{name}[{index}]", theirs, own, tolerance)
    else:
        numbers = type(recorded) in (int, float) and type(ours) in (int, float)
        limit = tolerance if isinstance(ours, float) else TOLERANCE
        if not (numbers and ours - limit <= recorded <= ours + limit):
            yield f"{name} is {recorded!r:.60} in the record, but {ours!r:.60} by our rules"
