"""The one loss. Every term is a sum; the caller divides by counts taken over all devices."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax

from rtsjax.env import Head, Observation, split_action, to_players, to_slots
from rtsjax.nets import categorical, picks, subsets
from rtsjax.nets.network import PolicyOutput

from .config import Algo
from .optimizer import scheduled
from .targets import Batch


class Counts(NamedTuple):
    """What the terms are averaged over."""

    decisions: jax.Array  # slots that act
    seats: jax.Array  # players that take part


def count(batch: Batch) -> Counts:
    return Counts(to_slots(batch.valid, batch.observation).sum(), batch.valid.sum())


def clipped_surrogate(
    log_ratio: jax.Array, advantage: jax.Array, valid: jax.Array, *, clip: float
) -> jax.Array:
    """PPO's policy loss, summed over valid decisions."""
    chex.assert_equal_shape([log_ratio, advantage, valid])
    ratio = jnp.exp(jnp.where(valid, log_ratio, 0.0))
    gain = jnp.minimum(ratio * advantage, ratio.clip(1 - clip, 1 + clip) * advantage)
    return -jnp.sum(gain, where=valid)


def vtrace_pg_loss(
    log_ratio: jax.Array, advantage: jax.Array, valid: jax.Array, *, ceiling: float
) -> jax.Array:
    """IMPALA's policy loss, summed: the policy gradient under a truncated importance weight."""
    chex.assert_equal_shape([log_ratio, advantage, valid])
    log_ratio = jnp.where(valid, log_ratio, 0.0)
    weight = jax.lax.stop_gradient(jnp.minimum(jnp.exp(log_ratio), ceiling))
    return -jnp.sum(weight * advantage * log_ratio, where=valid)


