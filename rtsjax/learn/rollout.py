"""Play a batch of games for some steps, and turn what happened into training targets."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.devices import AXIS, game_numbers
from rtsjax.env import Env, Observation, Outcome, Settings, Spec, Tree, to_slots
from rtsjax.nets.network import Decision, Network

from . import returns
from .config import Algo


class Games(NamedTuple):
    """The games in progress. Every leaf leads with B."""

    state: Tree
    observation: Observation
    age: jax.Array  # int32: steps since the game began


class Step(NamedTuple):
    observation: Observation
    decision: Decision
    teacher: Decision | None  # What the last-best policy thinks of the same action.
    outcome: Outcome  # The opponent's seats are not `valid`.
    length: jax.Array  # int32 [B]: the game's length if it just ended, or 0


class Batch(NamedTuple):
    """What the loss needs, [T, B, ...]."""

    observation: Observation
    action: jax.Array
    log_prob: jax.Array  # [V, S]
    valid: jax.Array  # bool [P]
    advantage: jax.Array  # [P]: normalised over all devices
    value_target: jax.Array  # [P]
    win_target: jax.Array  # [P]: a probability
    teacher: Decision | None


def play(
    env: Env,
    network: Network,
    algo: Algo,
    params: Tree,
    last_best: Tree,
    games: Games,
    settings: Settings,
    keys: jax.Array,
) -> tuple[Games, Step]:
    """`algo.rollout` steps of this device's games. `keys` are [T, 3, B]."""
    against_past = game_numbers(len(games.age)) < round(algo.last_best.opponent_share * algo.games)
    frozen = against_past[:, None] & (jnp.arange(env.spec.players) > 0)

    def step(games: Games, keys: jax.Array) -> tuple[Games, Step]:
        own_keys, past_keys, env_keys = keys
        seen = games.observation
        decision = network.act(params, seen, own_keys)
        action, teacher = decision.action, None
        if algo.last_best.teaches:
            teacher = network.score(last_best, seen, action)
        if algo.last_best.opponent_share:
            past = network.act(last_best, seen, past_keys).action
            action = jnp.where(to_slots(frozen, seen)[..., None], past, action)
        state, observation, outcome = env.step(games.state, action, env_keys, settings)
        age = games.age + outcome.valid.any(axis=1)
        seated = seen.seated.reshape(frozen.shape)
        outcome = outcome._replace(valid=outcome.valid & seated & ~frozen)
        games = Games(state, observation, age * ~outcome.done)
        return games, Step(seen, decision, teacher, outcome, age * outcome.done)

    return jax.lax.scan(step, games, keys)


def prepare(algo: Algo, steps: Step, last: Decision) -> Batch:
    """Add targets to a rollout. `last` is the network's view of the observation that follows it."""
    outcome, decision = steps.outcome, steps.decision
    result = (outcome.terminated * jnp.where(outcome.place == 1, 1, -1)).astype(jnp.float32)

    def estimate(value: jax.Array, final: jax.Array, reward: jax.Array, gamma: float) -> tuple:
        advantage = returns.advantages(
            value,
            jnp.concatenate([value[1:], final[None]]),
            reward,
            discount=jnp.float32(gamma) * ~outcome.terminated,
            continues=outcome.valid & ~outcome.done[..., None],
            trace=algo.gae_lambda,
        )
        return advantage, value + advantage

    reward = outcome.reward.sum(axis=-1) if algo.reward == "shaped" else result
    advantage, value_target = estimate(decision.value, last.value, reward, algo.gamma)
    # tanh(logit / 2) is the expected result. It is discounted only where it steers the policy.
    steers = algo.critic == "winner"
    expected = jnp.tanh(decision.win_logit / 2), jnp.tanh(last.win_logit / 2)
    win_advantage, win_target = estimate(*expected, result, algo.gamma if steers else 1.0)
    return Batch(
        steps.observation,
        decision.action,
        decision.log_prob,
        outcome.valid,
        standardise(win_advantage if steers else advantage, outcome.valid),
        value_target,
        (1 + win_target) / 2,
        steps.teacher,
    )


def mean(values: jax.Array, mask: jax.Array) -> jax.Array:
    """Over the masked entries of all devices."""
    total, count = jax.lax.psum((jnp.where(mask, values, 0).sum(), mask.sum()), AXIS)
    return total / jnp.maximum(count, 1)


def standardise(values: jax.Array, mask: jax.Array) -> jax.Array:
    centred = jnp.where(mask, values - mean(values, mask), 0)
    return centred * jax.lax.rsqrt(mean(centred**2, mask) + 1e-12)


def summarise(spec: Spec, steps: Step) -> dict[str, jax.Array]:
    """What was played, for the metrics."""
    outcome, decision = steps.outcome, steps.decision
    counts = {"games": outcome.done, **outcome.stats}
    metrics = jax.lax.psum({name: count.sum() for name, count in counts.items()}, AXIS)
    metrics["game_length"] = mean(steps.length, outcome.done)
    for column, name in enumerate(spec.rewards):
        # Self-play rewards cancel between seats, so their size says more than their mean.
        metrics[f"reward/{name}"] = mean(outcome.reward[..., column], outcome.valid)
        metrics[f"reward_size/{name}"] = mean(abs(outcome.reward[..., column]), outcome.valid)
    learning = to_slots(outcome.valid, steps.observation)
    for column, head in enumerate(spec.heads):
        # A head with many options reports only its first, which is the idle one.
        options = head.options if len(head.options) <= 8 else head.options[:1]
        for option, label in enumerate(options or ("none",)):
            chosen = decision.action[..., column] == option
            metrics[f"action/{head.name}/{label}"] = mean(
                chosen, learning & decision.used[head.name]
            )
    return metrics
