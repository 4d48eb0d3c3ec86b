"""What the next turns bring if nobody launches again. Row k of an array is k turns from now."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from rtsjax.arrays import barrier

from . import rules
from .constants import BODIES
from .flight import WINDOW
from .rules import HORIZON, Board


class Forecast(NamedTuple):
    owner: jax.Array  # int32 [1 + HORIZON, BODIES]
    ships: jax.Array  # int32 [1 + HORIZON, BODIES]
    landed: jax.Array  # float32 [1 + HORIZON, SEATS, FLYING]: ships that have arrived by then


def forecast(board: Board) -> Forecast:
    """A comet is forecast as if it stayed; `flight.present` tells when it has gone."""
    ahead = (jnp.arange(WINDOW) - board.step) % WINDOW
    due = (ahead < jnp.arange(1 + HORIZON)[:, None]).astype(jnp.float32)
    landed = jnp.tensordot(due, board.arrivals.astype(jnp.float32), 1, precision="highest")
    pages = barrier(board.arrivals[(board.step + jnp.arange(HORIZON)) % WINDOW])

    def turn(now: tuple[jax.Array, jax.Array], landing: tuple[jax.Array, jax.Array]) -> tuple:
        return (rules.fight(*now, board.production, *landing),) * 2

    now = board.owner, board.ships
    later: tuple[jax.Array, jax.Array]
    _, later = lax.scan(turn, now, barrier(rules.clash(pages[..., :BODIES].swapaxes(0, 1))))
    owner, ships = (jnp.vstack(rows) for rows in zip(now, later, strict=True))
    return Forecast(owner, ships, landed)
