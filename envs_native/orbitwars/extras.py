"""What a subclass of the env is shown, to add features and rewards of its own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.base.errors import UserError
from rtsjax.env import Observation
from rtsjax.env.columns import columns

from . import aim, flight, maps, rules
from .constants import BODIES, SEATS
from .flight import WINDOW
from .rules import HORIZON, Board

Named = Mapping[str, jax.Array]
Names = tuple[str, ...]


class Position(NamedTuple):
    """One game. Its 48 bodies are the planets, padding and four comets. It has 4 seats."""

    step: jax.Array  # int32
    present: jax.Array  # bool [48]: false for padding, and for comets that are not on the board
    comet: jax.Array  # bool [48]
    owner: jax.Array  # int32 [48]: a seat, or -1
    ships: jax.Array  # int32 [48]
    production: jax.Array  # int32 [48]
    x: jax.Array  # float [48]: from the sun
    y: jax.Array  # float [48]
    radius: jax.Array  # float [48]
    flying: jax.Array  # int32 [4]: each seat's ships in flight
    arriving: jax.Array  # int32 [20, 4, 48]: the ships that land in each next turn, by seat


class Routes(NamedTuple):
    """int32 [env.targets, 48]: the launches that each body chooses among."""

    source: jax.Array  # A body.
    target: jax.Array  # A body.
    turns: jax.Array  # The flight time with all the source's ships.


class Extras:
    """The env's methods to override. Each gives arrays by name, and is traced by JAX."""

    def planet_features(self, position: Position) -> Named:
        """[48] each. Describe a body from its owner's side, since all players share the view."""
        return {}

    def player_features(self, position: Position) -> Named:
        """[4] each."""
        return {}

    def route_features(self, position: Position, routes: Routes) -> Named:
        """[env.targets, 48] each."""
        return {}

    def extra_rewards(self, before: Position, after: Position) -> Named:
        """[4] each: the rewards of one turn, already weighted."""
        return {}


def position(board: Board) -> Position:
    present = flight.present(board.sky, board.step)
    x, y = flight.positions(board.sky, board.step)
    return Position(
        step=board.step,
        present=present,
        comet=flight.is_comet(),
        owner=board.owner,
        ships=board.ships,
        production=present * board.production,
        x=x,
        y=y,
        radius=present * board.sky.radius,
        flying=board.flying,
        arriving=board.arrivals[(board.step + jnp.arange(HORIZON)) % WINDOW, :, :BODIES],
    )


def overrides(env: Extras) -> bool:
    hooks = [name for name in vars(Extras) if not name.startswith("_")]
    return any(getattr(type(env), name) is not getattr(Extras, name) for name in hooks)


def names(env: Extras, targets: int, usual: list[Names]) -> list[Names]:
    """The `usual` names of body, seat and pair features and of rewards, with the env's own."""
    if not overrides(env):
        return usual
    added: list[Names] = []

    def trace(level: maps.PlanetMap) -> None:
        board = rules.start(level, jnp.int32(2), 1)
        routes = aim.Routes(jnp.zeros((targets, BODIES), jnp.int32))
        added.extend(
            own for own, _ in (*_features(env, board, routes), _rewards(env, board, board))
        )

    jax.eval_shape(trace, maps.generate(0))
    for ours, theirs in zip(usual, added, strict=True):
        if taken := set(ours) & set(theirs):
            raise UserError(f"{type(env).__name__} adds {min(taken)}, which is taken. Rename it.")
    return [ours + theirs for ours, theirs in zip(usual, added, strict=True)]


def with_features(env: Extras, view: Observation, boards: Board, routes: aim.Routes) -> Observation:
    """`view` has no axis of views yet."""
    if not overrides(env):
        return view

    def tables(board: Board, routes: aim.Routes) -> list[jax.Array]:
        return [table for _, table in _features(env, board, routes)]

    def joined(ours: jax.Array, theirs: jax.Array, shown: jax.Array) -> jax.Array:
        return jnp.concatenate([ours, jnp.where(shown[..., None], theirs, 0)], axis=-1)

    bodies, seats, pairs = jax.vmap(tables)(boards, routes)
    return view._replace(
        entities=joined(view.entities, bodies, view.present),
        seats=joined(view.seats, seats, view.seated),
        pairs=joined(view.pairs, pairs, routes.clear),
    )


def rewards(env: Extras, before: Board, after: Board) -> list[jax.Array]:
    """[SEATS] each, for one game."""
    return [*_rewards(env, before, after)[1].T] if overrides(env) else []


def _features(env: Extras, board: Board, found: aim.Routes) -> list[tuple[Names, jax.Array]]:
    now, shape = position(board), found.code.shape
    routes = Routes(jnp.broadcast_to(jnp.arange(BODIES), shape), found.target, found.turns)
    return [
        _named(env.planet_features, now, rows=(BODIES,)),
        _named(env.player_features, now, rows=(SEATS,)),
        _named(env.route_features, now, routes, rows=shape),
    ]


def _rewards(env: Extras, before: Board, after: Board) -> tuple[Names, jax.Array]:
    return _named(env.extra_rewards, position(before), position(after), rows=(SEATS,))


def _named(hook: Any, *arguments: Any, rows: tuple[int, ...]) -> tuple[Names, jax.Array]:
    if not isinstance(found := hook(*arguments), Mapping):
        raise UserError(f"{hook.__qualname__} must return a dict of arrays by name.")
    return columns(found, rows, hook.__qualname__)
