"""Who holds the seats after the first, game by game. Their seats are not learned from."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.env import Observation, Outcome, Settings, Tree, to_slots
from rtsjax.nets.network import Network

SELF = -1  # A rival is the learner itself, a bot (below this) or weights in a bank (above).
GATHERED_BYTES = 2**28  # Each game reads weights of its own. So much of them at a time.


def bot_code(index: int) -> int:
    return SELF - 1 - index


class Lineup(NamedTuple):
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


class Bank(NamedTuple):
    """Weights of one architecture. The host may refill a place that no game is using."""

    rivals: jax.Array  # int32 [K]: who is in each place, or SELF for nobody
    params: Tree  # [K, ...]


def act(
    networks: Sequence[Network],
    banks: Sequence[Bank],
    lineup: Lineup,
    view: Observation,
    keys: jax.Array,
    memories: Sequence[Tree],
    action: jax.Array,
) -> tuple[jax.Array, tuple[Tree, ...]]:
    """`action`, with the banks' in their seats. Also returns each network's next memory."""
    frozen, after = lineup.frozen(view.seated[0].size), []
    for network, bank, memory in zip(networks, banks, memories, strict=True):
        found = (lineup.rival[:, None] == bank.rivals) & (bank.rivals > SELF)
        inputs = bank.params, found.argmax(axis=1), view, keys, memory
        theirs, memory = jax.lax.cond(
            found.any(),
            lambda *inputs, network=network: _each_its_own(network, *inputs),
            lambda *inputs, action=action: (action, inputs[-1]),
            *inputs,
        )
        seats = to_slots(frozen & found.any(axis=1, keepdims=True), view)
        action = jnp.where(seats[..., None], theirs, action)
        after.append(memory)
    return action, tuple(after)


def _each_its_own(
    network: Network, bank: Tree, places: jax.Array, view: Observation, keys: Tree, memory: Tree
) -> tuple[jax.Array, Tree]:
    def play(place: jax.Array | int, view: Observation, keys: Tree, memory: Tree) -> tuple:
        params = jax.tree.map(lambda leaf: leaf[place], bank)
        decision = network.act(params, view, keys, memory=memory)
        return decision.action, decision.memory

    def one(game: tuple) -> tuple:
        played = play(game[0], *jax.tree.map(lambda leaf: leaf[None], game[1:]))
        return jax.tree.map(lambda leaf: leaf[0], played)

    leaves = jax.tree.leaves(bank)
    if len(leaves[0]) == 1:
        return play(0, view, keys, memory)
    size = sum(leaf.size * leaf.dtype.itemsize for leaf in leaves) // len(leaves[0])
    together = min(max(GATHERED_BYTES // size, 1), len(places))
    return jax.lax.map(one, (places, view, keys, memory), batch_size=together)


def points(outcome: Outcome) -> jax.Array:
    """int32 [B]: where the first seat's game just ended, 2 if it is ahead of all other seats,
    1 if level with the best of them and 0 if behind. Elsewhere -1."""
    ended = outcome.valid[:, 0] & (outcome.terminated[:, 0] | outcome.truncated)
    best = jnp.min(outcome.place[:, 1:], axis=1, where=outcome.valid[:, 1:], initial=2**30)
    return jnp.where(ended, 1 + jnp.sign(best - outcome.place[:, 0]), -1).astype(jnp.int32)
