"""A small game from outside the package, with a private view for each of its two players.

Each turn one of three targets is marked, and pointing at it scores. The higher score wins.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from toy_engine import Marks

from envs_bridged.env import EngineEnv
from rtsjax.env import Env, Head, Observation, Outcome, Spec


class State(NamedTuple):
    turn: jax.Array
    mark: jax.Array  # [B, P], from 1 to 3
    score: jax.Array  # [B, P]
    clock: jax.Array  # steps since the run began


@dataclass
class Toy(Env):
    turns: int = 5
    poison_after: int = 10**9  # Rewards are NaN after so many steps.

    spec = Spec(
        game="toy",
        version=1,
        players=2,
        views=2,
        entity_features=("own",),
        seat_features=("turn", "lead"),
        pair_features=("marked",),
        heads=(Head("target", "pointer"), Head("style", "choice", ("a", "b"), follows="target")),
        rewards=("hit",),
        bots=("idle",),
    )

    def level(self, seed):
        return {"seed": np.int32(seed % 2**31)}

    def moves(self, state):
        return state.score

    def reset(self, keys, settings):
        zeros = jnp.zeros((len(keys), 2), jnp.int32)
        state = State(zeros[:, 0], self._marks(keys), zeros, zeros[:, 0])
        return state, self._observe(state)

    def step(self, state, action, keys, settings):
        running = state.turn < self.turns
        valid = jnp.stack([running, running], axis=1)
        hit = valid & (action[:, :, 0, 0] == state.mark + 1)
        if settings.bots is not None:
            hit &= settings.bots < 0
        score, turn = (state.score + hit) * valid, (state.turn + 1) * running
        done = turn == self.turns
        reward = jnp.where(state.clock[:, None] >= self.poison_after, jnp.nan, hit / 5)
        outcome = Outcome(
            reward=reward.astype(jnp.float32)[..., None],
            valid=valid,
            terminated=valid & done[:, None],
            place=jnp.int32(1) + (score < score[:, ::-1]),
            truncated=jnp.zeros_like(done),
            done=done,
            stats={"hits": hit.sum(axis=1, dtype=jnp.int32)},
        )
        state = State(turn, self._marks(keys), score, state.clock + 1)
        return state, self._observe(state), outcome

    def _marks(self, keys):
        return jax.vmap(lambda key: jax.random.randint(key, (2,), 1, 4, jnp.int32))(keys)

    def _observe(self, state):
        def view(turn, mark, lead):
            candidates = jnp.array([[3], [1], [2]], jnp.int32)
            return Observation(
                first=turn == 0,
                entities=jnp.eye(4, 1, dtype=jnp.float32),
                present=jnp.ones(4, bool),
                owner=jnp.array([0, -1, -1, -1], jnp.int32),
                seats=jnp.array([[turn, lead]], jnp.float32) / 5,
                seated=jnp.ones(1, bool),
                acts=jnp.ones(1, bool),
                candidates=candidates,
                pairs=(candidates == mark)[..., None].astype(jnp.float32),
                masks={},
            )

        lead = state.score - state.score[:, ::-1]
        return jax.vmap(jax.vmap(view, (None, 0, 0)))(state.turn, state.mark, lead)


@dataclass
class Recall(Toy):
    """The first turn shows one of two cues, on an entity that nobody owns. The last asks for it."""

    spec = replace(Toy.spec, heads=(Head("cue", "choice", ("a", "b")),), bots=())

    def step(self, state, action, keys, settings):
        after, _, outcome = super().step(state, action, keys, settings)
        right = outcome.terminated & (action[:, :, 0, 0] == state.mark)
        after = after._replace(mark=jnp.where(outcome.valid, state.mark, after.mark))
        after = after._replace(score=0 * after.score)
        outcome = outcome._replace(reward=1.0 * right[..., None], stats={"right": right.sum(1)})
        return after, self._observe(after), outcome

    def _marks(self, keys):
        return jax.vmap(lambda key: jax.random.randint(key, (2,), 0, 2, jnp.int32))(keys)

    def _observe(self, state):
        view, cue = super()._observe(state), (2 * state.mark - 1) * (state.turn == 0)[:, None]
        return view._replace(entities=view.entities.at[:, :, 3, 0].set(cue), pairs=0 * view.pairs)


@dataclass
class Ladder(Toy):
    """For curricula. A level is `size` ones, and the first seat wins if it is the env's own size.

    So it wins every game on stage, and loses every rehearsal, whatever it does.
    """

    size: int = 1
    cue: bool = False  # Other heads.
    hopeless: bool = False  # The first seat loses on stage too.

    def __post_init__(self):
        self.spec = Recall.spec if self.cue else Toy.spec

    def level(self, seed):
        return np.ones(self.size, np.int32) if self.size else {}

    def moves(self, state):
        return super().moves(state[0])

    def reset(self, keys, settings):
        state, observation = super().reset(keys, settings)
        return (state, self._draw(settings)), observation

    def step(self, state, action, keys, settings):
        after, observation, outcome = super().step(state[0], action, keys, settings)
        level = jnp.where(outcome.valid[:, :1], state[1], self._draw(settings))
        own = level.sum(axis=1) == self.size
        won = own & (not self.hopeless)
        place = jnp.where(won[:, None], jnp.int32([1, 2]), jnp.int32([2, 1]))
        bots = jnp.zeros_like(place) if settings.bots is None else settings.bots + 1
        counts = {"rehearsed": ~own, "first_bots": bots[:, 0], "other_bots": bots[:, 1]}
        stats = {name: outcome.done * count.astype(jnp.int32) for name, count in counts.items()}
        return (after, level), observation, outcome._replace(place=place, stats=stats)

    def _draw(self, settings):
        return jnp.asarray(settings.levels)[settings.level]


@dataclass
class ToyEngine(EngineEnv):
    folder: str = "."
    spec, ENTITIES, CANDIDATES = Toy.spec, 4, 3

    def engine(self):
        return Marks(self.folder)
