"""Who holds the seats after the first, game by game. Their seats are not learned from.

In each step the games are sorted by rival into contiguous groups of one size, and one set of
weights plays each group. So any game can meet any rival, and keeps it to the end.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.base import scoring
from rtsjax.env import Observation, Outcome, Settings, Tree, to_slots
from rtsjax.nets.network import Network
from rtsjax.runtime.ops import map_first, tree_where

SELF = -1  # A rival is the learner itself, a bot (below this) or weights in a bank (above).
# Each rival's last group is padded. More and smaller groups pad less, and read more weights.
GROUPS_PER_PLACE = 2


def bot_code(index: int) -> int:
    return SELF - 1 - index


class Matchup(NamedTuple):
    """The terms of each game, int32 [B]. A game keeps those that it began with."""

    rival: jax.Array
    players: jax.Array  # As in `Settings`.
    goal: jax.Array  # The first seat's, or -1 for any,
    rival_goal: jax.Array  # and that of the others.

    def frozen(self, seats: int) -> jax.Array:
        """bool [B, P]"""
        return (self.rival != SELF)[:, None] & (jnp.arange(seats) > 0)

    def apply(self, settings: Settings, seats: int, bots: bool) -> Settings:
        first = jnp.arange(seats) == 0
        drivers = jnp.where(first, -1, jnp.maximum(SELF - 1 - self.rival, -1)[:, None])
        return settings._replace(
            players=self.players,
            bots=drivers if bots else None,
            goal=jnp.where(first, self.goal[:, None], self.rival_goal[:, None]),
        )


class OpponentPool(NamedTuple):
    """Weights of one architecture. The host may refill a place that no game is using."""

    rivals: jax.Array  # int32 [K]: who is in each place, or SELF for nobody
    params: Tree  # A tuple with each place's weights, so that the host can replace one alone.

    def stacked(self, network: Network) -> "OpponentPool":
        """With weights [K, ...], as `act` reads them."""
        stacks = jax.tree.map(lambda *leaves: jnp.stack(leaves), *self.params)
        return self._replace(params=jax.vmap(network.ready)(stacks))


class Groups(NamedTuple):
    """G groups of C games. There are enough of them for any lineup."""

    games: jax.Array  # int32 [G, C]: padded with game 0
    places: jax.Array  # int32 [G]: the place in the bank that plays each
    used: jax.Array  # int32: only so many hold any games
    rows: jax.Array  # int32 [B]: where each game is in `games.ravel()`, if its rival is in the bank


def act(
    networks: Sequence[Network],
    banks: Sequence[OpponentPool],
    lineup: Matchup,
    view: Observation,
    keys: jax.Array,
    memories: Sequence[Tree],
    action: jax.Array,
) -> tuple[jax.Array, tuple[Tree, ...]]:
    """`action`, with the stacked banks' in their seats. Also returns each network's next memory."""
    frozen, after = lineup.frozen(view.seated[0].size), []
    for network, bank, memory in zip(networks, banks, memories, strict=True):
        found = (lineup.rival[:, None] == bank.rivals) & (bank.rivals > SELF)
        groups = _group(found)
        play = partial(_play, network, bank.params, view, keys, memory)
        like = _take((action, memory), groups.games[0])
        played = map_first(play, groups.used, like, groups.places, groups.games)
        theirs, remembered = _take(
            jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), played), groups.rows
        )
        inside = found.any(axis=1)
        seats = to_slots(frozen & inside[:, None], view)
        action = jnp.where(seats[..., None], theirs, action)
        after.append(tree_where(inside, remembered, memory))
    return action, tuple(after)


def _group(found: jax.Array) -> Groups:
    """`found` is bool [B, K]: the game's rival is in that place of the bank."""
    games, places = found.shape
    size = math.ceil(games / (places * GROUPS_PER_PLACE))
    count = (games + min(places, games) * (size - 1)) // size
    ranks = found.cumsum(axis=0, dtype=jnp.int32)
    needed = (ranks[-1] + size - 1) // size
    ends = needed.cumsum()
    rows = jnp.where(found, (ends - needed) * size + ranks - 1, 0).sum(axis=1)
    targets = jnp.where(found.any(axis=1), rows, count * size)
    members = jnp.zeros(count * size, jnp.int32)
    members = members.at[targets].set(jnp.arange(games, dtype=jnp.int32), mode="drop")
    return Groups(
        games=members.reshape(count, size),
        places=(jnp.arange(count)[:, None] >= ends[:-1]).sum(axis=1),
        used=ends[-1],
        rows=rows,
    )


def _play(
    network: Network,
    bank: Tree,
    view: Observation,
    keys: jax.Array,
    memory: Tree,
    place: jax.Array,
    games: jax.Array,
) -> tuple[jax.Array, Tree]:
    view, keys, memory = _take((view, keys, memory), games)
    decision = network.act(_take(bank, place), view, keys, memory=memory)
    return decision.action, decision.memory


def _take(tree: Tree, index: jax.Array) -> Tree:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf)[index], tree)


def points(outcome: Outcome) -> jax.Array:
    """float32 [B]: the first seat's against the others where its game just ended, or else -1."""
    ended = outcome.valid[:, 0] & (outcome.terminated[:, 0] | outcome.truncated)
    return jnp.where(ended, scoring.against_seats(outcome.place, outcome.valid)[:, 0], -1)
