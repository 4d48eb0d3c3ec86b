"""What the next turns bring if nobody launches again. Row k of an array is k turns from now."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import barrier, look_up, running, short_scan

from . import rules
from .constants import BODIES, SEATS
from .flight import FLYING, WINDOW
from .rules import HORIZON, Board


class Forecast(NamedTuple):
    holdings: jax.Array  # int32 [1 + HORIZON, B, BODIES]: see `holding`
    coming: jax.Array  # int32 [1 + HORIZON, B, BODIES, SEATS]: ships that land after then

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
    calendars = boards.arrivals.reshape(-1, FLYING * SEATS)
    first = WINDOW * jnp.arange(len(boards.step), dtype=jnp.int32)
    pages = barrier(look_up(calendars, first + turns % WINDOW)[..., : BODIES * SEATS])
    coming = running(jnp.pad(pages, [(0, 1), (0, 0), (0, 0)]), -1)
    pages, coming = (part.reshape(len(part), -1, BODIES, SEATS) for part in (pages, coming))

    def turn(now: jax.Array, landing: jax.Array) -> jax.Array:
        return holding(
            *rules.fight(*owner_and_ships(now), boards.production, *owner_and_ships(landing))
        )

    landings = barrier(holding(*rules.clash(pages)))
    return Forecast(short_scan(turn, holding(boards.owner, boards.ships), landings), coming)
