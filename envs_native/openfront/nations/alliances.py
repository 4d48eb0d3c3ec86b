"""Whom a nation allies with, and with whom it will not trade."""

import jax
import jax.numpy as jnp

from envs_native.openfront import diplomacy
from envs_native.openfront.dice import Dice
from envs_native.openfront.diplomacy import FRIENDLY, HOSTILE, Diplomacy, Gestures
from envs_native.openfront.scene import BOT
from envs_native.openfront.situation import Situation
from envs_native.openfront.structures import NEVER
from rtsjax.runtime.ops import barrier

from .attacks import Turn
from .tempers import EASY, HARD, Temper

ASKING = 30  # On a turn, it considers asking a neighbour one time in so many.


def gestures(
    seen: Situation, ties: Diplomacy, turn: Turn, temper: Temper, dice: Dice, rows: slice
) -> Gestures:
    willing = barrier(_willing(seen, ties.relation[rows], temper, dice, rows))
    due = seen.due[rows, None]
    worthy = (seen.kind != BOT) | (seen.difficulty == EASY)
    considered = turn.courts[:, None] & seen.near[rows] & dice.one_in(ASKING, *willing.shape)
    return Gestures(
        asks=considered & worthy & willing,
        accepts=due & willing,
        rejects=due & ~willing,
        extends=due & willing & diplomacy.theirs(ties.extending)[rows],
        betrays=turn.betrays,
    )


def embargoes(seen: Situation, ties: Diplomacy, temper: Temper, rows: slice) -> Diplomacy:
    """On its turn, it stops trading with those it hates, and resumes with those it has forgiven."""
    relation, embargo = ties.relation[rows], ties.embargo[rows]
    revised = jnp.where((relation < HOSTILE) & (embargo <= seen.tick), NEVER, embargo)
    revised = diplomacy.lift(revised, relation >= temper.forgives, seen.tick)
    revised = jnp.where(seen.due[rows, None], revised, embargo)
    return ties._replace(embargo=ties.embargo.at[rows].set(revised))


def _willing(
    seen: Situation, relation: jax.Array, temper: Temper, dice: Dice, rows: slice
) -> jax.Array:
    """bool [R, N]: it would ally with the other now."""

    def roll() -> jax.Array:
        return dice.roll(*relation.shape)

    allies = seen.allied.sum(axis=1)
    players = seen.alive & (seen.kind != BOT)
    neighbours = seen.near[rows] & players
    strangers = (neighbours & ~seen.allied[rows]).sum(axis=1, keepdims=True)
    # From Hard on, it keeps one neighbour to attack.
    picky = (seen.difficulty >= HARD) & neighbours & (neighbours.sum(axis=1, keepdims=True) >= 2)
    enough = allies[rows, None] >= temper.most_allies + (roll() < 0.5)
    verdicts = [  # The first that applies.
        (roll() < temper.confusion, roll() < 0.5),
        (seen.traitor & (roll() < 0.9), False),
        (allies >= temper.crowd * players.sum(), False),
        (_fears(seen, rows), True),
        (relation < 0, False),
        ((relation >= FRIENDLY) & (roll() < temper.loyalty), True),
        (jnp.where(picky, strangers <= 1, enough), False),
        ((seen.tick < temper.early_ticks) & (roll() < temper.early_trust), True),
    ]
    troops = seen.troops + seen.attacks.sum(axis=1)
    own_troops, own_tiles = troops[rows, None], seen.tiles[rows, None]
    willing = troops > (temper.peer_troops + roll() / 10) * own_troops
    willing |= (seen.tiles > (temper.peer_tiles + roll() / 10) * own_tiles) & (
        2 * troops > own_troops
    )
    for applies, verdict in reversed(verdicts):
        willing = jnp.where(applies, verdict, willing)
    return willing


def _fears(seen: Situation, rows: slice) -> jax.Array:
    """bool [R, N]"""
    troops, cap, tiles = (
        each / jnp.maximum(each[rows, None], 1) for each in (seen.troops, seen.cap, seen.tiles)
    )
    by_difficulty = [
        troops < 0,
        troops > 2.5,
        (troops > 1) & (cap > 2),
        (troops > 1.5) | ((troops > 1) & (jnp.maximum(cap, tiles) > 1.5)),
    ]
    return jax.lax.select_n(seen.difficulty, *by_difficulty)
