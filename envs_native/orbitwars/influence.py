"""The influence map: how many ships each seat could bring to each body, and by when.

It counts the garrisons that the forecast promises, and so also ships that are yet to land or to be
built. Flights are straight lines, and nothing is in their way.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import barrier

from . import flight
from .constants import BODIES, SEATS
from .rules import Board, Rules

STRIDE = 3  # Turns from one mark to the next. The first mark is now.
MARKS = 6
LAGS = 5  # A flight of so many strides is too long to count.
MEDIAN_FLIGHT = 5  # Turns. Distances are those between the bodies then.


class Influence(NamedTuple):
    """float32 [MARKS, SEATS, BODIES]."""

    own: jax.Array
    rival: jax.Array  # That of the strongest other seat.


def influence(config: Rules, board: Board, owner: jax.Array, ships: jax.Array) -> Influence:
    """For one game, from its forecast's `owner` and `ships` [1 + HORIZON, BODIES]."""
    owner, ships = (part[: STRIDE * MARKS : STRIDE] for part in (owner, ships))
    present = flight.present(board.sky, board.step + STRIDE * jnp.arange(MARKS))
    holds = (owner[:, None] == jnp.arange(SEATS)[:, None]) & present[:, None]
    garrisons = barrier(jnp.where(holds, ships[:, None], 0).astype(jnp.float32))

    # What arrives at a mark left `lag` marks earlier. One product sums over lags and sources.
    padded = jnp.pad(garrisons, ((LAGS - 1, 0), (0, 0), (0, 0)))
    earlier = [padded[LAGS - 1 - lag :][:MARKS] for lag in range(LAGS)]
    departures = barrier(jnp.concatenate(earlier, axis=-1)).reshape(MARKS * SEATS, -1)
    weights = _lags(config, board, fleet=jnp.maximum(ships[0], ships[2]))
    own = barrier(departures @ weights.reshape(-1, BODIES)).reshape(MARKS, SEATS, BODIES)
    return Influence(own, _strongest_other(own))


def _lags(config: Rules, board: Board, fleet: jax.Array) -> jax.Array:
    """[LAGS, sources, targets]: each flight, shared between the two lags nearest to its time."""
    x, y = flight.positions(board.sky, board.step + MEDIAN_FLIGHT)
    pace = 1 / STRIDE / flight.speed(fleet, config.ship_speed)
    x, y, pace, radius = barrier(
        [part.astype("float32") for part in (x, y, pace, board.sky.radius)]
    )
    gap = jnp.sqrt((x - x[:, None]) ** 2 + (y - y[:, None]) ** 2) - radius - radius[:, None]
    strides = barrier(jnp.maximum(gap, 0) * pace[:, None])
    lags = jnp.arange(LAGS, dtype=jnp.float32)[:, None, None]
    return barrier(jnp.maximum(1 - abs(strides - lags), 0))


def _strongest_other(own: jax.Array) -> jax.Array:
    a, b, c, d = jnp.unstack(own, axis=-2)
    first, second = jnp.maximum(a, b), jnp.maximum(c, d)
    others = [(b, second), (a, second), (d, first), (c, first)]
    return barrier(jnp.stack([jnp.maximum(*pair) for pair in others], axis=-2))
