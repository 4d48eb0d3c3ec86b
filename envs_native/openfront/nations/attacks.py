"""Where a nation sends its troops."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from envs_native.openfront.dice import Dice
from envs_native.openfront.diplomacy import HOSTILE
from envs_native.openfront.scene import BOT, HUMAN
from envs_native.openfront.situation import (
    ANYWHERE,
    BOAT_SHARE,
    NO_BOAT,
    Habits,
    Moves,
    Situation,
    by_land_or_sea,
)
from rtsjax.runtime.ops import barrier

from .tempers import EASY, HARD, Temper, preference

MOST_BOT_TARGETS = 4


class Turn(NamedTuple):
    moves: Moves
    betrays: jax.Array  # bool [R, N]
    courts: jax.Array  # bool [R]: it gets as far as looking for allies


def decide(
    seen: Situation, habits: Habits, relation: jax.Array, temper: Temper, dice: Dice, rows: slice
) -> Turn:
    """Free land comes first, now and then a boat to anywhere, and then the best target."""
    own = jax.tree.map(lambda column: column[rows, None], habits)
    troops, cap, due = (each[rows, None] for each in (seen.troops, seen.cap, seen.due))
    touches, count = seen.touches[rows], len(troops)
    free = jnp.arange(len(seen.kind)) == 0
    enemies = seen.near[rows] & ~seen.allied[rows] & ~free
    threatened = enemies.any(axis=1, keepdims=True)

    settlers = jnp.where(touches[:, :1], troops - own.expand * cap, BOAT_SHARE * troops)
    settlers *= (settlers >= 1) & seen.near[rows, :1] & (touches[:, :1] | seen.sails[rows, :1])
    settlers = jnp.where(seen.tick == 0, troops / 2, due * settlers)
    idle = due & (settlers == 0)
    roams = idle & (dice.roll(count, 1) < jnp.where(threatened, 0.1, 0.2))
    idle &= ~(roams & threatened)
    eager = (troops >= own.trigger * cap) | dice.one_in(10, count, 1)
    fights = idle & eager & (troops >= own.reserve * cap)

    spare = troops - own.reserve * cap
    limit = _limit(seen, temper, enemies, rows)
    army, betrays = _best_target(seen, relation, temper, dice, rows=rows, spare=spare, limit=limit)
    moves = by_land_or_sea(barrier(jnp.where(free, settlers, fights * army)), touches)
    roams = roams[:, 0] & (moves.sails == NO_BOAT)
    moves = moves._replace(
        sails=jnp.where(roams, ANYWHERE, moves.sails),
        cargo=jnp.where(roams, jnp.minimum(BOAT_SHARE * troops, limit)[:, 0], moves.cargo),
    )
    return Turn(moves, fights & betrays, idle[:, 0])


def _limit(seen: Situation, temper: Temper, enemies: jax.Array, rows: slice) -> jax.Array:
    """[R, 1]: the most troops that it will send against a player."""
    strongest = (enemies * (seen.kind != BOT) * seen.troops).max(axis=1)
    incoming = seen.attacks[:, rows].sum(axis=0)
    return jnp.maximum(seen.troops[rows] - temper.garrison * strongest, incoming)[:, None]


def _best_target(
    seen: Situation,
    relation: jax.Array,
    temper: Temper,
    dice: Dice,
    *,
    rows: slice,
    spare: jax.Array,
    limit: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """The troops [R, N] of the first strategy that can be carried out, and whom it betrays."""
    touches, troops = seen.touches[rows], seen.troops[rows, None]
    reaches = touches | seen.sails[rows]
    unharmed = ~seen.attacks[:, rows].any(axis=0)[:, None]
    fewest = jnp.maximum(unharmed * temper.least_odds * seen.troops, 1)

    army = jnp.where(touches, spare, BOAT_SHARE * troops)
    army = jnp.minimum(jnp.where(seen.kind == BOT, _against_bot(seen, spare), army), limit)
    able = reaches & (army >= fewest)
    dares = (seen.kind != HUMAN) | seen.traitor | (dice.roll(*touches.shape) < temper.nerve)
    candidates = _candidates(seen, relation, dice, rows)
    rank = jnp.zeros(touches.shape, jnp.int32)
    for name, candidate in candidates.items():
        willing = able & (dares | (name in ("retaliate", "betray")))
        rank = jnp.maximum(rank, (candidate & willing) * preference(name, seen.difficulty))
    rank = barrier(rank)
    best = rank.max(axis=1, keepdims=True)
    chosen = (jnp.arange(rank.shape[1]) == rank.argmax(axis=1, keepdims=True)) & (best > 0)

    raids = _raids(seen, temper, dice, rows=rows, spare=spare)
    raids = jnp.minimum(raids, limit) * reaches * (jnp.minimum(raids, limit) >= fewest)
    raiding = raids.any(axis=1, keepdims=True) & (preference("bots", seen.difficulty) > best)
    return jnp.where(raiding, raids, chosen * army), chosen & ~raiding & seen.allied[rows]


def _against_bot(seen: Situation, spare: jax.Array) -> jax.Array:
    """Above Easy, four times the bot's troops, and nothing if it cannot spare twice as many."""
    measured = jnp.minimum(4 * seen.troops, spare) * (spare >= 2 * seen.troops)
    return jnp.where(seen.difficulty == EASY, spare, measured)


