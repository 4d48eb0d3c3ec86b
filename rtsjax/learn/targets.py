"""Turn what happened in a rollout into training targets."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.base import scoring
from rtsjax.env import Observation, Tree, to_players
from rtsjax.nets.network import Network, PolicyOutput

from . import returns
from .config import Algo
from .rollout import Rollout, Transition, mean


class Batch(NamedTuple):
    """What the loss needs, [T, B, ...]."""

    observation: Observation
    action: jax.Array
    log_prob: jax.Array  # [V, S]: the actor's. A demonstration has none, and no advantage.
    valid: jax.Array  # bool [P]
    advantage: jax.Array  # [P]: normalised over all devices
    value_target: jax.Array  # [P]
    win_target: jax.Array  # [P]: a probability
    teacher: PolicyOutput | None
    part_targets: dict[str, jax.Array] | None = None  # [P] by reward, for a value head of each
    upgoing: jax.Array | None = None  # [P]: UPGO's advantage, normalised likewise


def reevaluate(
    network: Network, algo: Algo, params: Tree, rollout: Rollout
) -> tuple[PolicyOutput, PolicyOutput]:
    """What `params` make of each step, and of the observation that follows the last."""
    steps, now, memory = rollout.steps, rollout.steps.decision, rollout.games.memory

    def rescore(memory: Tree, step: tuple[Observation, jax.Array]) -> tuple[Tree, PolicyOutput]:
        decision = network.score(params, *step, memory)
        return decision.memory, decision._replace(log_probs={}, memory=None)

    if algo.lag:
        first = None if steps.memory is None else steps.memory[0]
        memory, now = jax.lax.scan(rescore, first, (steps.observation, now.action))
    return now, rescore(memory, (rollout.games.observation, now.action[-1] * 0))[1]


def compute_targets(
    algo: Algo, rewards: Sequence[str], steps: Transition, now: PolicyOutput, last: PolicyOutput
) -> Batch:
    """Add targets to a rollout, given the learner's `reevaluate`."""
    outcome, acted = steps.outcome, steps.decision
    result = outcome.terminated * scoring.signed(steps.points)
    ratio = jnp.exp(to_players(now.log_prob - acted.log_prob, steps.observation))
    elapsed = 1 if outcome.elapsed is None else outcome.elapsed

    def path(value: jax.Array, final: jax.Array, reward: jax.Array, gamma: float) -> tuple:
        later = jnp.concatenate([value[1:], final[None]])
        discount = jnp.float32(gamma) ** elapsed * ~outcome.terminated
        return value, later, reward, discount, outcome.valid & ~outcome.done[..., None]

    def estimate(path: tuple) -> tuple[jax.Array, jax.Array]:
        weight = jnp.where(outcome.valid, ratio, 0)  # Nothing flows back from a lost step.
        inputs = *path, weight
        return returns.vtrace(
            *inputs, trace=algo.gae_lambda, rho_bar=algo.rho_bar, c_bar=algo.c_bar
        )

    reward = outcome.reward.sum(axis=-1) if algo.reward == "shaped" else result
    returned = path(now.value, last.value, reward, algo.gamma)
    # tanh(logit / 2) is the expected result. It is discounted only where it steers the policy.
    steers = algo.critic == "winner"
    expected = jnp.tanh(now.win_logit / 2), jnp.tanh(last.win_logit / 2)
    won = path(*expected, result, algo.gamma if steers else 1.0)
    (advantage, value_target), (win_advantage, win_target) = estimate(returned), estimate(won)
    batch = Batch(
        steps.observation,
        acted.action,
        acted.log_prob,
        outcome.valid,
        standardise(win_advantage if steers else advantage, outcome.valid),
        value_target,
        (1 + win_target.clip(-1, 1)) / 2,
        steps.teacher,
    )
    if now.parts and last.parts:  # The estimator is linear, so the parts add up to the total.
        parts = {
            name: estimate(path(now.parts[name], last.parts[name], reward, algo.gamma))[1]
            for name, reward in zip(rewards, jnp.unstack(outcome.reward, axis=-1), strict=True)
        }
        batch = batch._replace(part_targets=parts)
    if algo.upgo:
        value, *rest, continues = won if steers else returned
        upgoing = returns.upgo(value, *rest, continues & jnp.roll(outcome.valid, -1, axis=0))  # type: ignore[call-arg]
        batch = batch._replace(upgoing=standardise(upgoing, outcome.valid))
    return batch


def standardise(values: jax.Array, mask: jax.Array) -> jax.Array:
    centred = jnp.where(mask, values - mean(values, mask), 0)
    return centred * jax.lax.rsqrt(mean(centred**2, mask) + 1e-12)
