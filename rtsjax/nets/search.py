"""Search at play time: sample a player's actions, play each forward, and let the critic choose.

Every line of play begins with one of the actions. The other players make their likeliest moves in
that turn, and all do so afterwards. The env steps only on what players know: see `Env.imagine`.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.base import scoring
from rtsjax.base.errors import UserError
from rtsjax.env import Env, Observation, Tree, action_shape, to_players, to_slots
from rtsjax.runtime.ops import tree_where

from .config import Search
from .network import Network, PolicyOutput

TEMPERATURES = 0.8, 2.0  # Of the first draw and the last, so that a sure policy still offers some.
DECIDED = 5.0  # No search is made at log-odds of winning beyond this, either way.


class Lines(NamedTuple):
    """Lines of play, [B x actions]."""

    known: Tree
    action: jax.Array  # Everyone's, for the next turn.
    memory: Tree
    value: jax.Array  # The searching player's expected result, from -1 to 1.
    over: jax.Array  # bool: its game has ended, and `value` is the result
    total: jax.Array  # The values so far, each times its turn's number.


@dataclass(frozen=True)
class Searcher:
    env: Env
    network: Network
    config: Search

    def __post_init__(self) -> None:
        if type(self.env).imagine is Env.imagine:
            raise UserError(
                f"search needs an env that can play a position forward, which "
                f"{type(self.env).__name__} cannot: see docs/search.md. Set search.depth=0."
            )

    def overrule(
        self,
        params: Tree,
        known: Tree,
        view: Observation,
        memory: Tree,
        seats: jax.Array,
        keys: jax.Array,
        action: jax.Array,
    ) -> jax.Array:
        """`action`, with what a search finds for each of `seats` [B, P]. Each searches alone."""
        shape = self.config.draws, *action.shape[1:]
        draw = partial(jax.random.uniform, shape=shape, dtype=jnp.float32)
        noise = jax.vmap(draw, out_axes=1)(keys)

        def next_seat(rank: jax.Array, action: jax.Array) -> jax.Array:
            player = seats & (seats.cumsum(axis=1) == rank + 1)
            best, _ = self.best(params, known, view, memory, player, noise, self.config.depth)
            return jnp.where(to_slots(player, view)[..., None], best, action)

        return jax.lax.fori_loop(0, seats.sum(axis=1).max(), next_seat, action)

    def best(
        self,
        params: Tree,
        known: Tree,
        view: Observation,
        memory: Tree,
        player: jax.Array,
        noise: jax.Array,
        depth: jax.Array | int,
    ) -> tuple[jax.Array, jax.Array]:
        """Everyone's likeliest action, but the best that it finds for `player`, one-hot [B, P].

        It also gives the turns that it played forward: none if no game was worth a search.
        `noise` is uniform, [draws, *action]. `depth` may be traced.
        """
        apply: Any = partial(self.network.apply, {"params": params}, view, memory=memory)
        temperatures = jnp.linspace(*TEMPERATURES, len(noise), dtype=jnp.float32).at[0].set(0)
        drawn = jax.vmap(lambda noise, t: apply(noise=noise, temperature=t))(noise, temperatures)
        greedy = jax.tree.map(lambda leaf: leaf[0], drawn)
        actions = jnp.where(to_slots(player, view)[..., None], drawn.action, greedy.action)
        log_prob = jnp.sum(to_players(drawn.log_prob, view), axis=-1, where=player)

        chosen, distinct = _first_distinct(actions, self.config.actions)
        games = jnp.arange(len(player))
        actions, log_prob = actions[chosen, games], log_prob[chosen, games]
        odds = jnp.sum(greedy.win_logit, axis=-1, where=player)
        worthwhile = distinct[1] & (abs(odds) < DECIDED)
        if self.config.players:
            worthwhile &= view.seated.sum(axis=(1, 2)) <= self.config.players

        turns = jnp.where(worthwhile.any(), depth, 0)
        values = self._values(params, known, greedy, actions, player, turns)
        best = (values + self.config.prior * log_prob).argmax(axis=0)
        return actions[jnp.where(worthwhile, best, 0), games], turns

    def _values(
        self,
        params: Tree,
        known: Tree,
        root: PolicyOutput,
        actions: jax.Array,
        player: jax.Array,
        turns: jax.Array,
    ) -> jax.Array:
        """[actions, B]: the critic's mean opinion along each line. Later turns count for more."""
        count, games = actions.shape[:2]

        def for_each_action(leaf: jax.Array) -> jax.Array:
            return jnp.concatenate([leaf] * count)

        known, memory, player = jax.tree.map(for_each_action, (known, root.memory, player))
        zeros = jnp.zeros(count * games, jnp.float32)
        lines = Lines(known, jax.lax.collapse(actions, 0, 2), memory, zeros, zeros > 0, zeros)
        lines = jax.lax.fori_loop(0, turns, partial(self._turn, params, player), lines)
        return lines.total.reshape(count, games) / jnp.maximum(turns * (turns + 1) / 2, 1)

    def _turn(self, params: Tree, player: jax.Array, turn: jax.Array, lines: Lines) -> Lines:
        spec = self.env.spec
        known, view, outcome = self.env.imagine(lines.known, lines.action)
        noise = jnp.zeros(action_shape(spec.heads, view), jnp.float32)
        output = self.network.decide(params, view, noise, temperature=0.0, memory=lines.memory)
        result = scoring.signed(scoring.against_all(outcome.place, outcome.valid, spec.teams))
        values = jnp.where(outcome.terminated, result, jnp.tanh(output.win_logit / 2))
        value = tree_where(lines.over, lines.value, jnp.sum(values, axis=-1, where=player))
        over = lines.over | (outcome.terminated & player).any(axis=-1)
        total = lines.total + (turn + 1).astype(jnp.float32) * value
        return Lines(known, output.action, output.memory, value, over, total)


def _first_distinct(actions: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """[count, B]: the numbers of the first unlike `actions` [draws, B, ...], and which are so."""
    flat = actions.reshape(*actions.shape[:2], -1)
    same = (flat[:, None] == flat).all(axis=-1)
    repeats = (same & jnp.tri(len(flat), k=-1, dtype=bool)[..., None]).any(axis=1)
    chosen = jnp.argsort(repeats, axis=0, stable=True)[:count]
    return chosen, ~jnp.take_along_axis(repeats, chosen, axis=0)
