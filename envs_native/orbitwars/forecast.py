"""What the next turns bring if nobody launches again. Row k of an array is k turns from now."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import apart, barrier, cumsum, reduce_rows, short_scan, take

from . import rules
from .constants import BODIES, SEATS
from .flight import FLYING, WINDOW
from .rules import HORIZON, Board


class Tally(NamedTuple):
    """Ships at each body, turn by turn."""

    by_seat: jax.Array  # int32 [1 + HORIZON, B, SEATS, BODIES or more]
    total: jax.Array  # int32 [1 + HORIZON, B, BODIES]


def tally(by_seat: jax.Array) -> Tally:
    by_seat = apart(by_seat)
    total = reduce_rows(jnp.add, lambda ships: ships, jnp.moveaxis(by_seat[..., :BODIES], 2, 0))
    return Tally(by_seat, barrier(total))


class Forecast(NamedTuple):
    holdings: jax.Array  # int32 [1 + HORIZON, B, BODIES]: see `holding`
    coming: Tally  # Ships that land after then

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
    calendars = boards.arrivals.reshape(-1, SEATS * FLYING)
    first = WINDOW * jnp.arange(len(boards.step), dtype=jnp.int32)
    pages = take(calendars, first + turns % WINDOW)
    coming = cumsum(jnp.pad(pages, [(0, 1), (0, 0), (0, 0)]), -1)
    pages, coming = (part.reshape(*part.shape[:2], SEATS, FLYING) for part in (pages, coming))

    def turn(now: jax.Array, landing: jax.Array) -> jax.Array:
        return holding(
            *rules.fight(*owner_and_ships(now), boards.production, *owner_and_ships(landing))
        )

    landings = barrier(holding(*rules.clash(pages[..., :BODIES])))
    return Forecast(short_scan(turn, holding(boards.owner, boards.ships), landings), tally(coming))
