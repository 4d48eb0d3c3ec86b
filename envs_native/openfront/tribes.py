"""Whom the game's own bots attack. It calls them tribes."""

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import barrier

from .dice import Dice
from .scene import BOT
from .situation import BOAT_SHARE, NO_BOAT, Habits, Moves, Situation


def decide(seen: Situation, habits: Habits, dice: Dice, rows: slice) -> tuple[Moves, jax.Array]:
    """The moves of the bots in `rows`, and whether each still `looks` for free land."""
    own = jax.tree.map(lambda column: column[rows], habits)
    troops, cap, due, touches = (
        each[rows] for each in (seen.troops, seen.cap, seen.due, seen.touches)
    )
    count, others = touches.shape
    columns = jnp.arange(others)
    reaches = (touches | seen.sails[rows]) & ~seen.allied[rows] & seen.alive
    near = seen.near[rows] & reaches
    looks = own.looks & seen.near[rows, 0]
    expands = looks & (touches[:, 0] | seen.sails[rows, 0])
    ready = (troops >= own.trigger * cap)[:, None]

    # The first of these that it finds: a traitor, free land, its largest attacker, any neighbour.
    traitors = near & seen.traitor & dice.one_in(3, count, 1)
    threat = reaches * ready * seen.attacks[:, rows].T
    anyone = near & ready & ((seen.kind == BOT) | dice.one_in(2, count, others))
    score = jnp.where(
        threat > 0, 2 + threat / (threat + 1e5), anyone * (1 + dice.roll(count, others))
    )
    score = barrier(jnp.where(traitors, 5, jnp.where(columns == 0, 4 * expands[:, None], score)))
    target = score.argmax(axis=1).astype(jnp.int32)
    aimed = barrier((columns == target[:, None]) & (score > 0) & due[:, None])
    spare = troops - cap * jnp.where(target == 0, own.expand, own.reserve)
    moves = Moves(
        sent=(aimed & touches) * jnp.where(spare >= 1, spare, 0)[:, None],
        sails=jnp.where((aimed & ~touches).any(axis=1), target, NO_BOAT),
        cargo=BOAT_SHARE * troops,
    )
    return moves, jnp.where(due, looks, own.looks)
