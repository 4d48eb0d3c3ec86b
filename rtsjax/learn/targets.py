"""From a rollout to what the loss needs: advantages and value targets."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.base import scoring
from rtsjax.env import Observation, Spec, Tree, to_players, to_slots
from rtsjax.nets.network import Network, PolicyOutput

from . import ownership
from .config import Algo
from .metrics import global_mean
from .optimizer import scheduled
from .returns import TdInputs, upgo_advantage, vtrace
from .rollout import Rollout, Transition


class Batch(NamedTuple):
    """The loss's data. Every array leads with [T, B]."""

    observation: Observation
    action: jax.Array
    log_prob: jax.Array  # [V, S]: under the actor's weights; None for a demonstration
    valid: jax.Array  # bool [P]: the seat is learned from
    advantage: jax.Array  # [P]: normalised over all devices; None for a demonstration
    value_target: jax.Array  # [P]
    win_target: jax.Array  # [P]: the win classifier's target, a probability
    teacher: PolicyOutput | None  # The teacher's output for the same action.
    component_targets: dict[str, jax.Array] | None = None  # [P]: `value_target` by reward
    upgo_advantage: jax.Array | None = None  # [P]: normalised over all devices
    ownership_target: jax.Array | None = None  # [V, 1 + Q, N]
    slot_advantage: jax.Array | None = None  # [V, S]: in place of `advantage`, with local credit
    reward: jax.Array | None = None  # [P, rewards]: only for `algo.losses`
    next_observation: Observation | None = None  # Only for `algo.losses`.


def reevaluate(
    network: Network, algo: Algo, params: Tree, rollout: Rollout
) -> tuple[PolicyOutput, PolicyOutput]:
    """The learner's output for each step, and for the observation after the last one.

    Without lag, the actor had the same weights, so only that last one is computed.
    """

    def score(memory: Tree, step: tuple[Observation, jax.Array]) -> tuple[Tree, PolicyOutput]:
        output = network.score(params, *step, memory)
        return output.memory, output._replace(log_probs={}, memory=None)

    steps = rollout.transitions
    if algo.lag:
        first = None if steps.memory is None else steps.memory[0]
        memory, outputs = jax.lax.scan(score, first, (steps.observation, steps.actor_out.action))
    else:
        memory, outputs = rollout.games.memory, steps.actor_out
    no_action = outputs.action[-1] * 0  # Only the values are read.
    return outputs, score(memory, (rollout.games.observation, no_action))[1]


def compute_targets(
    algo: Algo,
    reward_names: Sequence[str],
    steps: Transition,
    learner_out: PolicyOutput,
    bootstrap_out: PolicyOutput,
) -> Batch:
    """Targets for both critics, the value head and the win classifier. One gives the advantage."""
    outcome = steps.outcome
    result = outcome.terminated * scoring.signed(steps.score)  # +1, 0 or -1 at a game's end.
    ratio = jnp.exp(to_players(learner_out.log_prob - steps.actor_out.log_prob, steps.observation))
    elapsed = 1 if outcome.elapsed is None else outcome.elapsed

    def td_inputs(value: jax.Array, last: jax.Array, reward: jax.Array, gamma: float) -> TdInputs:
        next_value = jnp.concatenate([value[1:], last[None]])
        discount = jnp.float32(gamma) ** elapsed * ~outcome.terminated
        continues = outcome.valid & ~outcome.done[..., None]
        return TdInputs(value, next_value, reward, discount, continues)

    def estimate(td: TdInputs) -> tuple[jax.Array, jax.Array]:
        masked = jnp.where(outcome.valid, ratio, 0)  # Nothing flows back from an invalid step.
        trace = partial(vtrace, td, masked, rho_bar=algo.rho_bar, c_bar=algo.c_bar)
        advantage, target = trace(lambda_=algo.gae_lambda)
        if algo.advantage_lambda is not None:
            advantage, _ = trace(lambda_=algo.advantage_lambda)
        return advantage, target

    # Paying par's interest, as a part of the first reward, makes it what values are discounted to.
    interest = (1 - jnp.float32(algo.gamma) ** elapsed) * ~outcome.terminated * _par(algo, steps)
    rewards = outcome.reward if algo.reward == "shaped" else result[..., None]
    rewards = rewards.at[..., 0].add(interest)
    reward = rewards.sum(axis=-1)
    return_td = td_inputs(learner_out.value, bootstrap_out.value, reward, algo.gamma)
    # tanh(logit / 2) is the expected result. It is discounted only if it gives the advantage.
    use_win_critic = algo.critic == "winner"
    expected, last = (jnp.tanh(out.win_logit / 2) for out in (learner_out, bootstrap_out))
    win_reward, win_gamma = (reward, algo.gamma) if use_win_critic else (result, 1.0)
    win_td = td_inputs(expected, last, reward=win_reward, gamma=win_gamma)
    advantage, value_target = estimate(return_td)
    win_advantage, win_target = estimate(win_td)
    batch = Batch(
        observation=steps.observation,
        action=steps.actor_out.action,
        log_prob=steps.actor_out.log_prob,
        valid=outcome.valid,
        advantage=normalise(win_advantage if use_win_critic else advantage, outcome.valid),
        value_target=value_target,
        win_target=(1 + win_target.clip(-1, 1)) / 2,
        teacher=steps.teacher_out,
    )
    if (values := learner_out.component_values) and (lasts := bootstrap_out.component_values):
        by_component = {  # V-trace is linear, so these add up to `value_target`.
            name: estimate(td_inputs(values[name], lasts[name], reward, algo.gamma))[1]
            for name, reward in zip(reward_names, jnp.unstack(rewards, axis=-1), strict=True)
        }
        batch = batch._replace(component_targets=by_component)
    if algo.upgo:  # It compares with the next step's action, so that step must be valid.
        td = win_td if use_win_critic else return_td
        td = td._replace(continues=td.continues & jnp.roll(outcome.valid, -1, axis=0))
        batch = batch._replace(upgo_advantage=normalise(upgo_advantage(td), outcome.valid))
    return batch


