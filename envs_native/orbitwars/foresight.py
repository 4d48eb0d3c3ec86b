"""The features that `env.foresight` adds: the forecast's timeline, and the influence map."""

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import Lanes, barrier, take_flat

from . import aim, flight
from .constants import BODIES, SEATS
from .influence import MARKS, STRIDE, Influence
from .lookahead import Forecast, Landing, owner_and_ships
from .rules import HORIZON, Board
from .scales import Features, edge, lead, size


def body_features(board: Board, future: Forecast, influence: Influence) -> Features:
    """[BODIES]. A neutral body is described from the side of the likeliest seat to take it."""
    features = {}
    for turn in (1, 2, 4, 7, 11):
        holder, garrison = owner_and_ships(future.holdings[turn])
        features[f"ships_{turn}"] = jnp.where(holder == board.owner, 1, -1) * size(garrison)
    for turn in (1, 3):
        holder, garrison = owner_and_ships(future.holdings[turn])
        kept = jnp.where(holder == board.owner, garrison, 0)
        features[f"growth_{turn}"] = edge(kept, board.ships)

    last = future.owner[-1]
    taker = jnp.where(last >= 0, last, influence.own[-1].argmax(axis=0))
    seat = barrier(jnp.where(board.owner >= 0, board.owner, taker))
    own, rival = barrier([_of_seat(table, seat) for table in influence])
    for mark in (1, 2, 3, 5):
        features[f"control_{mark}"] = edge(own[mark], rival[mark])
        features[f"pressure_{mark}"] = size(rival[mark])
    for mark in (2, 3):
        others = jnp.maximum(own[mark] - board.ships * (board.owner >= 0), 0)
        features[f"control_without_{mark}"] = edge(others, rival[mark])
    return features


def _of_seat(table: jax.Array, seat: jax.Array) -> jax.Array:
    """From [MARKS, SEATS, BODIES], each body's column for its `seat`."""
    return jnp.asarray(sum(jnp.where(seat == each, table[:, each], 0) for each in range(SEATS)))


def seat_features(board: Board, future: Forecast, influence: Influence) -> Features:
    """[SEATS]. Territory is production, shared out by squared influence as in Lanchester's law."""
    lasting = board.production * ~flight.is_comet()
    neutrals = jnp.where(future.owner[-1] < 0, future.ships[-1], 0)
    features = {}
    for mark in (3, 5):
        strength = barrier(influence.own[mark] ** 2)
        claim = barrier(strength / (sum(jnp.unstack(strength)) + neutrals**2 + 1))
        territory = (claim * lasting).sum(axis=-1)
        features[f"territory_{mark}"] = territory / 20 - 1
        features[f"territory_{mark}_lead"] = lead(territory)
    return features


def pair_features(
    boards: Board,
    future: Forecast,
    influence: Influence,
    lanes: Lanes,
    routes: aim.Routes,
    at: Landing,
) -> Features:
    """[K, lanes]: whether waiting would pay, and who would control the target."""
    games = len(boards.step)
    seat, ships, production = map(lanes.read, (boards.owner, boards.ships, boards.production))
    ours = at.owner == seat
    defence = jnp.where(ours, 0, at.garrison)

    def defence_after(wait: int) -> jax.Array:
        turn = jnp.minimum(routes.turns + wait, HORIZON)
        cell = (turn * games + lanes.row) * BODIES + routes.target
        holder, garrison = owner_and_ships(take_flat(future.holdings, cell))
        return jnp.where(holder == seat, 0, garrison)

    holder, garrison = owner_and_ships(lanes.read(future.holdings[2]))
    features = {
        "margin_later": edge(jnp.where(holder == seat, garrison, 0), defence_after(2)),
        "softens": edge(defence, defence_after(4)),
        "capture_soon": 3 / (3 + jnp.maximum(defence + 1 - ships, 0) / production),
        "ships_after_landing": size(jnp.maximum(ships - defence, 0)),
        "arrives_soon": 3 / (2 + routes.turns),
    }
    for name, wait in (("then", 1), ("after", 6)):
        mark = jnp.minimum((routes.turns + wait) // STRIDE, MARKS - 1)
        cell = ((lanes.row * MARKS + mark) * SEATS + jnp.maximum(seat, 0)) * BODIES + routes.target
        own, rival = (take_flat(table, cell) for table in influence)
        against = rival + (at.owner < 0) * at.garrison
        features[f"control_{name}"] = edge(own, rival)
        features[f"alone_{name}"] = edge(ships + ours * at.garrison, against)
    return features | {"control_without_source": edge(jnp.maximum(own - ships, 0), rival)}
