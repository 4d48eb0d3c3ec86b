"""Kaggle's episode files: written, and read as JSON or out of a page of `env.render`.

`steps[t][p]` holds what player p saw at step t, and the action that it played on step t - 1.
In our own files, its `info.blocked` lists the launches of that action that were called off, if any.
"""

import dataclasses
import gzip
import html
import json
import re
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax

from envs_native.orbitwars import maps
from envs_native.orbitwars.aim import Launches
from envs_native.orbitwars.constants import FAILED, MAX_MOVES
from envs_native.orbitwars.rules import LIMITS, Rules
from rtsjax.arena.match import Fault
from rtsjax.base.errors import UserError
from rtsjax.base.files import first_text, mentions, parse_json, read_json_text, refuse_newer
from rtsjax.base.outputs import atomic_output
from rtsjax.env import Env, unwrapped

from .game import BlockedMoves, Game, Moves, kaggle_blocked, kaggle_moves

FORMAT_VERSION = 1
GAME = "orbit_wars"
MAX_BYTES = 256 * 2**20  # After unpacking. Ladder games take a few MiB.
MAX_VALUES = 25_000_000  # Parsed JSON can take twenty times the memory of its text.
PLAYER_BYTES = 16 * 2**20  # In a page, up to so much of Kaggle's player precedes the episode.
STATUSES = ("ACTIVE", "INACTIVE", "DONE", *FAILED)
# Kaggle's name for each field of `Rules`.
KAGGLE_KEYS = {
    "episode_steps": "episodeSteps",
    "ship_speed": "shipSpeed",
    "comet_speed": "cometSpeed",
}
COLUMNS = {
    "planets": ("id", "owner", "x", "y", "radius", "ships", "production"),
    "fleets": ("id", "owner", "x", "y", "angle", "source", "ships"),
}
_PAGE = re.compile(r"\s*<")
# Where a page's episode begins. Its quotes are entities if the page is a notebook's frame.
_PAYLOAD = re.compile(r'window\.kaggle\s*=\s*(?=\{\s*("|&(?:amp;)?quot;))')


class Episode(NamedTuple):
    path: Path
    seed: int | None  # A home-made dump may lack it.
    rules: Rules
    names: list[str]
    engine: str  # The version of kaggle-environments, or "" if the file does not say.
    steps: list[list[dict[str, Any]]]
    rewards: list[Any]  # The result that the file states beside its steps.


def kaggle_configuration(rules: Rules) -> dict[str, Any]:
    """As an agent or a reader of replays sees it, with the seed hidden."""
    fixed = {"actTimeout": 1, "agentTimeout": 2, "runTimeout": 1200, "seed": None}
    return fixed | {key: getattr(rules, field) for field, key in KAGGLE_KEYS.items()}


def write_episode(
    path: Path,
    rules: Rules,
    seed: int,
    names: Sequence[str],
    actions: Sequence[Sequence[Moves | None]],
    faults: Sequence[Fault] = (),
    blocked: Sequence[Sequence[BlockedMoves]] = (),
) -> None:
    """Play `actions[turn][player]` in float64 and save the game as a new file, gzipped if `.gz`.

    An agent keeps the status of its fault. As in Kaggle's engine, the turn that ends the game
    overwrites that with DONE. Actions after that turn are dropped. `blocked` is laid out like them.
    """
    players = len(names)
    with jax.enable_x64(True):
        game = Game(seed, players, **dataclasses.asdict(rules))
        steps = [_record(game, [[]] * players, failed={})]
        for turn, moves in enumerate(actions):
            if game.done:
                break
            game.step(moves)
            failed = {fault.seat: fault.status for fault in faults if fault.step <= turn}
            steps.append(_record(game, moves, failed))
    for seats, by_player in zip(steps[1:], blocked, strict=False):
        for seat, own in zip(seats, by_player, strict=True):
            if own:
                seat["info"]["blocked"] = own
    configuration = kaggle_configuration(rules)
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
    data = json.dumps(episode, separators=(",", ":")).encode()
    with atomic_output(Path(path), "replays") as draft:
        draft.write_bytes(gzip.compress(data, 3, mtime=0) if draft.suffix == ".gz" else data)


