"""Frozen opponents: who holds the seats against the first. Those seats are not learned from.

In each step the games are sorted by opponent into contiguous groups of one size, and one set of
weights plays each group. So any game can meet any opponent, and keeps it to the end.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.env import Observation, Settings, Tree, to_slots
from rtsjax.nets.network import Network
from rtsjax.runtime.ops import map_first, tree_where

SELF = -1  # The opponent id of self-play. Lower ids are bots, and higher ones are in a pool.
# Each opponent's last group is padded. More and smaller groups pad less, and read more weights.
GROUPS_PER_PLACE = 2


def bot_id(index: int) -> int:
    return SELF - 1 - index


class Matchup(NamedTuple):
    """Who plays each game, int32 [B]. A game keeps the matchup that it began with."""

    rival: jax.Array  # The opponent's id.
    players: jax.Array  # The player count, or 0 for the env's own mix.
    goal: jax.Array  # The first seat's goal, or -1 for any.
    rival_goal: jax.Array  # The opponent's goal, or -1 for any.

    def frozen(self, rivals: np.ndarray) -> jax.Array:
        """bool [B, P]: the seats that a bot or frozen weights hold, given `Spec.rivals`."""
        return (self.rival != SELF)[:, None] & rivals

    def apply(self, settings: Settings, rivals: np.ndarray, bots: bool) -> Settings:
        first = ~rivals  # The first seat's team.
        bot_indices = jnp.where(first, -1, jnp.maximum(SELF - 1 - self.rival, -1)[:, None])
        return settings._replace(
            players=self.players,
            bots=bot_indices if bots else None,
            goal=jnp.where(first, self.goal[:, None], self.rival_goal[:, None]),
        )


class OpponentPool(NamedTuple):
    """K sets of weights of one architecture. The host may refill a place that no game is using."""

    ids: jax.Array  # int32 [K]: the opponent in each place, or SELF for nobody
    params: Tree  # A tuple with each place's weights, so that the host can replace one alone.
    temperature: Any = None  # At which they sample. None is 1.

    def stacked(self, network: Network) -> "OpponentPool":
        """With weights [K, ...], as `act` reads them."""
        stacks = jax.tree.map(lambda *leaves: jnp.stack(leaves), *self.params)
        return self._replace(params=jax.vmap(network.ready)(stacks))


class Groups(NamedTuple):
    """G groups of C games. There are enough of them for any matchup."""

    games: jax.Array  # int32 [G, C]: padded with game 0
    places: jax.Array  # int32 [G]: the place in the pool that plays each group
    used: jax.Array  # int32: only so many groups hold any games
    rows: jax.Array  # int32 [B]: where a game is in `games.ravel()`, if its opponent is in the pool


def act(
    networks: Sequence[Network],
    pools: Sequence[OpponentPool],
    matchup: Matchup,
    rivals: np.ndarray,
    view: Observation,
    keys: jax.Array,
    memories: Sequence[Tree],
    action: jax.Array,
) -> tuple[jax.Array, tuple[Tree, ...]]:
    """`action` with the stacked pools' actions in their seats, and each pool's next memory."""
    frozen = matchup.frozen(rivals)
    next_memories = []
    for network, pool, memory in zip(networks, pools, memories, strict=True):
        found = (matchup.rival[:, None] == pool.ids) & (pool.ids > SELF)
        groups = _group(found)
        play = partial(_act_in_group, network, pool, (view, keys, memory))
        like = _take((action, memory), groups.games[0])
        by_group = map_first(play, groups.used, like, groups.places, groups.games)
        by_row = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), by_group)
        pool_action, pool_memory = _take(by_row, groups.rows)
        in_pool = found.any(axis=1)
        slots = to_slots(frozen & in_pool[:, None], view)
        action = jnp.where(slots[..., None], pool_action, action)
        next_memories.append(tree_where(in_pool, pool_memory, memory))
    return action, tuple(next_memories)


def _group(found: jax.Array) -> Groups:
    """`found` is bool [B, K]: the game's opponent is in that place of the pool."""
    games, places = found.shape
    size = math.ceil(games / (places * GROUPS_PER_PLACE))
    count = (games + min(places, games) * (size - 1)) // size  # Groups, in the worst case.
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


def _act_in_group(
    network: Network, pool: OpponentPool, inputs: Tree, place: jax.Array, games: jax.Array
) -> tuple[jax.Array, Tree]:
    view, keys, memory = _take(inputs, games)
    temperature = 1.0 if pool.temperature is None else pool.temperature
    output = network.act(_take(pool.params, place), view, keys, temperature, memory)
    return output.action, output.memory


def _take(tree: Tree, index: jax.Array) -> Tree:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf)[index], tree)
