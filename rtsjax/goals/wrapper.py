"""An env whose players each pursue a goal: they see it, and are rewarded for coming closer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.env import Env, EnvWrapper, Observation, Outcome, Settings, Spec, Tree
from rtsjax.runtime.ops import tree_where

from .config import Goals
from .strategies import LENGTH, Goal, parse

REWARDS = ("build_order", "built_set")


class GoalProgress(NamedTuple):
    """How far one player has come."""

    goal: jax.Array  # int32: a place among the goals, of which the last is blank
    placed: jax.Array  # int32: builds so far, up to LENGTH
    row: jax.Array  # float32 [1 + LENGTH]: the builds' edit distance to each prefix of the order
    built: jax.Array  # bool [len(spec.builds)]: what it has built
    age: jax.Array  # float32: the sum of `Outcome.elapsed`


def begin(goal: jax.Array, kinds: int) -> GoalProgress:
    row = jnp.arange(1.0 + LENGTH, dtype="f")
    return GoalProgress(goal, jnp.int32(0), row, jnp.zeros(kinds, bool), jnp.float32(0))


def build(progress: GoalProgress, goal: Goal, kind: jax.Array, place: jax.Array) -> GoalProgress:
    """After a step in which `kind` was built, or 0. A match in the wrong place costs too."""
    error = jnp.nan_to_num(jnp.linalg.norm(goal.places - place, axis=-1))
    change = jnp.where(goal.order == kind, jnp.minimum(error / 5, 0.8), 1)
    row = (progress.row + 1).at[1:].min(progress.row[:-1] + change)
    lengths = jnp.arange(1.0 + LENGTH, dtype="f")
    row = jax.lax.cummin(row - lengths) + lengths  # Leaving out entries of the order costs 1 each.
    counts = (kind > 0) & (progress.placed < LENGTH)
    return progress._replace(
        placed=progress.placed + counts,
        row=jnp.where(counts, row, progress.row),
        built=progress.built | (kind - 1 == jnp.arange(len(progress.built))),
    )


def distances(progress: GoalProgress, goal: Goal) -> jax.Array:
    """The edit distance from the order and the Hamming distance from the set, over their sizes."""
    sizes = jnp.stack([(goal.order > 0).sum(), goal.built.sum()])
    differences = goal.counted & (progress.built != goal.built)
    gaps = jnp.stack([goal.ordered * progress.row[sizes[0]], differences.sum()])
    return (gaps / jnp.maximum(sizes, 1)).astype(jnp.float32)


def features(progress: GoalProgress, goal: Goal) -> jax.Array:
    """All zero for the blank goal."""
    ahead = jnp.pad(goal.order, (0, LENGTH))[progress.placed + jnp.arange(LENGTH)]
    order = (ahead[:, None] - 1 == jnp.arange(len(goal.built))).ravel() / LENGTH**0.5
    place = jnp.nan_to_num(goal.places.at[progress.placed].get(mode="fill")) / 100
    shown = order, place, goal.built, progress.built, jnp.array([1, progress.placed / LENGTH])
    return (goal.steps > 0) * jnp.concatenate(shown, dtype=jnp.float32)


def feature_count(spec: Spec) -> int:
    progress = jax.eval_shape(lambda: begin(jnp.int32(0), len(spec.builds)))
    return jax.eval_shape(features, progress, blank_goal(spec)).shape[0]


def blank_goal(spec: Spec) -> Goal:
    return parse(spec, {"order": []})._replace(steps=np.int32(0))


class GoalState(NamedTuple):
    game: Tree  # The wrapped env's state.
    trails: GoalProgress  # [B, P]: each player's progress.
    done: jax.Array  # bool [B]: the last step ended the game.


class GoalWrapper(EnvWrapper):
    STATE_FIELD = "game"

    def __init__(self, env: Env, goals: Sequence[Goal], config: Goals) -> None:
        super().__init__(env)
        self.spec = replace(env.spec, rewards=env.spec.rewards + REWARDS)
        self._config = config
        self._listed = goals
        self._goals = jax.tree.map(lambda *leaves: np.stack(leaves), *goals, blank_goal(env.spec))

    def reset(self, keys: jax.Array, settings: Settings) -> tuple[GoalState, Observation]:
        keys, goal_keys = jax.vmap(jax.random.split, out_axes=1)(keys)
        game, observation = self._env.reset(keys, settings)
        progress = self._begin(goal_keys, settings, observation)
        state = GoalState(game, progress, done=jnp.zeros(len(keys), bool))
        return state, self._show(progress, observation)

    def step(
        self, state: GoalState, action: jax.Array, keys: jax.Array, settings: Settings
    ) -> tuple[GoalState, Observation, Outcome]:
        keys, goal_keys = jax.vmap(jax.random.split, out_axes=1)(keys)
        game, observation, outcome = self._env.step(state.game, action, keys, settings)
        assert outcome.built is not None
        kind = outcome.built * outcome.valid
        place = outcome.built_at
        place = jnp.full((*kind.shape, 2), jnp.nan, jnp.float32) if place is None else place
        progress, reward, counts = jax.vmap(jax.vmap(self._advance))(state.trails, kind, place)
        elapsed = 1 if outcome.elapsed is None else outcome.elapsed
        progress = progress._replace(age=progress.age + elapsed)
        outcome = outcome._replace(
            reward=jnp.concatenate([outcome.reward, outcome.valid[..., None] * reward], axis=-1),
            stats=outcome.stats | {name: x.astype(jnp.int32) for name, x in counts.items()},
        )
        progress = tree_where(state.done, self._begin(goal_keys, settings, observation), progress)
        return GoalState(game, progress, outcome.done), self._show(progress, observation), outcome

    def _goal(self, progress: GoalProgress) -> Goal:
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[progress.goal], self._goals)

    def _begin(self, keys: jax.Array, settings: Settings, view: Observation) -> GoalProgress:
        """Each player draws among the goals that fit its situation. With none, it gets none."""
        draw = partial(jax.random.uniform, shape=(2, self.spec.players), dtype=jnp.float32)
        which, whether = jax.vmap(draw, out_axes=1)(keys)
        situation = 0 if view.situation is None else view.situation.reshape(which.shape)
        counts = jnp.asarray(self._goals.fits[:-1].T.cumsum(axis=1), jnp.int32)[situation]
        goal = (counts <= which[..., None] * counts[..., -1:]).sum(axis=-1, dtype=jnp.int32)
        blank = len(self._listed)
        goal = jnp.where(whether < self._config.blank, blank, goal)
        if settings.goal is not None:
            goal = jnp.where(settings.goal < 0, goal, settings.goal)
        if settings.bots is not None:
            goal = jnp.where(settings.bots < 0, goal, blank)
        return jax.vmap(jax.vmap(partial(begin, kinds=len(self.spec.builds))))(goal)

    def _advance(
        self, before: GoalProgress, kind: jax.Array, place: jax.Array
    ) -> tuple[GoalProgress, jax.Array, dict[str, jax.Array]]:
        config = self._config
        goal = self._goal(before)
        after = build(before, goal, kind, place)
        spans = jnp.minimum(before.age // config.span, 3).astype(jnp.int32) if config.span else 0
        weights = jnp.array([config.order, config.built * jnp.array([1, 0.5, 0.25, 0])[spans]], "f")
        gain = distances(before, goal) - distances(after, goal)
        counted = (kind > 0) & (goal.steps > 0)
        counts = {"builds_with_goal": counted, "builds_on_goal": counted & goal.built[kind - 1]}
        return after, (before.age < goal.steps) * weights * gain, counts

    def _show(self, progress: GoalProgress, observation: Observation) -> Observation:
        shown = jax.vmap(jax.vmap(lambda own: features(own, self._goal(own))))(progress)
        return observation._replace(goal=shown.reshape(*observation.seated.shape, -1))


def with_goals(env: Env, goals: Sequence[Goal], config: Goals) -> Env:
    """With no goals, the env itself."""
    return GoalWrapper(env, goals, config) if goals else env
