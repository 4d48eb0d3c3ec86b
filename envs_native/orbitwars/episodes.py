"""Kaggle's episode files: written, read and checked against our rules.

`steps[t][p]` holds what player p saw at step t, and the action that it played on step t - 1.
"""

import dataclasses
import gzip
import json
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from rtsjax.errors import UserError
from rtsjax.files import read_json
from rtsjax.store.run import refuse_newer

from . import maps
from .constants import PLANETS
from .kaggle import Game, Moves
from .rules import Orders, Rules

if TYPE_CHECKING:
    from .env import OrbitWars

FORMAT_VERSION = 1
GAME = "orbit_wars"
MAX_BYTES = 256 * 2**20  # After unpacking. Ladder games take a few MiB.
MAX_VALUES = 25_000_000  # Parsed JSON can take twenty times the memory of its text.
TOLERANCE = 1e-6  # Kaggle sums a fleet's moves, and we multiply.
FAILED = ("ERROR", "INVALID", "TIMEOUT")

_STATUSES = ("ACTIVE", "INACTIVE", "DONE", *FAILED)
_OLDEST_ENGINE = (1, 29)
# Kaggle's name for each field of `Rules`, and the range that we simulate.
_SETTINGS = {
    "episode_steps": ("episodeSteps", 1, 100_000),
    "ship_speed": ("shipSpeed", 0.1, 100),
    "comet_speed": ("cometSpeed", 0.5, 100),
}
_COLUMNS = {
    "planets": ("id", "owner", "x", "y", "radius", "ships", "production"),
    "fleets": ("id", "owner", "x", "y", "angle", "source", "ships"),
}


class Episode(NamedTuple):
    path: Path
    seed: int
    rules: Rules
    names: list[str]
    engine: str  # The version of kaggle-environments, or "" if the file does not say.
    steps: list[list[dict[str, Any]]]
    rewards: list[Any]  # The result that the file states beside its steps.


def write_episode(
    path: Path,
    rules: Rules,
    seed: int,
    names: Sequence[str],
    actions: Sequence[Sequence[Moves | None]],
    statuses: Sequence[Sequence[str]] | None = None,
) -> None:
    """Play `actions[turn][player]` in float64 and save the game as a new file, gzipped if `.gz`.

    `statuses[turn][player]` marks agents that have failed. As in Kaggle's engine, the turn that
    ends the game overwrites them with DONE. Actions after that turn are dropped.
    """
    players = len(names)
    active = ["ACTIVE"] * players
    with jax.enable_x64(True):
        game = Game(seed, players, **dataclasses.asdict(rules))
        steps = [_record(game, [[]] * players, active)]
        for turn, moves in enumerate(actions):
            if game.done:
                break
            game.step(moves)
            steps.append(_record(game, moves, statuses[turn] if statuses else active))
    configuration = {"actTimeout": 1, "agentTimeout": 2, "runTimeout": 1200, "seed": None}
    configuration |= {key: getattr(rules, field) for field, (key, _, _) in _SETTINGS.items()}
    episode = {
        "configuration": configuration,
        "description": "A game recorded by rtsjax.",
        "id": str(uuid.uuid5(uuid.NAMESPACE_OID, repr((seed, rules, names, actions)))),
        "info": {
            "seed": int(seed),
            "TeamNames": list(names),
            "Agents": [{"Name": name} for name in names],
            "rtsjax": {"format_version": FORMAT_VERSION},
        },
        "module_version": "1.33.2",  # The engine that our rules are tested against.
        "name": GAME,
        "rewards": [seat["reward"] for seat in steps[-1]],
        "schema_version": 1,
        "specification": {
            "action": {"type": "array", "default": []},
            "agents": [2, 4],
            "configuration": {key: {"default": value} for key, value in configuration.items()},
            "info": {},
            "observation": {key: {} for key in steps[0][0]["observation"]},
            "reward": {"type": ["number", "null"], "default": 0},
        },
        "statuses": [seat["status"] for seat in steps[-1]],
        "steps": steps,
        "title": "Orbit Wars",
        "version": "1.0.9",
    }
    _create(Path(path), json.dumps(episode, separators=(",", ":")).encode())