def save_replay(env: Env, path: Path, seed: int, names: Sequence[str], moves: Launches) -> None:
    """Save a game from the arena. The arrays of `moves` lead with the steps."""
    game: Any = unwrapped(env)[0]
    planets = int((maps.generate(seed, game.comet_speed).radius > 0).sum())
    actions = kaggle_moves(moves.orders, len(names), planets)
    blocked = kaggle_blocked(moves, len(names), planets)
    write_episode(path, game.rules, seed, names=names, actions=actions, blocked=blocked)


def _record(game: Game, moves: Sequence[Moves | None], failed: dict[int, str]) -> list[dict]:
    """One step. `failed` has the status of each seat whose agent has dropped out."""
    seen = game.observation(0)
    seats = []
    for player, action in enumerate(moves):
        status = "DONE" if game.done else failed.get(player, "ACTIVE")
        shown = {key: value for key, value in seen.items() if key != "step" or player == 0}
        seat = {
            "action": action,
            "info": {},
            "observation": shown | {"player": player},
            "reward": None if status in FAILED else game.rewards[player],
            "status": status,
        }
        seats.append(seat)
    return seats


def recognises(path: Path) -> bool:
    if _PAGE.match(first_text(path, 4096)):
        return bool(_PAYLOAD.search(first_text(path, PLAYER_BYTES)))
    keys = (GAME, "configuration", "steps", "initial_planets")
    return mentions(path, *keys, "configuration\\")  # The last is JSON inside a JSON string.


def read_episode(path: Path) -> Episode:
    """An episode whose settings, planets and fleets are well formed."""
    path = Path(path)
    data = _read(path)
    info = table(data, "info")
    if isinstance(version := table(info, "rtsjax").get("format_version"), int):
        refuse_newer(path, version, FORMAT_VERSION)
    steps = _steps(path, data.get("steps"))
    names = _by_player(info.get("TeamNames"), len(steps[0]))
    return Episode(
        path=path,
        seed=_seed(path, data),
        rules=_rules(path, table(data, "configuration"), steps),
        names=[f"Player {seat}" if name is None else str(name) for seat, name in enumerate(names)],
        engine=str(data.get("module_version") or "")[:40],
        steps=steps,
        rewards=_by_player(data.get("rewards"), len(steps[0])),
    )


def _read(path: Path) -> dict[str, Any]:
    """The episode, out of whatever it was saved in."""
    text = read_json_text(path, MAX_BYTES, MAX_VALUES)
    data = _read_page(path, text) if _PAGE.match(text) else parse_json(path, text)
    if isinstance(data, dict) and "steps" not in data:  # As given to the player, or by the API.
        data = data.get("environment") or data.get("replay") or data
    if isinstance(data, str):  # `env.render(mode="json")`, dumped once more.
        data = parse_json(path, data)
    if isinstance(data, list):  # `env.steps` alone.
        data = {"steps": data}
    match data:
        case {"name": str(name)} if name != GAME:
            raise UserError(f"{path} is a replay of {name[:80]!r}, not of {GAME}.")
        case {"name": str()} | {"steps": [[{"observation": {"planets": _}}, *_], *_]}:
            return data
    raise UserError(f"{path} is not a Kaggle episode: it names no game, and its steps show none.")


def _read_page(path: Path, page: str) -> Any:
    """What the page gives Kaggle's player. None of its scripts is run."""
    found = list(_PAYLOAD.finditer(page))
    if not found:
        raise UserError(
            f"{path} is not JSON but a page with no episode in it. Use the episode's .json file, "
            'or the page that env.render(mode="html") writes.'
        )
    if len(found) > 1:
        raise UserError(f"{path} holds {len(found)} episodes. Save each in a file of its own.")
    text = page[found[0].end() :]
    for _ in range(found[0][1].count(";")):
        text = html.unescape(text)
    return parse_json(path, text, trailing=True)


