"""An env whose players each pursue a goal: they see it, and are rewarded for coming closer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.env import Env, Observation, Outcome, Settings, Tree
from rtsjax.runtime.ops import tree_where

from .config import Goals
from .strategies import LENGTH, Goal, parse

REWARDS = ("build_order", "built_set")


class GoalProgress(NamedTuple):
    """How far one player has come."""

    goal: jax.Array  # int32: a place among the goals, of which the last is blank
    placed: jax.Array  # int32: builds so far, up to LENGTH
    row: jax.Array  # float32 [1 + LENGTH]: from those, the edit distance to each start of the order
    built: jax.Array  # bool [len(spec.builds)]
    age: jax.Array  # float32: the sum of `Outcome.elapsed`


def begin(goal: jax.Array, kinds: int) -> GoalProgress:
    row = jnp.arange(1.0 + LENGTH, dtype="f")
    return GoalProgress(goal, jnp.int32(0), row, jnp.zeros(kinds, bool), jnp.float32(0))


def build(trail: GoalProgress, goal: Goal, kind: jax.Array, place: jax.Array) -> GoalProgress:
    """After a step in which `kind` was built, or 0. A match in the wrong place costs too."""
    error = jnp.nan_to_num(jnp.linalg.norm(goal.places - place, axis=-1))
    change = jnp.where(goal.order == kind, jnp.minimum(error / 5, 0.8), 1)
    row = (trail.row + 1).at[1:].min(trail.row[:-1] + change)
    lengths = jnp.arange(1.0 + LENGTH, dtype="f")
    row = jax.lax.cummin(row - lengths) + lengths  # Leaving out entries of the order costs 1 each.
    counts = (kind > 0) & (trail.placed < LENGTH)
    return trail._replace(
        placed=trail.placed + counts,
        row=jnp.where(counts, row, trail.row),
        built=trail.built | (kind - 1 == jnp.arange(len(trail.built))),
    )


def distances(trail: GoalProgress, goal: Goal) -> jax.Array:
    """The edit distance from the order and the Hamming distance from the set, over their sizes."""
    sizes = jnp.stack([(goal.order > 0).sum(), goal.built.sum()])
    gaps = jnp.stack([trail.row[sizes[0]], (trail.built != goal.built).sum()])
    return (gaps / jnp.maximum(sizes, 1)).astype(jnp.float32)


def features(trail: GoalProgress, goal: Goal) -> jax.Array:
    """All zero for the blank goal."""
    ahead = jnp.pad(goal.order, (0, LENGTH))[trail.placed + jnp.arange(LENGTH)]
    order = (ahead[:, None] - 1 == jnp.arange(len(goal.built))).ravel() / LENGTH**0.5
    place = jnp.nan_to_num(goal.places.at[trail.placed].get(mode="fill")) / 100
    shown = order, place, goal.built, trail.built, jnp.array([1, trail.placed / LENGTH])
    return (goal.steps > 0) * jnp.concatenate(shown, dtype=jnp.float32)


class GoalState(NamedTuple):
    game: Tree
    trails: GoalProgress  # [B, P]
    done: jax.Array


class GoalWrapper(Env):
    def __init__(self, env: Env, goals: Sequence[Goal], config: Goals) -> None:
        self._env, self._config, self._blank = env, config, len(goals)
        blank = parse(env.spec, {"order": []})._replace(steps=np.int32(0))
        self._goals = jax.tree.map(lambda *leaves: np.stack(leaves), *goals, blank)
        self.spec = replace(env.spec, rewards=env.spec.rewards + REWARDS)
        self.state_version = env.state_version

    def reset(self, keys: jax.Array, settings: Settings) -> tuple[GoalState, Observation]:
        keys, own = jax.vmap(jax.random.split, out_axes=1)(keys)
        game, observation = self._env.reset(keys, settings)
        state = GoalState(game, self._begin(own, settings, observation), jnp.zeros(len(keys), bool))
        return state, self._show(state.trails, observation)

    def step(
        self, state: GoalState, action: jax.Array, keys: jax.Array, settings: Settings
    ) -> tuple[GoalState, Observation, Outcome]:
        keys, own = jax.vmap(jax.random.split, out_axes=1)(keys)
        game, observation, outcome = self._env.step(state.game, action, keys, settings)
        assert outcome.built is not None
        kind, place = outcome.built * outcome.valid, outcome.built_at
        place = jnp.full((*kind.shape, 2), jnp.nan, jnp.float32) if place is None else place
        trails, reward, counts = jax.vmap(jax.vmap(self._advance))(state.trails, kind, place)
        trails = trails._replace(
            age=trails.age + (1 if outcome.elapsed is None else outcome.elapsed)
        )
        outcome = outcome._replace(
            reward=jnp.concatenate([outcome.reward, outcome.valid[..., None] * reward], axis=-1),
            stats=outcome.stats | {k: v.sum(axis=1, dtype=jnp.int32) for k, v in counts.items()},
        )
        trails = tree_where(state.done, self._begin(own, settings, observation), trails)
        return GoalState(game, trails, outcome.done), self._show(trails, observation), outcome

    def level(self, seed: int) -> Tree:
        return self._env.level(seed)

    def migrate(self, state: Tree, version: int) -> Tree | None:
        game = self._env.migrate(state["game"], version)
        return None if game is None else state | {"game": game}

    def block(self) -> int | None:
        return self._env.block()

    def moves(self, state: GoalState) -> Tree:
        return self._env.moves(state.game)

    def select(self, batch: int) -> None:
        self._env.select(batch)

    def check(self) -> None:
        self._env.check()

    def _goal(self, trail: GoalProgress) -> Goal:
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[trail.goal], self._goals)

    def _begin(self, keys: jax.Array, settings: Settings, view: Observation) -> GoalProgress:
        """Each player draws among the goals that fit its situation. With none, it gets none."""
        draw = partial(jax.random.uniform, shape=(2, self.spec.players), dtype=jnp.float32)
        which, whether = jax.vmap(draw, out_axes=1)(keys)
        situation = 0 if view.situation is None else view.situation.reshape(which.shape)
        counts = jnp.asarray(self._goals.fits[:-1].T.cumsum(axis=1), jnp.int32)[situation]
        goal = (counts <= which[..., None] * counts[..., -1:]).sum(axis=-1, dtype=jnp.int32)
        goal = jnp.where(whether < self._config.blank, self._blank, goal)
        if settings.goal is not None:
            goal = jnp.where(settings.goal < 0, goal, settings.goal)
        if settings.bots is not None:
            goal = jnp.where(settings.bots < 0, goal, self._blank)
        return jax.vmap(jax.vmap(partial(begin, kinds=len(self.spec.builds))))(goal)

    def _advance(
        self, before: GoalProgress, kind: jax.Array, place: jax.Array
    ) -> tuple[GoalProgress, jax.Array, dict[str, jax.Array]]:
        config, goal = self._config, self._goal(before)
        after = build(before, goal, kind, place)
        spans = jnp.minimum(before.age // config.span, 3).astype(jnp.int32) if config.span else 0
        weights = jnp.array([config.order, config.built * jnp.array([1, 0.5, 0.25, 0])[spans]], "f")
        gain = distances(before, goal) - distances(after, goal)
        counted = (kind > 0) & (goal.steps > 0)
        counts = {"builds_with_goal": counted, "builds_on_goal": counted & goal.built[kind - 1]}
        return after, (before.age < goal.steps) * weights * gain, counts

    def _show(self, trails: GoalProgress, observation: Observation) -> Observation:
        shown = jax.vmap(jax.vmap(lambda trail: features(trail, self._goal(trail))))(trails)
        return observation._replace(goal=shown.reshape(*observation.seated.shape, -1))


def with_goals(env: Env, goals: Sequence[Goal], config: Goals) -> Env:
    """With no goals, the env itself."""
    return GoalWrapper(env, goals, config) if goals else env