def policy_gradient_loss(
    algo: Algo, decision: PolicyOutput, batch: Batch, acting: jax.Array
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """The policy's loss on a rollout, and its metrics, summed over the slots that are `acting`."""
    view = batch.observation
    # All of a player's slots share its advantage. Unclipped, both forms have the same gradient.
    log_ratio, by_slot = (
        jnp.where(acting, decision.log_prob - batch.log_prob, 0),
        algo.clip_per == "entity",
    )
    unit_ratio, units = (
        (log_ratio, acting) if by_slot else (to_players(log_ratio, view), batch.valid)
    )
    clipped_ratio = log_ratio if by_slot else to_slots(unit_ratio, view)
    if algo.surrogate == "clipped":
        surrogate = partial(clipped_surrogate, clip=algo.clip)
        clipped = abs(jnp.expm1(clipped_ratio)) > algo.clip
    else:
        surrogate = partial(vtrace_pg_loss, ceiling=algo.rho_bar)
        clipped = jnp.exp(clipped_ratio) > algo.rho_bar + 1e-4  # On-policy, 1 is only near 1.

    def policy_loss(advantage: jax.Array) -> jax.Array:
        advantage = to_slots(advantage, view) if by_slot else advantage
        return surrogate(unit_ratio, advantage, units)

    terms = {
        "loss/policy": policy_loss(batch.advantage),
        "kl": jnp.sum(jnp.expm1(log_ratio) - log_ratio),
        "clipped": jnp.sum(acting & clipped),
    }
    if batch.upgoing is None:
        return terms["loss/policy"], terms
    terms["loss/upgo"] = policy_loss(batch.upgoing)
    return terms["loss/policy"] + algo.upgo * terms["loss/upgo"], terms


def bc_loss(
    algo: Algo, heads: Sequence[Head], decision: PolicyOutput, batch: Batch, acting: jax.Array
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """Likewise on demonstrations, which have no `log_prob`: minus their log-likelihood.

    A head is `right` where the option shown is its likeliest. Waiting is common and easy to
    predict, so `moves` is about the first head only where that was shown something other than 0.
    """
    terms = {"loss/cloning": -jnp.sum(decision.log_prob, where=acting)}
    total, columns = terms["loss/cloning"], split_action(heads, batch.observation, batch.action)
    for column, head in enumerate(heads):
        name, log_probs = head.name, decision.log_probs[head.name]
        shown, likeliest = _compare(head, batch.observation, columns[name], log_probs)
        right, cases = (shown == likeliest).all(axis=-2), {name: acting & decision.used[name]}
        if name in algo.cloning:
            own = jnp.sum(log_probs, where=shown & cases[name][..., None, :])
            total -= (algo.cloning[name] - 1) * own
        if column == 0:
            own = batch.action[..., : head.width(batch.observation)]
            cases["moves"] = acting & (own > 0).any(axis=-1)
        for case, asked in cases.items():
            terms |= {f"right/{case}": (asked & right).sum(), f"asked/{case}": asked.sum()}
    return total, terms


def _compare(head: Head, view: Observation, column: jax.Array, log_probs: jax.Array) -> tuple:
    """The options that were shown and the likeliest ones, as flags in the shape of `log_probs`."""
    if head.picks:
        return picks.shown(column, head.picks), picks.likeliest(log_probs, head.count(view))
    if head.kind == "subset":
        taken = column > 0, subsets.likeliest(log_probs)
        return tuple(jnp.concatenate([~flags, flags], axis=-2) for flags in taken)
    best = categorical.one_hot(log_probs.argmax(axis=-2), log_probs.shape[-2])
    return head.offers(view, column), best


def loss(
    algo: Algo,
    decision: PolicyOutput,
    batch: Batch,
    counts: Counts,
    progress: jax.Array,
    heads: Sequence[Head] = (),
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """This part's share of the minibatch's loss, and of its metrics.

    On demonstrations, those include the accuracy of the `heads`.
    """
    view = batch.observation
    acting = to_slots(batch.valid, view)

    def per_decision(values: jax.Array, mask: jax.Array | bool = True) -> jax.Array:
        return jnp.where(acting & mask, values, 0).sum() / jnp.maximum(counts.decisions, 1)

    def per_seat(values: jax.Array) -> jax.Array:
        return jnp.where(batch.valid, values, 0).sum() / jnp.maximum(counts.seats, 1)

    terms = {
        "loss/value": per_seat((decision.value - batch.value_target) ** 2),
        "loss/win": per_seat(
            optax.sigmoid_binary_cross_entropy(decision.win_logit, batch.win_target)
        ),
    }
    if batch.log_prob is None:
        total, own = bc_loss(algo, heads, decision, batch, acting)
    else:
        total, own = policy_gradient_loss(algo, decision, batch, acting)
    total /= jnp.maximum(counts.decisions, 1)
    terms |= {name: value / jnp.maximum(counts.decisions, 1) for name, value in own.items()}
    total += algo.win_weight * terms["loss/win"]
    if decision.parts and batch.part_targets:
        for name, part in decision.parts.items():
            terms[f"value_loss/{name}"] = per_seat((part - batch.part_targets[name]) ** 2)
            total += algo.value_weight * terms[f"value_loss/{name}"]
    else:
        total += algo.value_weight * terms["loss/value"]
    for name, log_probs in decision.log_probs.items():
        terms[f"entropy/{name}"] = per_decision(categorical.entropy(log_probs), decision.used[name])
        total -= scheduled(algo.entropy, progress) * terms[f"entropy/{name}"]
    if teacher := batch.teacher:
        for name, log_probs in decision.log_probs.items():
            kl = categorical.kl(teacher.log_probs[name], log_probs)
            terms[f"teacher_kl/{name}"] = per_decision(kl, decision.used[name])
            weight = scheduled(algo.teacher.kl, progress) * algo.teacher.heads.get(name, 1.0)
            total += weight * terms[f"teacher_kl/{name}"]
        terms["loss/teacher_value"] = per_seat(
            (decision.value - teacher.value) ** 2
            + (jnp.tanh(decision.win_logit / 2) - jnp.tanh(teacher.win_logit / 2)) ** 2
        )
        total += scheduled(algo.teacher.value, progress) * terms["loss/teacher_value"]
    return total, {"loss": total, **terms}