def save_replay(
    env: "OrbitWars", path: Path, seed: int, names: Sequence[str], moves: Orders
) -> None:
    """Save a game from the arena. The fields of `moves` are [steps, rounds, BODIES]."""
    planets = int((maps.generate(seed, env.comet_speed).radius > 0).sum())
    actions: list[list[Moves]] = [[[] for _ in names] for _ in moves.ships]
    for where in map(tuple, np.argwhere(moves.ships > 0).tolist()):
        turn, _, body = where
        planet = body if body < PLANETS else planets + body - PLANETS  # Comets follow the planets.
        move = [planet, float(moves.angle[where]), int(moves.ships[where])]
        actions[turn][int(moves.player[where])].append(move)
    write_episode(path, env.rules, seed, names, actions)


def _record(
    game: Game, moves: Sequence[Moves | None], statuses: Sequence[str]
) -> list[dict[str, Any]]:
    seen, seats = game.observation(0), []
    for player, (action, status) in enumerate(zip(moves, statuses, strict=True)):
        status = "DONE" if game.done else status
        shown = {key: value for key, value in seen.items() if key != "step" or player == 0}
        seats.append(
            {
                "action": action,
                "info": {},
                "observation": shown | {"player": player},
                "reward": None if status in FAILED else game.rewards[player],
                "status": status,
            }
        )
    return seats


