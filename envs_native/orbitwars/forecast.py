"""What the next turns bring if nobody launches again. Row k of an array is k turns from now."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from rtsjax.runtime.ops import barrier, running

from . import rules
from .constants import BODIES
from .flight import WINDOW
from .rules import HORIZON, Board


class Forecast(NamedTuple):
    owner: jax.Array  # int32 [1 + HORIZON, BODIES]
    ships: jax.Array  # int32 [1 + HORIZON, BODIES]
    coming: jax.Array  # int32 [1 + HORIZON, SEATS, BODIES]: ships that land after then


def forecast(board: Board) -> Forecast:
    """A comet is forecast as if it stayed; `flight.present` tells when it has gone."""
    pages = barrier(board.arrivals[(board.step + jnp.arange(HORIZON)) % WINDOW, :, :BODIES])
    coming = running([*pages, jnp.zeros_like(pages[0])], -1)

    def turn(now: tuple[jax.Array, jax.Array], landing: tuple[jax.Array, jax.Array]) -> tuple:
        return (rules.fight(*now, board.production, *landing),) * 2

    now = board.owner, board.ships
    later: tuple[jax.Array, jax.Array]
    _, later = lax.scan(turn, now, barrier(rules.clash(pages.swapaxes(0, 1))))
    owner, ships = (jnp.vstack(rows) for rows in zip(now, later, strict=True))
    return Forecast(owner, ships, coming)