def _seed(path: Path, data: dict[str, Any]) -> int | None:
    for key in ("info", "configuration"):
        if (seed := table(data, key).get("seed")) is None:
            continue
        if type(seed) not in (int, float) or seed % 1:
            raise UserError(
                f"{path} has no seed at {key}.seed: {seed!r:.40} is not a whole number."
            )
        return int(seed)
    return None


def _rules(path: Path, configuration: dict[str, Any], steps: list[list[dict[str, Any]]]) -> Rules:
    last = steps[-1][0]
    owners = {row[1] for field in COLUMNS for row in last["observation"][field]} - {-1}
    if last.get("status") == "DONE" and len(owners) > 1:  # Only the clock ends such a game.
        configuration = {"episodeSteps": len(steps)} | configuration
    settings = {}
    for field, key in KAGGLE_KEYS.items():
        lowest, highest = dataclasses.astuple(LIMITS[field])
        default = getattr(Rules, field)
        value = configuration.get(key, default)
        if type(value) not in (int, float) or not lowest <= value <= highest:
            allowed = f"from {lowest} to {highest}"
            raise UserError(f"{path}: configuration.{key} must be {allowed}, not {value!r:.40}.")
        settings[field] = type(default)(value)
    return Rules(**settings)


def _steps(path: Path, steps: Any) -> list[list[dict[str, Any]]]:
    if not (isinstance(steps, list) and steps and isinstance(steps[0], list)):
        raise UserError(f"{path} is malformed: it has no list of steps.")
    players = len(steps[0])
    if players not in (2, 4):
        raise UserError(f"{path} is malformed: it has {players} players, not 2 or 4.")
    for step, seats in enumerate(steps):
        if flaw := _flaw(seats, players):
            raise UserError(f"{path} is malformed at step {step}: {flaw}.")
    return steps


def table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    return parent[key] if isinstance(parent.get(key), dict) else {}


def _by_player(values: Any, players: int) -> list[Any]:
    return values if isinstance(values, list) and len(values) == players else [None] * players


def _flaw(seats: Any, players: int) -> str | None:
    if not (isinstance(seats, list) and [type(seat) for seat in seats] == [dict] * players):
        return f"it does not hold one record for each of {players} players"
    if any(seat.get("status", "ACTIVE") not in STATUSES for seat in seats):
        return f"each player's status must be one of {', '.join(STATUSES)}"
    actions = (seat.get("action") for seat in seats)
    if any(isinstance(action, list) and len(action) > MAX_MOVES for action in actions):
        return f"a player makes more moves than the limit of {MAX_MOVES:,}"
    for field, columns in COLUMNS.items():
        rows = table(seats[0], "observation").get(field)
        if not isinstance(rows, list):
            return f"player 0 has no list of {field}"
        for row in rows:
            shaped = isinstance(row, list) and len(row) == len(columns)
            if not (shaped and all(type(x) in (int, float) and abs(x) <= 1e308 for x in row)):
                return f"each of its {field} must be the numbers [{', '.join(columns)}]"
            if row[1] not in range(-1, players):
                return f"one of its {field} belongs to player {row[1]}"
    return None


def finished(episode: Episode) -> bool:
    return any(seat.get("status") == "DONE" for seat in episode.steps[-1])


def first_failures(episode: Episode) -> Iterator[tuple[int, int, str]]:
    """Each player that failed, with the first step that shows it, and its status there."""
    for player in range(len(episode.names)):
        for step, seats in enumerate(episode.steps):
            if (status := seats[player].get("status")) in FAILED:
                yield player, step, status
                break


def result(episode: Episode) -> str:
    """How the record says that the game ended, with the first failure of each agent."""
    names = [name if name.isprintable() else repr(name) for name in episode.names]
    last = episode.steps[-1]
    winners = [name for name, seat in zip(names, last, strict=True) if seat.get("reward") == 1]
    if not any("status" in seat for seat in last):
        notes = ["no result recorded"]
    elif not finished(episode):
        notes = ["unfinished"]
    else:
        notes = [f"{' and '.join(winners) or 'nobody'} {'drew' if winners[1:] else 'won'}"]
    for player, step, status in first_failures(episode):
        notes.append(f"{names[player]} had status {status} at step {step}")
    return "; ".join(notes)