def _raids(
    seen: Situation, temper: Temper, dice: Dice, *, rows: slice, spare: jax.Array
) -> jax.Array:
    """The troops [R, N] for the neighbouring bots that have the fewest troops to a tile."""
    left = seen.near[rows] & ~seen.allied[rows] & (seen.kind == BOT)
    density = seen.troops / jnp.maximum(seen.tiles, 1)
    targets = jnp.floor(temper.bot_targets + dice.roll(len(left), 1))
    raids = jnp.zeros(left.shape, jnp.float32)
    for number in range(MOST_BOT_TARGETS):
        next_bot = least(left, density)
        sent = next_bot * (number < targets) * _against_bot(seen, spare)
        raids, left = barrier((raids + sent, left & ~next_bot))
        spare -= sent.sum(axis=1, keepdims=True)
    return raids


def _candidates(
    seen: Situation, relation: jax.Array, dice: Dice, rows: slice
) -> dict[str, jax.Array]:
    """By strategy, bool [R, N]: the one player, if any, that it would attack."""
    own, theirs = seen.troops[rows, None], seen.troops
    foes = seen.alive & ~seen.allied[rows] & ~jnp.eye(len(theirs), dtype=bool)[rows]
    enemies = seen.near[rows] & foes
    beatable = enemies & (theirs < 1.2 * own)
    threat = seen.attacks[:, rows].T * (seen.kind != BOT)
    alone = ~enemies.any(axis=1, keepdims=True)
    away = abs(seen.home[rows, None] - seen.home).sum(axis=-1) * (1 + dice.roll(*foes.shape) / 2)
    return {
        "retaliate": least(foes & (threat > 0), -threat),
        "betray": least(_disposable(seen, rows), theirs),
        "hated": least(foes & (relation < HOSTILE) & (theirs <= 3 * own), relation),
        "traitor": least(beatable & seen.traitor, theirs),
        "feeble": least(beatable & (theirs < 0.15 * seen.cap), theirs),
        "victim": least(beatable & (seen.attacks.sum(axis=0) > theirs / 2), theirs),
        "weakest": least(enemies & (theirs < own), theirs),
        "island": least(alone & foes & seen.sails[rows] & (theirs < own), away),
    }


def _disposable(seen: Situation, rows: slice) -> jax.Array:
    """bool [R, N]: the neighbouring allies that it would betray."""
    own, theirs = seen.troops[rows, None], seen.troops
    neighbours = seen.near[rows] & seen.alive
    drained = (theirs + seen.attacks.sum(axis=1) < 0.2 * seen.cap) & (theirs < own)
    dwarfed = (own >= 10 * theirs) & ((seen.difficulty > EASY) | (seen.kind != HUMAN))
    only = (neighbours.sum(axis=1, keepdims=True) == 1) & (3 * theirs < own)
    cunning = (seen.difficulty > EASY) & (only | (seen.traitor & (theirs < 1.2 * own)))
    weak = jnp.where(seen.difficulty >= HARD, drained, dwarfed)
    return neighbours & seen.allied[rows] & (weak | cunning)


def least(allowed: jax.Array, values: jax.Array) -> jax.Array:
    """In each row, only the allowed entry with the lowest value."""
    lowest = jnp.where(allowed, values, jnp.inf).argmin(axis=1, keepdims=True)
    return allowed & (jnp.arange(allowed.shape[1]) == lowest)
