"""What a rollout tells the host, gathered from all devices."""

import jax
import jax.numpy as jnp

from rtsjax.env import Outcome, Spec, split_action, to_slots
from rtsjax.runtime.devices import AXIS

from .rollout import Transition

Metrics = dict[str, jax.Array]
OF_ENDED_GAMES = ("game_length", "episode_return", "win_rate")  # NaN in an update that has none.


def global_mean(values: jax.Array, mask: jax.Array) -> jax.Array:
    """Over the masked entries of all devices."""
    total, count = jax.lax.psum((jnp.where(mask, values, 0).sum(), mask.sum()), AXIS)
    return total / jnp.maximum(count, 1)


def mean_or_nan(values: jax.Array, mask: jax.Array) -> jax.Array:
    """For `OF_ENDED_GAMES`."""
    total, count = jax.lax.psum((jnp.where(mask, values, 0).sum(), mask.sum()), AXIS)
    return total / count


def stage_scores(outcome: Outcome, score: jax.Array, rehearsing: int) -> jax.Array:
    """float32 [T, games that do not rehearse]: the first seat's score where it ended, or -1.

    A game that is cut off is lost.
    """
    terminated = outcome.terminated[..., 0]
    ended = outcome.valid[..., 0] & (terminated | outcome.truncated)
    own = jnp.where(ended, terminated * score[..., 0], -1)
    every = jax.lax.all_gather(own, AXIS, axis=1, tiled=True)
    return every[:, : every.shape[1] - rehearsing]


def summarise(spec: Spec, steps: Transition, opposed: bool = False) -> Metrics:
    """The games that ended, the env's counts, the rewards and the mix of actions.

    If one opponent is in every game, the learner is `opposed`, and its win rate means something.
    """
    outcome = steps.outcome
    finished = outcome.done & ~outcome.fault
    counts = {"games": finished, **outcome.stats}
    metrics = jax.lax.psum({name: count.sum() for name, count in counts.items()}, AXIS)
    metrics["game_length"] = mean_or_nan(steps.length, finished)
    ended = outcome.valid & (outcome.terminated | outcome.truncated[..., None])
    metrics["episode_return"] = mean_or_nan(steps.returns, ended & ~jnp.isnan(steps.returns))
    if spec.winners and (spec.solo or opposed):
        won = outcome.terminated & (steps.score == 1)
        metrics["win_rate"] = mean_or_nan(won[..., 0], ended[..., 0])
    for index, name in enumerate(spec.rewards):
        # Self-play rewards cancel between seats, so their size says more than their mean.
        metrics[f"reward/{name}"] = global_mean(outcome.reward[..., index], outcome.valid)
        metrics[f"reward_size/{name}"] = global_mean(abs(outcome.reward[..., index]), outcome.valid)
    acting = to_slots(outcome.valid, steps.observation)
    actions = split_action(spec.heads, steps.observation, steps.actor_out.action)
    for head in spec.heads:
        used = acting & steps.actor_out.used[head.name]
        if head.kind == "subset":
            size = (actions[head.name] > 0).sum(-2)
            metrics[f"action/{head.name}/size"] = global_mean(size, used)
            continue
        # A head with many options reports only its first, which is the idle one.
        options = head.options if len(head.options) <= 8 else head.options[:1]
        for option, label in enumerate(options or ("none",)):
            metrics[f"action/{head.name}/{label}"] = global_mean(actions[head.name] == option, used)
    return metrics
