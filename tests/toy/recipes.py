"""Small games for the league, goals and the critic."""

from dataclasses import dataclass, replace

import jax.numpy as jnp
from toy import Toy

from rtsjax.env import Head

HANDS = ("rock", "paper", "scissors")
BEATS = jnp.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])


@dataclass
class Hands(Toy):
    """One round of rock, paper, scissors. An untrained policy leans to rock, like the bot."""

    turns: int = 1
    spec = replace(Toy.spec, heads=(Head("hand", "choice", HANDS, prior=(2.0,)),), bots=("rock",))

    def step(self, state, action, keys, settings):
        after, _, outcome = super().step(state, action, keys, settings)
        hands = action[:, :, 0, 0] * (True if settings.bots is None else settings.bots < 0)
        result = BEATS[hands, hands[:, ::-1]].astype(jnp.int32) * outcome.valid
        reward, place = result[..., None].astype(jnp.float32), 1 + (result < 0).astype(jnp.int32)
        after = after._replace(score=0 * after.score)
        return after, self._observe(after), outcome._replace(reward=reward, place=place, stats={})

    def _observe(self, state):
        view = super()._observe(state)
        return view._replace(pairs=0 * view.pairs)


@dataclass
class Builder(Toy):
    """A player that points at anything builds its `style`. Only a critic is told of the `luck`
    that each step pays: the mark, less 2, which the policy does not see here."""

    spec = replace(Toy.spec, rewards=("luck", "rent"), builds=("a", "b"), secret_features=("luck",))

    def step(self, state, action, keys, settings):
        after, observation, outcome = super().step(state, action, keys, settings)
        built = (action[:, :, 0, 0] > 0) * (1 + action[:, :, 0, 1]) * outcome.valid
        built *= True if settings.bots is None else settings.bots < 0
        reward = jnp.stack([state.mark - 2, jnp.ones_like(built)], axis=-1) / 10
        reward = (outcome.valid[..., None] * reward).astype(jnp.float32)
        return after, observation, outcome._replace(reward=reward, built=built)

    def _observe(self, state):
        view, luck = super()._observe(state), (state.mark - 2).astype(jnp.float32)
        seats = view.seats.at[..., 1].set(0)
        return view._replace(seats=seats, pairs=0 * view.pairs, secrets=luck[..., None, None])
