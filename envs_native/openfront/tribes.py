"""The game's own bots, which it calls tribes: where they start, and whom they attack."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from rtsjax.runtime.ops import barrier

from .land import by_block
from .maps import Terrain
from .scene import BLOCK

DISC, APART = 52, 30  # A bot needs a whole spawn disc, so far from the others along the axes.


class Habits(NamedTuple):
    """[N]"""

    period: jax.Array  # int32: ticks between its turns
    phase: jax.Array  # int32
    trigger: jax.Array  # Shares of its cap: it attacks a player once it has this one,
    reserve: jax.Array  # and keeps this one at home,
    expand: jax.Array  # or this one against free land.
    looks: jax.Array  # bool: it still looks for free land


def habits(key: jax.Array, count: int) -> Habits:
    draw = jax.random.uniform(key, (5, count), jnp.float32)
    period = 40 + (40 * draw[0]).astype(jnp.int32)
    shares = (jnp.array([[50], [30], [10]], jnp.float32) + jnp.floor(10 * draw[2:])) / 100
    phase, (trigger, reserve, expand) = (period * draw[1]).astype(jnp.int32), shares
    return Habits(period, phase, trigger, reserve, expand, jnp.ones(count, bool))


def spawns(key: jax.Array, terrain: Terrain, bots: int) -> jax.Array:
    """By block: the number of the bot that starts there, from 1. Some may find no room."""
    room = by_block(terrain.disc) == DISC
    luck = jnp.where(room, 1 + jax.random.uniform(key, room.shape, jnp.float32), 0)
    y, x = jnp.indices(room.shape, jnp.int32)

    def place(bot: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        luck, homes = carry
        row, column = jnp.divmod(luck.argmax(), room.shape[1])
        gap = BLOCK * (abs(y - row) + abs(x - column))
        return luck * (gap >= APART), jnp.where((gap == 0) & (luck > 0), bot, homes)

    return lax.fori_loop(jnp.int32(1), jnp.int32(bots + 1), place, (luck, jnp.zeros_like(y)))[1]


def decide(
    habits: Habits,
    due: jax.Array,
    bot: jax.Array,
    troops: jax.Array,
    cap: jax.Array,
    near: jax.Array,
    attacks: jax.Array,
    dice: jax.Array,
) -> tuple[Habits, jax.Array]:
    """The troops [N, N] that the rows which are `due` send. `dice` are uniform, [N, N]."""
    rows = jnp.arange(len(bot))
    expands = habits.looks & near[:, 0]
    open_ = near & (rows > 0) & (bot | (dice < 0.5))  # It passes over a human half the time.
    threat = near * attacks.T
    chance = barrier(open_ * (1 + (2 * dice - jnp.floor(2 * dice))))
    victim = jnp.where(threat.any(axis=1), threat.argmax(axis=1), chance.argmax(axis=1))
    fights = (victim > 0) & (troops >= habits.trigger * cap)
    spare = troops - cap * jnp.where(expands, habits.expand, habits.reserve)
    sent = jnp.where(due & (expands | fights) & (spare >= 1), spare, 0)
    habits = habits._replace(looks=jnp.where(due, expands, habits.looks))
    sent, target = barrier((sent, jnp.where(expands, 0, victim)))
    return habits, sent[:, None] * (rows == target[:, None])
