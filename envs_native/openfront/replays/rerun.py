"""A replay's orders, played again on today's rules."""

import json
from collections.abc import Iterator
from functools import cache, partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from envs_native.openfront import maps
from envs_native.openfront.base_env import GameStart, MapLevel, OpenFrontState
from envs_native.openfront.rules import Clock
from envs_native.openfront.scene import CELL, SeatOrders
from envs_native.openfront.terrain import coarsen
from rtsjax.base.errors import UserError
from rtsjax.config import build, env_class, former_settings
from rtsjax.env import named_leaves

from . import files
from .files import Replay
from .moments import Moment

ENV = "openfront"
CAUSES = "The rules have changed since, or floats round otherwise here, or the file was edited."
STILL_OPENS = "It can still be viewed."


class Origin(NamedTuple):
    """What a replay's `start` holds. With it, the rules need no map's files."""

    game: GameStart
    clock: Clock


class Differs(UserError):
    """Today's rules give another game, from this `turn` on."""

    def __init__(self, replay: Replay, turn: int, how: str) -> None:
        super().__init__(f"{replay.path} differs at turn {turn}: {how}. {CAUSES} {STILL_OPENS}")
        self.turn = turn


def verify_replay(path: Path) -> str:
    replay = files.read(path)
    count = sum(1 for _ in states(replay))
    winner = replay.moments.winner[-1]
    result = f"{replay.names[winner - 1]!r:.60} won" if winner else "nobody has won"
    place = f"{replay.map!r:.40}" if replay.map else "a generated map"
    game = f"{replay.moments.turn[-1]} turns on {place}"
    return f"{path}: all {count} states match over {game}; {result}."


def states(replay: Replay) -> Iterator[OpenFrontState]:
    """The env's state at each of the replay's moments, for as long as they are the same."""
    start, clock = _origin(replay)
    env = _env(replay, clock)
    if len(start.humans) != env.seats:
        raise Differs(replay, 0, "its settings have another number of seats")
    state, moment = begin(env, start)
    for number, turn in enumerate(replay.moments.turn.tolist()):
        if number:
            orders = jax.tree.map(itemgetter(number - 1), replay.orders)
            state, moment = _advance(env, state._replace(orders=orders, done=np.False_))
        for name, ours in jax.device_get(moment)._asdict().items():
            if not np.array_equal(ours, getattr(replay.moments, name)[number]):
                raise Differs(replay, turn, f"the rules do not give its {name}")
        yield state


def begin(env: Any, start: GameStart) -> tuple[OpenFrontState, Moment]:
    """One game before its seats spawn."""
    empty: Any = None
    orders = SeatOrders.waiting(env.seats)
    return _advance(env, OpenFrontState(start, empty, empty, empty, done=np.True_, orders=orders))


def as_stored(leaf: Any) -> np.ndarray:
    """With 32 bits for a Python number."""
    return np.asarray(leaf, np.int32 if isinstance(leaf, int) else None)


@partial(jax.jit, static_argnums=0)
def _advance(env: Any, state: OpenFrontState) -> tuple[OpenFrontState, Moment]:
    """As a batch of one game. The native rules need neither keys nor `Settings`."""
    after = env.advance(jax.tree.map(lambda leaf: leaf[None], state), None, None)
    return jax.tree.map(itemgetter(0), (after, env.moves(after).moment))


def _origin(replay: Replay) -> Origin:
    """Its `start`, if that is what today's rules begin from."""
    terrain = coarsen(np.full((8, 8), maps.LAND, np.uint8), replay.moments.owner.shape[1:])
    level = MapLevel(terrain, maps.pack_name(""), np.False_)
    humans = np.ones(replay.orders.order.shape[1], bool)
    blank = Origin(GameStart(level, np.uint32(0), humans), Clock())
    leaves = []
    for name, leaf in named_leaves(blank).items():
        like, stored = as_stored(leaf), replay.start.get(name)
        if stored is None or (stored.dtype, stored.shape) != (like.dtype, like.shape):
            raise Differs(replay, 0, f"the rules need a {name} of {like.dtype}{list(like.shape)}")
        leaves.append(stored)
    start, clock = jax.tree.unflatten(jax.tree.structure(blank), leaves)
    return Origin(jax.device_put(start), jax.tree.map(int, clock))


def _env(replay: Replay, clock: Clock) -> Any:
    try:
        return _cached_env(json.dumps(replay.settings, sort_keys=True), clock)
    except UserError as error:
        raise Differs(replay, 0, f"the env refuses its settings ({error})") from None


@cache
def _cached_env(settings: str, clock: Clock) -> Any:
    """Replays that share one share its compiled step."""
    env = build(env_class(ENV), {}, former_settings(ENV) | json.loads(settings), "env.")
    cells = range(CELL, env.ticks + 1)
    if clock not in [Clock.for_cells(cell, env.ticks, clock.limit) for cell in cells]:
        raise UserError("They do not fit its clock.")
    env.clock = clock  # The env would work it out from the files of its maps.
    return env