def _par(algo: Algo, steps: Transition) -> jax.Array | float:
    """The expected result, from -1 to 1, of an even chance among the players left."""
    if algo.discount_to == "zero":
        return 0.0
    players = steps.observation.seated.sum(axis=(-2, -1))[..., None]
    return scoring.signed(1 / jnp.maximum(players, 1).astype(jnp.float32))


def with_shaping(algo: Algo, spec: Spec, steps: Transition, progress: jax.Array) -> Transition:
    """With the rewards that `algo.shaping` names at their present weight."""
    shaped = jnp.array([name in algo.shaping.rewards for name in spec.rewards])
    weights = jnp.where(shaped, scheduled(algo.shaping, progress), 1)
    return steps._replace(outcome=steps.outcome._replace(reward=steps.outcome.reward * weights))


def with_ownership(
    algo: Algo,
    spec: Spec,
    batch: Batch,
    rollout: Rollout,
    log_chances: tuple[jax.Array, jax.Array],
    progress: jax.Array,
) -> Batch:
    """`log_chances` are the learner's `ownership`, at each step and after the last."""
    config, view = algo.ownership, batch.observation
    predicted, last = map(ownership.chances, (view, rollout.games.observation), log_chances)
    target = ownership.targets(config, view, rollout.transitions.outcome.done, predicted, last)
    worth = jnp.ones(view.present.shape, jnp.float32)
    if config.worth is not None:
        worth *= view.entities[..., spec.entity_features.index(config.worth)]
    local = ownership.local_advantage(view, target - predicted, worth)
    acting = to_slots(batch.valid, view)
    credit = scheduled(config.credit, progress) * normalise(local, acting)
    advantage = normalise(to_slots(batch.advantage, view) + credit, acting)
    return batch._replace(ownership_target=target, slot_advantage=advantage)


def with_consequences(batch: Batch, rollout: Rollout) -> Batch:
    """With what followed each step, which a user's loss term may predict."""

    def shifted(steps: jax.Array, last: jax.Array) -> jax.Array:
        return jnp.concatenate([steps[1:], last[None]])

    following = jax.tree.map(shifted, batch.observation, rollout.games.observation)
    return batch._replace(reward=rollout.transitions.outcome.reward, next_observation=following)


def normalise(values: jax.Array, mask: jax.Array) -> jax.Array:
    centred = jnp.where(mask, values - global_mean(values, mask), 0)
    return centred * jax.lax.rsqrt(global_mean(centred**2, mask) + 1e-12)
