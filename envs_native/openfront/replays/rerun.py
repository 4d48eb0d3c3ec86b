"""A replay's orders, played again on today's rules."""

import json
from collections.abc import Iterator
from functools import cache, partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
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
from .moments import UNIT_COLUMNS, Moment

ENV = "openfront"
CAUSES = "The rules have changed since, or rounding has added up, or the file was edited."
STILL_OPENS = "It can still be viewed."
# Floats round otherwise in each compiled program, even on one machine. So amounts may be off by
# this share and by so many, and this share of the cells may have another owner.
SLACK, SLACK_COUNT, SLACK_CELLS = 0.01, 10, 0.002
AMOUNTS = ("tiles", "troops", "gold", "sent", "received", "sailing", "landing")


class Origin(NamedTuple):
    """What a replay's `start` holds. With it, the rules need no map's files."""

    game: GameStart
    clock: Clock
    x64: bool  # JAX's setting, which is on for `evaluate` on a CPU and changes some rounding.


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
    """The env's state at each of the replay's moments, for as long as they agree."""
    start, clock, x64 = _origin(replay)
    env = _env(replay, clock)
    if len(start.humans) != env.seats:
        raise Differs(replay, 0, "its settings have another number of seats")
    for number, turn in enumerate(replay.moments.turn.tolist()):
        with jax.enable_x64(x64):
            if number == 0:
                state, moment = begin(env, start)
            else:
                orders = jax.tree.map(itemgetter(number - 1), replay.orders)
                state, moment = step(env, state, orders)
        for name, ours in jax.device_get(moment)._asdict().items():
            if not _agree(name, ours, getattr(replay.moments, name)[number]):
                raise Differs(replay, turn, f"the rules do not give its {name}")
        yield state


def begin(env: Any, start: GameStart) -> tuple[OpenFrontState, Moment]:
    """One game before its seats spawn."""
    empty: Any = None
    orders = SeatOrders.waiting(env.seats)
    return _advance(
        env, OpenFrontState(start, empty, empty, empty, done=jnp.bool_(True), orders=orders)
    )


def step(env: Any, state: OpenFrontState, orders: SeatOrders) -> tuple[OpenFrontState, Moment]:
    return _advance(env, state._replace(orders=orders, done=jnp.bool_(False)))


def as_stored(leaf: Any) -> np.ndarray:
    """With 32 bits for a Python number."""
    return np.asarray(leaf, np.int32 if type(leaf) is int else None)


@partial(jax.jit, static_argnums=0)
def _advance(env: Any, state: OpenFrontState) -> tuple[OpenFrontState, Moment]:
    """As a batch of one game. The native rules need neither keys nor `Settings`."""
    after = env.advance(jax.tree.map(lambda leaf: leaf[None], state), None, None)
    return jax.tree.map(itemgetter(0), (after, env.moves(after).moment))


def _agree(name: str, ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Two values of a `Moment`'s field, or of a column of its units."""
    if ours.shape != theirs.shape:
        return False
    if name == "units":
        return all(map(_agree, UNIT_COLUMNS, ours.T, theirs.T))
    if name in AMOUNTS:
        return np.allclose(ours, theirs, rtol=SLACK, atol=SLACK_COUNT)
    if name == "owner":
        return bool(np.mean(ours != theirs) <= SLACK_CELLS)
    return np.array_equal(ours, theirs)


def _origin(replay: Replay) -> Origin:
    """Its `start`, if that is what today's rules begin from."""
    terrain = coarsen(np.full((8, 8), maps.LAND, np.uint8), replay.moments.owner.shape[1:])
    level = MapLevel(terrain, maps.pack_name(""), np.False_)
    humans = jnp.ones(replay.orders.order.shape[1], bool)
    blank = Origin(GameStart(level, jnp.uint32(0), humans), Clock(), x64=False)
    leaves = []
    for name, leaf in named_leaves(blank).items():
        like, stored = as_stored(leaf), replay.start.get(name)
        if stored is None or (stored.dtype, stored.shape) != (like.dtype, like.shape):
            raise Differs(replay, 0, f"the rules need a {name} of {like.dtype}{list(like.shape)}")
        leaves.append(stored)
    start, clock, x64 = jax.tree.unflatten(jax.tree.structure(blank), leaves)
    return Origin(jax.device_put(start), jax.tree.map(int, clock), bool(x64))


def _env(replay: Replay, clock: Clock) -> Any:
    try:
        return shared_env(json.dumps(replay.settings, sort_keys=True), clock)
    except UserError as error:
        raise Differs(replay, 0, f"the env refuses its settings ({error})") from None


@cache
def shared_env(settings: str, clock: Clock) -> Any:
    """`settings` is JSON. Replays that have the same get one env, and so one compiled step."""
    env = build(env_class(ENV), {}, former_settings(ENV) | json.loads(settings), "env.")
    cells = range(CELL, env.ticks + 1)
    if clock not in [Clock.for_cells(cell, env.ticks, clock.limit) for cell in cells]:
        raise UserError("They do not fit its clock.")
    env.clock = clock  # The env would work it out from the files of its maps.
    return env