def _create(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        draft.write_bytes(gzip.compress(data, 3, mtime=0) if path.suffix == ".gz" else data)
        try:
            os.link(draft, path)  # Unlike a rename, this fails if the name is taken.
        except OSError:
            if os.path.lexists(path):
                raise UserError(f"{path} already exists. Choose another folder.") from None
            draft.rename(path)  # This file system has no hard links.
    finally:
        draft.unlink(missing_ok=True)


def read_episode(path: Path) -> Episode:
    """An episode whose settings, planets and fleets are well formed."""
    path = Path(path)
    data = read_json(path, MAX_BYTES, MAX_VALUES)
    if not isinstance(data, dict) or not isinstance(data.get("name"), str):
        raise UserError(f"{path} is not a Kaggle episode: it names no game.")
    if data["name"] != GAME:
        raise UserError(f"{path} is a replay of {data['name'][:80]!r}, not of {GAME}.")
    info, configuration = _table(data, "info"), _table(data, "configuration")
    if isinstance(version := _table(info, "rtsjax").get("format_version"), int):
        refuse_newer(path, version, FORMAT_VERSION)
    seed: Any = configuration.get("seed") if info.get("seed") is None else info["seed"]
    if type(seed) not in (int, float) or seed % 1:
        raise UserError(
            f"{path} has no seed (a whole number at info.seed), so its map cannot be rebuilt. "
            "Use the whole episode as Kaggle saves it."
        )
    settings = {}
    for field, (key, lowest, highest) in _SETTINGS.items():
        default = getattr(Rules, field)
        value = configuration.get(key, default)
        if type(value) not in (int, float) or not lowest <= value <= highest:
            raise UserError(
                f"{path}: configuration.{key} must be from {lowest} to {highest}, "
                f"not {value!r:.40}."
            )
        settings[field] = type(default)(value)
    steps = data.get("steps")
    if not (isinstance(steps, list) and steps and isinstance(steps[0], list)):
        raise UserError(f"{path} is malformed: it has no list of steps.")
    players = len(steps[0])
    if players not in (2, 4):
        raise UserError(f"{path} is malformed: it has {players} players, not 2 or 4.")
    for step, seats in enumerate(steps):
        if flaw := _flaw(seats, players):
            raise UserError(f"{path} is malformed at step {step}: {flaw}.")
    names = _by_player(info.get("TeamNames"), players)
    return Episode(
        path,
        int(seed),
        Rules(**settings),
        [f"Player {seat}" if name is None else str(name) for seat, name in enumerate(names)],
        str(data.get("module_version") or "")[:40],
        steps,
        _by_player(data.get("rewards"), players),
    )


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    return parent[key] if isinstance(parent.get(key), dict) else {}


def _by_player(values: Any, players: int) -> list[Any]:
    return values if isinstance(values, list) and len(values) == players else [None] * players


def _flaw(seats: Any, players: int) -> str | None:
    if not (isinstance(seats, list) and [type(seat) for seat in seats] == [dict] * players):
        return f"it does not hold one record for each of {players} players"
    if any(seat.get("status") not in _STATUSES for seat in seats):
        return f"each player's status must be one of {', '.join(_STATUSES)}"
    for field, columns in _COLUMNS.items():
        rows = _table(seats[0], "observation").get(field)
        if not isinstance(rows, list):
            return f"player 0 has no list of {field}"
        for row in rows:
            shaped = isinstance(row, list) and len(row) == len(columns)
            if not (shaped and all(type(x) in (int, float) and abs(x) <= 1e308 for x in row)):
                return f"each of its {field} must be the numbers [{', '.join(columns)}]"
            if row[1] not in range(-1, players):
                return f"one of its {field} belongs to player {row[1]}"
    return None


def resimulate(episode: Episode) -> Iterator[Game]:
    """The game at each step, once it has matched the record. Iterate with JAX's x64 mode on."""
    game = Game(episode.seed, len(episode.names), **dataclasses.asdict(episode.rules))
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
        if difference := next(_differences(game, seats), None):
            raise _mismatch(episode, step, difference)
        yield game


def verify_replay(path: Path) -> str:
    """Play a replay's actions from its seed, compare every step, and sum the game up."""
    episode = read_episode(path)
    with jax.enable_x64(True):
        *_, game = resimulate(episode)
    last = len(episode.steps) - 1
    if any(r not in (None, own) for r, own in zip(episode.rewards, game.rewards, strict=True)):
        ours = f"give {game.rewards}" if game.done else "stop before the end of the game"
        raise _mismatch(episode, last, f"the result is {episode.rewards}, but the steps {ours}")
    return f"{path}: all {last + 1} steps match (seed {episode.seed}); {result(episode)}."


def result(episode: Episode) -> str:
    """How the record says that the game ended, with the first failure of each agent."""
    names = [name if name.isprintable() else repr(name) for name in episode.names]
    last = episode.steps[-1]
    winners = [name for name, seat in zip(names, last, strict=True) if seat.get("reward") == 1]
    if not any(seat.get("status") == "DONE" for seat in last):
        notes = ["unfinished"]
    else:
        notes = [f"{' and '.join(winners) or 'nobody'} {'drew' if winners[1:] else 'won'}"]
    for player, name in enumerate(names):
        for step, seats in enumerate(episode.steps):
            if (status := seats[player].get("status")) in FAILED:
                notes.append(f"{name} had status {status} at step {step}")
                break
    return "; ".join(notes)


def _mismatch(episode: Episode, step: int, difference: str) -> UserError:
    message = f"{episode.path} differs at step {step}: {difference}."
    if () < tuple(map(int, re.findall(r"\d+", episode.engine)[:2])) < _OLDEST_ENGINE:
        message += (
            f" It was played on kaggle-environments {episode.engine}, and the rules changed in "
            f"{'.'.join(map(str, _OLDEST_ENGINE))}. It can still be viewed without an agent."
        )
    return UserError(message)


def _differences(game: Game, seats: list[dict[str, Any]]) -> Iterator[str]:
    ours, first = game.observation(0), seats[0]["observation"]
    shared = [key for key in ours if key not in ("player", "remainingOverageTime")]
    for player, seat in enumerate(seats):
        seen = _table(seat, "observation")
        for key in shared:
            if key in seen and (player == 0 or seen[key] != first.get(key)):
                name = f"player {player}'s {key}" if player else key
                yield from _compare(name, seen[key], ours[key], _COLUMNS.get(key, ()))
        if (status := seat.get("status")) in FAILED:
            continue  # The engine plays on without this agent, and gives it no reward.
        if (status == "DONE") != game.done:
            state = "over" if game.done else "not over"
            yield f"player {player}'s status is {status!r:.40}, but the game is {state}"
        if game.done and seat.get("reward") is not None:
            yield from _compare(f"player {player}'s reward", seat["reward"], game.rewards[player])


def _compare(name: str, recorded: Any, ours: Any, columns: Sequence[str] = ()) -> Iterator[str]:
    if recorded == ours:
        return
    if isinstance(ours, dict) and isinstance(recorded, dict):
        for key in ours:
            yield from _compare(f"{name}.{key}", recorded.get(key), ours[key])
    elif isinstance(ours, list) and isinstance(recorded, list):
        if len(recorded) != len(ours):
            yield f"the record has {len(recorded)} {name}, but our rules give {len(ours)}"
        for index, (theirs, own) in enumerate(zip(recorded, ours, strict=False)):
            if columns and isinstance(theirs, list) and len(theirs) == len(columns):
                for column, *pair in zip(columns, theirs, own, strict=True):
                    yield from _compare(f"{name}[{index}].{column}", *pair)
            else:
                yield from _compare(f"{name}[{index}]", theirs, own)
    else:
        numbers = type(recorded) in (int, float) and type(ours) in (int, float)
        if not (numbers and ours - TOLERANCE <= recorded <= ours + TOLERANCE):
            yield f"{name} is {recorded!r:.60} in the record, but {ours!r:.60} by our rules"
