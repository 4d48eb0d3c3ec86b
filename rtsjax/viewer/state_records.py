"""The replay format of a `SingleGame`: every state of one game, with its actions and keys."""

import json
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from rtsjax.base.errors import UserError
from rtsjax.base.files import check_version, read_json
from rtsjax.base.outputs import atomic_output
from rtsjax.config import build, settings_of
from rtsjax.env import BatchedGame, Outcome, SingleGame, named_leaves
from rtsjax.env.single_game import GameState

FORMAT_VERSION = 1
MARK = "rtsjax_game"  # The key of the game's name, by which such a file is recognised.
MAX_BYTES = 256 * 2**20  # After unpacking.
MAX_VALUES = 25_000_000
TOLERANCE = 1e-4  # Floats may round differently in another batch, or on another machine.


class Record(NamedTuple):
    path: Path
    env: BatchedGame  # With the settings that the game was played with.
    names: list[str]
    states: GameState  # NumPy arrays that lead with the steps, from the start on.
    places: list[int]
    terminated: bool  # If not, it was cut off.


def write(env: BatchedGame, path: Path, names: Sequence[str], moves: GameState) -> None:
    """`moves` holds the state after each step."""
    states = _from_the_start(env, moves)
    _, outcome = _step_each(env, jax.tree.map(itemgetter(slice(-2, None)), states))
    record = {
        MARK: env.spec.game,
        "format_version": FORMAT_VERSION,
        "settings": _settings(env),
        "names": list(names),
        "places": outcome.place[0].tolist(),
        "terminated": bool(outcome.terminated.any()),
        "states": {name: leaf.tolist() for name, leaf in named_leaves(states).items()},
    }
    with atomic_output(path, "replays") as draft:
        draft.write_text(json.dumps(record, separators=(",", ":")), "utf-8")


def read(game: SingleGame, path: Path) -> Record:
    data = read_json(path, MAX_BYTES, MAX_VALUES)
    if not isinstance(data, dict) or data.get(MARK) != game.game_name:
        raise UserError(f"{path} is not a replay of {game.game_name}.")
    check_version(path, data, FORMAT_VERSION, "a replay")
    match data:
        case {
            "settings": dict(settings),
            "names": list(names),
            "places": list(places),
            "terminated": bool(terminated),
            "states": dict(leaves),
        } if len(names) == len(places) == game.players:
            env = _as_recorded(game, path, settings)
            states = _states(path, env, leaves)
            return Record(path, env, [*map(str, names)], states, places, terminated)
    raise UserError(f"{path} is malformed: it lacks settings, states, or each player's result.")


def verify(record: Record) -> str:
    """Each state must follow from the recorded one before it, so that rounding cannot add up."""
    env, states = record.env, record.states
    stepped, outcome = _step_each(env, states)
    ours = named_leaves(_from_the_start(env, stepped))
    differences = []
    for name, recorded in named_leaves(states).items():
        slack = TOLERANCE * (recorded.dtype.kind == "f")
        same = np.isclose(recorded, ours[name], rtol=slack, atol=slack, equal_nan=True)
        differences += [(step, name) for step, *_ in np.argwhere(~same)[:1].tolist()]
    if differences:
        step, name = min(differences)
        raise UserError(f"{record.path} differs at step {step}: the rules give another {name}.")
    if (places := outcome.place[-1].tolist()) != record.places:
        stated = f"its places are {record.places!r:.60}"
        raise UserError(f"{record.path} differs at its end: {stated}, but the rules give {places}.")
    return f"{record.path}: all {len(states.steps)} steps match; the places are {places}."


def _settings(env: BatchedGame) -> dict[str, Any]:
    return json.loads(json.dumps({k: v for k, v in settings_of(env).items() if k != "name"}))


def _as_recorded(game: SingleGame, path: Path, settings: dict[str, Any]) -> BatchedGame:
    if settings == _settings(env := BatchedGame(game)):
        return env
    try:
        return BatchedGame(build(type(game), {}, settings, "env."))
    except UserError as error:
        raise UserError(f"{path} has settings that this game cannot take. {error}") from None


def _keys(data: Any) -> jax.Array:
    return jax.random.wrap_key_data(data, impl="threefry2x32")


def _from_the_start(env: BatchedGame, later: GameState) -> GameState:
    """The states after each step, with the game's first state put before them."""
    with jax.enable_x64(False):
        start = env.init_one(_keys(later.first_key[0]))
    return jax.tree.map(lambda first, rest: np.concatenate([first[None], rest]), start, later)


def _step_each(env: BatchedGame, states: GameState) -> tuple[GameState, Outcome]:
    """Each state but the last, after the action and with the key that the next one records."""
    before, after = (jax.tree.map(itemgetter(part), states) for part in np.s_[:-1, 1:])
    with jax.enable_x64(False):
        action = env.translate(before, after)[:, :, 0]
        return jax.vmap(env.step_one)(before, action, _keys(after.last_key), None)


def _states(path: Path, env: BatchedGame, leaves: dict[str, Any]) -> GameState:
    with jax.enable_x64(False):
        shapes = jax.eval_shape(env.init_one, _keys(np.zeros(2, np.uint32)))
    steps = len(leaves["steps"]) if isinstance(leaves.get("steps"), list) else 0
    arrays = []
    for name, like in named_leaves(shapes).items():
        try:
            arrays.append(np.array(leaves[name], like.dtype).reshape(max(steps, 2), *like.shape))
        except (KeyError, TypeError, ValueError, OverflowError):
            wanted = f"{name} as {like.dtype}{list(like.shape)}"
            cause = "It is damaged, or the game's state has changed since."
            raise UserError(f"{path} does not hold {wanted} for each step. {cause}") from None
    return jax.tree.unflatten(jax.tree.structure(shapes), arrays)
