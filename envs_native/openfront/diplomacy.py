"""Alliances, betrayals, embargoes, and what the players think of each other.

Bots ask for nothing, so tables are [P, N]: a row for nobody, for each seat and for each nation.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import barrier

ALLIANCE_TICKS = 3000
EXTENSION_TICKS = 300  # An alliance can be extended when no more are left of it.
REQUEST_TICKS = 200  # Until a request lapses.
REQUEST_PAUSE = 300  # Ticks between two requests to the same player.
TRAITOR_TICKS = 300
EMBARGO_TICKS = 3000  # Of the embargo on an attacker.
EMBARGO_GRUDGE = 20
FORGETTING = 0.05  # How far a relation moves towards 0 in a tick.
HOSTILE, FRIENDLY = -50, 50  # Relations run from -100 to 100.


class Diplomacy(NamedTuple):
    ends: jax.Array  # int32: the tick at which their alliance ends
    asked: jax.Array  # int32: the tick of its last request for one
    pending: jax.Array  # bool: that request awaits an answer
    extending: jax.Array  # bool: it has agreed to extend the alliance
    relation: jax.Array  # float32: what it thinks of the other
    embargo: jax.Array  # int32: the tick at which its embargo on the other ends, or ended
    pardon: jax.Array  # int32 [N]: the tick until which a row is a traitor


class Gestures(NamedTuple):
    """What each row does to each other in a step, bool [P, N]."""

    asks: jax.Array  # For an alliance. If the other has asked too, they have one and are friends.
    accepts: jax.Array
    rejects: jax.Array
    extends: jax.Array
    betrays: jax.Array


def init_diplomacy(parties: int, count: int) -> Diplomacy:
    zeros = jnp.zeros((parties, count), jnp.int32)
    return Diplomacy(
        ends=zeros,
        asked=zeros - REQUEST_PAUSE,
        pending=zeros > 0,
        extending=zeros > 0,
        relation=zeros.astype(jnp.float32),
        embargo=zeros - EMBARGO_TICKS,
        pardon=zeros[0],
    )


def theirs(table: jax.Array) -> jax.Array:
    """[P, N]: the other's entry about each row, or zero for a bot's."""
    parties, count = table.shape
    return barrier(jnp.pad(barrier(table[:, :parties].T), ((0, 0), (0, count - parties))))


def either_way(table: jax.Array) -> jax.Array:
    """bool [N, N], from [P, N]."""
    parties, count = (table := barrier(table)).shape
    of_bots = barrier(jnp.pad(barrier(table[:, parties:].T), ((0, 0), (0, count - parties))))
    return barrier(jnp.concatenate([barrier(table | theirs(table)), of_bots]))


def may_ask(ties: Diplomacy, tick: jax.Array) -> jax.Array:
    rested = theirs(ties.pending) | (tick - ties.asked >= REQUEST_PAUSE)
    row, other = jnp.indices(ties.ends.shape)
    others = (other != row) & (other > 0)
    return others & (ties.ends <= tick) & ~ties.pending & rested


def may_extend(ties: Diplomacy, tick: jax.Array) -> jax.Array:
    return (ties.ends > tick) & (ties.ends - tick <= EXTENSION_TICKS) & ~ties.extending


def lift(embargo: jax.Array, where: jax.Array, tick: jax.Array) -> jax.Array:
    return jnp.where(where, jnp.minimum(embargo, tick), embargo)


def negotiate(ties: Diplomacy, done: Gestures, agreeing: jax.Array, tick: jax.Array) -> Diplomacy:
    """The bots that are `agreeing` [N] accept all that they have been asked."""
    allied = ties.ends > tick
    asks = done.asks & may_ask(ties, tick)
    pending = ties.pending | asks
    mutual = pending & theirs(pending)
    accepted = ties.pending & (theirs(done.accepts) | agreeing)
    rejected = ties.pending & theirs(done.rejects)
    formed = mutual | accepted | theirs(accepted)
    extending = (ties.extending | done.extends) & allied
    extended = extending & (theirs(extending) | agreeing)
    betrays = done.betrays & allied
    ends = jnp.where(formed | extended, tick + ALLIANCE_TICKS, ties.ends)
    ends = jnp.where(betrays | theirs(betrays), 0, ends)
    asked = jnp.where(asks, tick, ties.asked)
    # To betray a traitor is no treason.
    treason = (betrays & (ties.pardon <= tick)).any(axis=1)
    treason = jnp.pad(treason, (0, len(ties.pardon) - len(treason)))
    return Diplomacy(
        ends=ends,
        asked=asked,
        pending=pending & ~formed & ~rejected & (tick - asked <= REQUEST_TICKS),
        extending=extending & ~extended & (ends > tick),
        relation=ties.relation + 100 * mutual,
        embargo=lift(ties.embargo, mutual & (ties.embargo <= tick + EMBARGO_TICKS), tick),
        pardon=jnp.where(treason, tick + TRAITOR_TICKS, ties.pardon),
    )


def resent_betrayals(ties: Diplomacy, betrays: jax.Array, near: jax.Array) -> Diplomacy:
    """When humans `betray` [P, N], their victims mind, and so does every row `near` [P, N] them."""
    traitors = jnp.broadcast_to(betrays.any(axis=1, keepdims=True), betrays.shape)
    grudge = 100 * theirs(betrays) + 40 * (theirs(traitors) & near)
    return ties._replace(relation=ties.relation - grudge)


def resent_attacks(
    ties: Diplomacy, launched: jax.Array, attacks: jax.Array, difficulty: jax.Array, tick: jax.Array
) -> Diplomacy:
    """`launched` and `attacks` are the troops [N, N] of new attacks, and of those under way.

    A target other than a bot stops trading with a like attacker. It bears no grudge for an attack
    that its own cancels.
    """
    parties = len(ties.ends)
    troops = launched[:, :parties].T
    attacked = troops > 0
    harmed = attacked & (troops >= attacks[:parties])
    grudge = jnp.array([60, 70, 80, 100], jnp.float32)[difficulty]
    until = jnp.maximum(ties.embargo, tick + EMBARGO_TICKS)
    return ties._replace(
        relation=ties.relation - grudge * harmed,
        embargo=jnp.where(attacked & (jnp.arange(len(launched)) < parties), until, ties.embargo),
        pending=ties.pending & ~attacked,
    )


def resent_embargoes(ties: Diplomacy, before: jax.Array, tick: jax.Array) -> Diplomacy:
    """A row minds an embargo on it for as long as that lasts. `before` [P, N] were in force."""
    change = jnp.float32(ties.embargo > tick) - before
    return ties._replace(relation=ties.relation - EMBARGO_GRUDGE * theirs(change))


def forget(ties: Diplomacy, alive: jax.Array, ticks: int) -> Diplomacy:
    """Time passes, and the dead have no ties."""
    living = alive[: len(ties.ends), None] & alive
    fading = jnp.minimum(abs(ties.relation), 100) - FORGETTING * ticks
    return ties._replace(
        ends=ties.ends * living,
        pending=ties.pending & living,
        relation=jnp.sign(ties.relation) * jnp.maximum(fading, 0) * living,
    )
