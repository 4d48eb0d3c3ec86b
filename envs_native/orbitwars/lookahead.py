"""What features and bots know of the next turns: who will hold each body, and who can reach it.

Row k of an array is k turns from now.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.runtime import ops

from . import aim, flight, rules
from .constants import BODIES, SEATS
from .flight import FLYING, WINDOW
from .influence import Influence, influence
from .rules import HORIZON, Board, Rules


class ShipCounts(NamedTuple):
    """Ships at each body, turn by turn."""

    by_seat: jax.Array  # int32 [1 + HORIZON, B, SEATS, BODIES or more]
    total: jax.Array  # int32 [1 + HORIZON, B, BODIES]


def _counts(by_seat: jax.Array) -> ShipCounts:
    by_seat = ops.apart(by_seat)
    total = ops.reduce_rows(jnp.add, lambda ships: ships, jnp.moveaxis(by_seat[..., :BODIES], 2, 0))
    return ShipCounts(by_seat, ops.barrier(total))


class Forecast(NamedTuple):
    """What the next turns bring if nobody launches again."""

    holdings: jax.Array  # int32 [1 + HORIZON, B, BODIES]: see `holding`
    coming: ShipCounts  # Ships in flight that land after that turn.

    @property
    def owner(self) -> jax.Array:
        return owner_and_ships(self.holdings)[0]

    @property
    def ships(self) -> jax.Array:
        return owner_and_ships(self.holdings)[1]


def holding(owner: jax.Array, ships: jax.Array) -> jax.Array:
    """Both in one number, which halves the tables and the look-ups."""
    return ships << 3 | (owner + 1)


def owner_and_ships(holding: jax.Array) -> tuple[jax.Array, jax.Array]:
    return (holding & 7) - 1, holding >> 3


def forecast(boards: Board) -> Forecast:
    """A comet is forecast as if it stayed; `flight.present` tells when it has gone."""
    turns = boards.step + jnp.arange(HORIZON, dtype=jnp.int32)[:, None]
    arrivals = boards.arrivals.reshape(-1, SEATS * FLYING)
    first = WINDOW * jnp.arange(len(boards.step), dtype=jnp.int32)
    rows = ops.take(arrivals, first + turns % WINDOW)
    coming = ops.cumsum(jnp.pad(rows, [(0, 1), (0, 0), (0, 0)]), -1)
    rows, coming = (part.reshape(*part.shape[:2], SEATS, FLYING) for part in (rows, coming))

    def turn(now: jax.Array, landing: jax.Array) -> jax.Array:
        after = rules.fight(*owner_and_ships(now), boards.production, *owner_and_ships(landing))
        return holding(*after)

    landings = ops.barrier(holding(*rules.clash(rows[..., :BODIES])))
    holdings = ops.short_scan(turn, holding(boards.owner, boards.ships), landings)
    return Forecast(holdings, _counts(coming))


class RouteAnalysis(NamedTuple):
    """What features and bots work from."""

    future: Forecast
    routes: aim.Routes
    reach: ShipCounts  # Garrisons that could be at each body by each turn.
    influence: Influence | None = None  # Of each game, if it was asked for.


GAME_AXES = RouteAnalysis(future=1, routes=0, reach=1, influence=0)  # type: ignore[arg-type]


def analyse(
    config: Rules, boards: Board, targets: int, *, foresight: bool = False
) -> RouteAnalysis:
    routes = aim.routes(config, boards, targets)
    games = len(boards.step)
    game = jnp.arange(games, dtype=jnp.int32)[:, None, None]
    seat = game * SEATS + jnp.maximum(boards.owner, 0)[:, None]
    cell = ops.barrier((routes.turns * games * SEATS + seat) * BODIES + routes.target)
    sent = jnp.zeros((1 + HORIZON) * games * SEATS * BODIES, jnp.int32)
    ships = ops.barrier(routes.clear * boards.ships[:, None])
    sent = sent.at[cell].add(ships, mode="promise_in_bounds", wrap_negative_indices=False)
    reach = ops.cumsum(sent.reshape(1 + HORIZON, -1)).reshape(-1, games, SEATS, BODIES)
    future = forecast(boards)
    of_each_game = jax.vmap(partial(influence, config), (0, 1, 1))
    maps = of_each_game(boards, future.owner, future.ships) if foresight else None
    return RouteAnalysis(future, routes, _counts(reach), maps)


def life(config: Rules, board: Board) -> jax.Array:
    """The turns for which each body will still produce."""
    left = config.episode_steps - 1 - board.step
    comet = jnp.clip(board.sky.comet_start + board.sky.comet_length - board.step, 0, left)
    return jnp.where(flight.is_comet(), comet, left)


class Landing(NamedTuple):
    """[K, lanes]: what a body's whole garrison would find at the end of each route."""

    owner: jax.Array
    garrison: jax.Array
    friends_later: jax.Array  # Own ships in flight that land afterwards.
    foes_later: jax.Array  # Hostile ships in flight that land afterwards.
    support: jax.Array  # Other own garrisons that could be there first.
    rescue: jax.Array  # Hostile garrisons that could be there first, if they leave next turn.
    counter: jax.Array  # Hostile garrisons that could be there up to five turns afterwards.


def landing(
    boards: Board, analysis: RouteAnalysis, lanes: ops.Lanes, routes: aim.Routes
) -> Landing:
    games = len(boards.step)
    turns = routes.turns
    seat = jnp.maximum(lanes.read(boards.owner), 0)

    def at(table: jax.Array, when: jax.Array) -> jax.Array:
        return ops.take_flat(table, (when * games + lanes.row) * BODIES + routes.target)

    def by_side(table: ShipCounts, when: jax.Array) -> tuple[jax.Array, jax.Array]:
        line = (when * games + lanes.row) * SEATS + seat
        own = ops.take_flat(table.by_seat, line * table.by_seat.shape[-1] + routes.target)
        return own, at(table.total, when) - own

    return Landing(
        *owner_and_ships(at(analysis.future.holdings, turns)),
        *by_side(analysis.future.coming, turns),
        *by_side(analysis.reach, turns - 1),
        counter=by_side(analysis.reach, jnp.minimum(turns + 5, HORIZON))[1],
    )
