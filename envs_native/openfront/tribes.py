"""The game's own bots, which it calls tribes: where they start, and whom they attack."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from rtsjax.runtime.ops import barrier

from .armies import Armies
from .land import by_block
from .maps import Terrain
from .scene import BLOCK

DISC = 52  # Tiles of a spawn disc. A bot needs all of them.
APART = 30  # The least Manhattan distance between two bots' spawns.


class BotParams(NamedTuple):
    """What each bot draws at the start, [N]."""

    period: jax.Array  # int32: ticks between its turns
    phase: jax.Array  # int32: the tick of its first turn
    trigger: jax.Array  # The share of its cap at which it attacks a player
    reserve: jax.Array  # The share of its cap that stays home when it attacks a player
    expand: jax.Array  # The share of its cap that stays home when it takes free land
    looks: jax.Array  # bool: it still looks for free land


def draw_params(key: jax.Array, count: int) -> BotParams:
    draw = jax.random.uniform(key, (5, count), jnp.float32)
    period = 40 + (40 * draw[0]).astype(jnp.int32)
    shares = (jnp.array([[50], [30], [10]], jnp.float32) + jnp.floor(10 * draw[2:])) / 100
    phase = (period * draw[1]).astype(jnp.int32)
    trigger, reserve, expand = shares
    return BotParams(period, phase, trigger, reserve, expand, looks=jnp.ones(count, bool))


def spawns(key: jax.Array, terrain: Terrain, bots: int) -> jax.Array:
    """By block: the number of the bot that starts there, from 1. Some may find no room."""
    room = by_block(terrain.disc) == DISC
    score = jnp.where(room, 1 + jax.random.uniform(key, room.shape, jnp.float32), 0)
    y, x = jnp.indices(room.shape, jnp.int32)

    def place(bot: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        score, homes = carry
        row, column = jnp.divmod(score.argmax(), room.shape[1])
        gap = BLOCK * (abs(y - row) + abs(x - column))
        return score * (gap >= APART), jnp.where((gap == 0) & (score > 0), bot, homes)

    return lax.fori_loop(jnp.int32(1), jnp.int32(bots + 1), place, (score, jnp.zeros_like(y)))[1]


def decide(
    params: BotParams,
    army: Armies,
    *,
    due: jax.Array,
    bot: jax.Array,
    cap: jax.Array,
    near: jax.Array,
    noise: jax.Array,
) -> tuple[BotParams, jax.Array]:
    """The troops [N, N] that the rows which are `due` send. `noise` is uniform, [N, N]."""
    near = near & (army.conqueror == 0)
    rows = jnp.arange(len(bot))
    expands = params.looks & near[:, 0]
    open_ = near & (rows > 0) & (bot | (noise < 0.5))  # It passes over a human half the time.
    threat = near * army.attacks.T
    chance = barrier(open_ * (1 + (2 * noise - jnp.floor(2 * noise))))
    victim = jnp.where(threat.any(axis=1), threat.argmax(axis=1), chance.argmax(axis=1))
    fights = (victim > 0) & (army.troops >= params.trigger * cap)
    spare = army.troops - cap * jnp.where(expands, params.expand, params.reserve)
    sent = jnp.where(due & (expands | fights) & (spare >= 1), spare, 0)
    params = params._replace(looks=jnp.where(due, expands, params.looks))
    sent, target = barrier((sent, jnp.where(expands, 0, victim)))
    return params, sent[:, None] * (rows == target[:, None])
