"""Agent files as further bots of the jitted env. Each seat that one holds has a process."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from envs_native.orbitwars import flight, rules
from envs_native.orbitwars.aim import Launches
from envs_native.orbitwars.constants import BODIES, CENTRE, LAUNCH_GAP, PLANETS
from envs_native.orbitwars.maps import Comets, PlanetMap
from envs_native.orbitwars.rules import Board, FleetOrders
from envs_native.orbitwars.simulator import OrbitState
from rtsjax.base.errors import UserError
from rtsjax.env import Env, EnvWrapper, Observation, Outcome, Settings, Tree, unwrapped
from rtsjax.runtime import devices, ops
from rtsjax.runtime.callbacks import call_host

from .file_seats import ROUNDS, Answer, FileSeats, Request

MAX_GAMES = 128  # At a time. A process takes 30 MB or more, and four file descriptors.


class FileState(NamedTuple):
    game: Tree  # The wrapped env's state.
    first_ships: jax.Array  # int32 [B, PLANETS]: as the map has them
    orders: FleetOrders  # [B, ROUNDS, BODIES]: the files' last launches, for replays


def with_agent_files(env: Env, files: Mapping[str, Path], games: int) -> Env:
    """The env with further bots by these names, for so many games at a time."""
    if hasattr(unwrapped(env)[0], "engines"):
        raise UserError("In a run, agent files play beside the jitted games. Use env=orbitwars.")
    if games > MAX_GAMES:
        raise UserError(
            f"An agent file has a process for each of its seats, so it plays at most {MAX_GAMES} "
            f"games at a time, not {games}. Lower algo.games and eval.games."
        )
    return FileBots(env, files)


class FileBots(EnvWrapper):
    """An agent that fails holds its fire for the rest of that game."""

    STATE_FIELD = "game"

    def __init__(self, env: Env, files: Mapping[str, Path]) -> None:
        super().__init__(env)
        self.spec = dataclasses.replace(env.spec, bots=(*env.spec.bots, *files))
        game: Any = unwrapped(env)[0]
        self._seats = FileSeats([*files.values()], game.rules)

    def reset(self, keys: jax.Array, settings: Settings) -> tuple[FileState, Observation]:
        game, observation = self._env.reset(keys, settings)
        none = jnp.zeros((len(keys), ROUNDS, BODIES), jnp.int32)
        orders = FleetOrders(none, none.astype(float), none)
        return FileState(game, self._first_ships(game, settings), orders), observation

    def step(
        self, state: FileState, action: jax.Array, keys: jax.Array, settings: Settings
    ) -> tuple[FileState, Observation, Outcome]:
        assert settings.bots is not None
        before = self._orbit_state(state.game)
        idle = before.done | (False if settings.idle is None else settings.idle)
        playing = jax.vmap(rules.alive)(before.board) & ~idle[:, None]
        files = jnp.where(playing, settings.bots - len(self._env.spec.bots), -1)
        request = jax.vmap(_request)(before.board, before.hidden, state.first_ships, files, keys)
        counts = jnp.zeros(len(keys), jnp.int32)
        blank = Answer(state.orders, counts, counts)
        shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), blank)
        answer = call_host(self._seats.answer, shapes, devices.place()[0], request)

        given = settings._replace(moves=answer.orders)
        game, observation, outcome = self._env.step(state.game, action, keys, given)
        stats = {"agent_errors": answer.errors, "agent_move_overflow": answer.overflow}
        first_ships = self._first_ships(game, settings)
        first_ships = ops.tree_where(before.done, first_ships, state.first_ships)
        state = FileState(game, first_ships, answer.orders)
        return state, observation, outcome._replace(stats=outcome.stats | stats)

    def moves(self, state: FileState) -> Launches:
        own = self._env.moves(state.game)
        orders = jax.tree.map(lambda *parts: jnp.concatenate(parts, 1), own.orders, state.orders)
        return own._replace(orders=orders)

    def bot_names(self) -> tuple[str, ...]:
        return self.spec.bots

    def block(self) -> None:
        """The host knows its games by their places in the whole batch."""

    def select(self, batch: int) -> None:
        self._seats.batch = batch

    def check(self) -> None:
        self._seats.check()

    def close(self) -> None:
        jax.effects_barrier()
        self._seats.close()

    def _orbit_state(self, state: Tree) -> OrbitState:
        for wrapper in reversed(unwrapped(self._env)[1]):
            state = wrapper._inner(state)
        return state

    def _first_ships(self, state: Tree, settings: Settings) -> jax.Array:
        return jnp.asarray(settings.levels.ships)[self._orbit_state(state).level]


def _request(
    board: Board, comets: Comets, first_ships: jax.Array, files: jax.Array, key: jax.Array
) -> Request:
    sky, fleets, unread = board.sky, board.fleets, dict.fromkeys(PlanetMap._fields)
    offset = jnp.stack([sky.x, sky.y], axis=1)[:PLANETS]
    known: Any = {"offset": offset, "ships": first_ships, "spin": sky.spin, "comets": comets}
    x, y = flight.positions(sky, fleets.born)  # A fleet starts just above its source.
    above = jnp.hypot(x - fleets.course.x[:, None], y - fleets.course.y[:, None]) - sky.radius
    error = jnp.where(sky.radius > 0, abs(above - LAUNCH_GAP), jnp.inf)
    return Request(
        files=files,
        seed=jax.random.bits(jax.random.fold_in(key, 1), (), jnp.uint32),
        level=PlanetMap(**unread | known),
        board=board._replace(arrivals=None),  # type: ignore[arg-type]
        positions=jnp.stack(flight.positions(sky, board.step), axis=1) + CENTRE,
        present=flight.present(sky, board.step),
        sources=jnp.where(error.min(axis=1) < 0.01, error.argmin(axis=1), PLANETS),  # A past comet.
    )
