"""What the seats' orders ask of a board. Those that are illegal come to nothing."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from rtsjax.runtime.ops import take_flat

from . import boats, coasts, diplomacy
from .board import WarBoard
from .boats import FLEET, Sailings
from .charts import NO_ROUTE
from .coasts import Coasts
from .diplomacy import Gestures
from .formulas import CITY, PORT, POST
from .scene import HUMAN, NATION, ORDER, SeatOrders
from .structures import Works
from .terrain import Terrain

IMMUNITY = 50  # Ticks in which humans can attack only bots.


class SeatMoves(NamedTuple):
    """Every field leads with the seats."""

    sent: jax.Array  # float32 [S, N]: troops for attacks on land
    retreats: jax.Array  # bool [S, N]
    recalls: jax.Array  # bool [S, FLEET]
    sailings: Sailings
    works: Works
    gestures: Gestures


def hostile(board: WarBoard) -> jax.Array:
    """bool [N, N]: the first row may attack the second, given a way to it."""
    human = board.kind == HUMAN
    immune = human[:, None] & (human | (board.kind == NATION)) & (board.tick < IMMUNITY)
    there = board.armies.alive | (jnp.arange(len(human)) == 0)
    return (
        board.armies.alive[:, None]
        & there
        & ~(immune | board.allied | jnp.eye(len(human), dtype=bool))
    )


def shown_units(board: WarBoard, seats: int, units: int) -> jax.Array:
    """[S, units]: what each seat is shown. Its boats come first, and then its structures.

    A number below FLEET is one of its boats. The others are FLEET more than a structure's place.
    """
    own = board.built.owner == jnp.arange(1, 1 + seats)[:, None]
    ranks = 3 * (board.boats.troops[1 : 1 + seats] > 0), (board.built.kind > 0) * (1 + own)
    return lax.top_k(jnp.concatenate(ranks, axis=1).astype(jnp.float32), units)[1]


def read(board: WarBoard, terrain: Terrain, shores: Coasts, orders: SeatOrders) -> SeatMoves:
    seats, sea, built = len(orders.order), terrain.sea, board.built
    own = slice(1, 1 + seats)
    rows = jnp.arange(1, 1 + seats, dtype=jnp.int32)
    given = {
        name: (orders.order == number) & board.armies.alive[own] for name, number in ORDER.items()
    }
    aimed = jnp.where(given["expand"], 0, orders.player)[:, None] == jnp.arange(len(board.kind))
    troops = jnp.floor(orders.share * board.armies.troops[own])
    foes = hostile(board)[own]
    unit = shown_units(board, seats, FLEET + len(built.kind))[rows - 1, orders.unit]

    def at_player(name: str) -> jax.Array:
        return given[name][:, None] & aimed

    def berth_for(
        row: jax.Array, foes: jax.Array, sails: jax.Array, x: jax.Array, y: jax.Array
    ) -> tuple:
        """The nearest berth that fits, if it is in or next to the block, and the voyage to it."""
        ticks = coasts.voyages(shores, sea, row)
        fits = jnp.where(
            sails,
            (ticks < NO_ROUTE) & take_flat(foes, jnp.maximum(shores.holder, 0)),
            shores.holder == row,
        )
        berth = coasts.nearest_berth(sea, fits, x, y)
        gap = abs(jnp.stack(coasts.site(sea, berth)) - jnp.stack([x, y])).max()
        found = fits.ravel()[berth] & (gap <= terrain.block)
        return berth, found, ticks.ravel()[berth]

    berth, found, ticks = jax.vmap(berth_for)(rows, foes, given["boat"], orders.x, orders.y)
    place = jnp.maximum(unit - FLEET, 0)
    upgrades = (
        given["upgrade"] & (unit >= FLEET) & jnp.isin(built.kind[place], jnp.array([CITY, PORT]))
    )
    inland = given["build"] & jnp.isin(orders.build + 1, jnp.array([CITY, POST]))
    port = given["build_port"] & found
    x, y = coasts.site(sea, berth)
    works = Works(
        row=rows,
        kind=upgrades * built.kind[place] + inland * (orders.build + 1) + port * PORT,
        upgrades=jnp.where(upgrades, place, -1),
        x=jnp.where(port, x, orders.x),
        y=jnp.where(port, y, orders.y),
        harbour=coasts.harbour_of(berth),
    )
    gestures = Gestures(
        asks=at_player("ally") & board.armies.alive,
        accepts=jnp.zeros_like(aimed),
        rejects=at_player("reject"),
        extends=at_player("extend") & diplomacy.may_extend(board.ties, board.tick)[own],
        betrays=at_player("betray") & board.allied[own],
    )
    attacks = (at_player("expand") | at_player("attack")) & foes & (board.borders[own] > 0)
    sails = given["boat"] & found & boats.spare(board.boats)[own]
    return SeatMoves(
        sent=attacks * troops[:, None],
        retreats=at_player("retreat") & (board.armies.attacks[own] > 0),
        recalls=given["recall_boat"][:, None] & (unit[:, None] == jnp.arange(FLEET)),
        sailings=Sailings(rows, (sails * troops).astype(jnp.int32), berth=berth, ticks=ticks),
        works=works,
        gestures=gestures,
    )
