"""The troops and gold of one game, and what a tick of growth and fighting does to them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import barrier

from . import formulas
from .formulas import Traits
from .land import CLIMB, Fronts

DOOMED = 100  # A player who is left with fewer tiles is eliminated.
RETREAT_TICKS = 21


class Armies(NamedTuple):
    """The first four fields are by row, [N]. The others are by attack, [attacker, target]."""

    tiles: jax.Array  # float32, with those that are owed
    troops: jax.Array  # int32: at home
    gold: jax.Array  # int32
    conqueror: jax.Array  # int32: who has eliminated it, or 0
    attacks: jax.Array  # float32: troops
    returns: jax.Array  # int32: the tick at which a retreat ends, or 0
    owed: jax.Array  # float32: tiles that are paid for, and not yet handed over on the grid
    height: jax.Array  # float32: the mean class of terrain of the last tiles taken
    price: jax.Array  # float32: the troops that each of the last tiles cost

    @property
    def alive(self) -> jax.Array:
        return (self.tiles > 0.5) & (self.conqueror == 0) & (jnp.arange(len(self.tiles)) > 0)


def init_armies(tiles: jax.Array, troops: jax.Array) -> Armies:
    """With no gold and no attacks."""
    zeros = 0 * troops
    table = jnp.zeros((len(tiles),) * 2, jnp.float32)
    return Armies(
        tiles=tiles,
        troops=troops,
        gold=zeros,
        conqueror=zeros,
        attacks=table,
        returns=table.astype(jnp.int32),
        owed=table,
        height=table + 1,
        price=table,
    )


class Sides(NamedTuple):
    """What changes the cost of a tile, bool [N]."""

    bot: jax.Array
    traitor: jax.Array


def grow(armies: Armies, cap: jax.Array, traits: Traits, ticks: jax.Array | int) -> Armies:
    gain = formulas.growth(armies.troops, cap, traits)
    ticks = ticks * armies.alive
    gain = jnp.where(gain < 0, jnp.ceil(gain) * (ticks > 0), jnp.floor(gain) * ticks)
    return armies._replace(
        troops=armies.troops + gain.astype(jnp.int32), gold=armies.gold + ticks * traits.income
    )


def launch(armies: Armies, sent: jax.Array, landed: jax.Array) -> Armies:
    """Attack with troops [N, N] from home and from boats. Opposing attacks cancel, others merge."""
    sent = jnp.minimum(sent, armies.troops[:, None]).astype(jnp.float32)
    attacks = armies.attacks + sent + landed
    attacks -= jnp.minimum(attacks, attacks.T)
    owed = jnp.where(attacks.T > 0, 0, armies.owed - (attacks > 0) * armies.owed.T)
    return armies._replace(
        troops=jnp.maximum(armies.troops - sent.sum(axis=1).astype(jnp.int32), 0),
        attacks=attacks,
        returns=armies.returns * ((sent + landed == 0) & (attacks > 0)),
        owed=owed,
    )


def end_attacks(armies: Armies, frontier: jax.Array, tick: jax.Array) -> Armies:
    """End the retreats that are due, and the attacks that have nothing left to take."""
    free = jnp.arange(len(armies.tiles)) == 0
    spent = ((frontier == 0) | ~(armies.alive | free)) & (armies.returns == 0)
    back = (armies.returns > 0) & (armies.returns <= tick)
    home = armies.attacks * jnp.where(back, jnp.where(free, 1, 0.75), spent)
    unpaid = spent * armies.owed
    home += jnp.maximum(unpaid, 0) * armies.price
    return armies._replace(
        tiles=armies.tiles - unpaid.sum(axis=1) + unpaid.sum(axis=0),
        troops=armies.troops + home.sum(axis=1).astype(jnp.int32),
        attacks=armies.attacks * ~(spent | back),
        returns=armies.returns * ~back,
        owed=armies.owed - unpaid,
    )


def _combat_rates(armies: Armies, toll: Any, drag: Any, sides: Sides) -> tuple[jax.Array, ...]:
    """What a tile costs each attack and its target, and its speed for each tile of frontier."""
    bot = sides.bot
    free = jnp.arange(len(bot)) == 0
    tiles = jnp.maximum(armies.tiles, 1)
    attack, defence = jnp.maximum(armies.attacks, 1), armies.troops.astype(jnp.float32)
    loss, defender_loss, cost = formulas.held_tile(
        attack,
        defence,
        toll,
        drag,
        tiles=(tiles[:, None], tiles),
        bots=(bot[:, None], bot),
        traitor=sides.traitor,
    )
    free_loss, free_cost = formulas.free_tile(attack, toll, drag, bot=bot[:, None])
    loss, cost = jnp.where(free, free_loss, loss), jnp.where(free, free_cost, cost)
    return loss, defender_loss, formulas.budget(attack, defence, 1, free) / cost


def waits(armies: Armies, sides: Sides) -> jax.Array:
    """How many ticks a tile would wait in each attack's queue, were it a class above mountain.

    That is above 0 for every attack with work to do, and 0 for the others.
    """
    active = ((armies.attacks > 0) & (armies.returns == 0)) | (armies.owed > 0.5)
    speed = _combat_rates(armies, *formulas.resistance(armies.height, False), sides)[2]
    return active * (1 / speed + CLIMB * (3 - armies.height))


def fight(armies: Armies, fronts: Fronts, sides: Sides, ticks: jax.Array) -> Armies:
    """A few `ticks` [N, N] of all attacks. The tiles that they win are owed to them."""
    free = jnp.arange(len(armies.tiles)) == 0
    alive, tiles = armies.alive, armies.tiles
    moving = (ticks > 0) & (armies.attacks >= 1) & (armies.returns == 0) & (fronts.frontier > 0)
    moving &= alive[:, None] & (alive | free)
    loss, defender_loss, speed = _combat_rates(armies, fronts.toll, fronts.drag, sides)
    # The engine adds 0 to 4 to the frontier, and takes tiles until the budget is overdrawn.
    most = ticks * jnp.maximum(speed * (fronts.frontier + 2) + 0.5, 1)
    room = jnp.where(free, jnp.inf, jnp.maximum(tiles - DOOMED + 1, 1))
    won = jnp.where(moving, jnp.minimum(jnp.minimum(most, room), armies.attacks / loss + 0.5), 0)
    won, loss = barrier((won, loss))
    lost = won.sum(axis=0)
    falls = ~free & (lost > 0) & (tiles - lost < DOOMED)
    slain = (lost * jnp.floor(defender_loss)).round().astype(jnp.int32)
    return armies._replace(
        tiles=armies.tiles + won.sum(axis=1) - lost,
        troops=jnp.maximum(armies.troops - slain, 0),
        conqueror=jnp.where(falls, won.argmax(axis=0).astype(jnp.int32), armies.conqueror),
        attacks=_in_one_row(_survivors, armies.attacks, won, loss),
        owed=_in_one_row(jnp.add, armies.owed, won),
        height=_in_one_row(jnp.where, moving, fronts.height, armies.height),
        price=_in_one_row(jnp.where, moving, loss, armies.price),
    )


def _survivors(attacks: jax.Array, won: jax.Array, loss: jax.Array) -> jax.Array:
    left = attacks - won * loss
    return jnp.where(left < 1, 0, left)


def _in_one_row(function: Callable[..., jax.Array], *tables: jax.Array) -> jax.Array:
    """An elementwise `function`. The rows of a table are too short for a CPU's vectors."""
    rows = barrier([table.ravel() for table in barrier(tables)])
    return barrier(function(*rows)).reshape(tables[0].shape)
