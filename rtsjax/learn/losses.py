"""The one loss, for PPO, IMPALA and behaviour cloning.

A seat is a player, and has a value and an advantage, [..., P]. A slot is one of its units, which
picks an action of its own, [..., V, S]. Terms are summed here over a part of a minibatch, and
divided by the counts of the whole minibatch on all devices, so that the parts add up to a mean.
"""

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

from . import ownership
from .config import Algo
from .metrics import Metrics
from .optimizer import scheduled
from .targets import Batch


class Counts(NamedTuple):
    """What the terms are averaged over."""

    decisions: jax.Array  # The slots that act.
    seats: jax.Array  # The players that are learned from.


def count(batch: Batch) -> Counts:
    return Counts(to_slots(batch.valid, batch.observation).sum(), batch.valid.sum())


def loss(
    algo: Algo,
    output: PolicyOutput,
    batch: Batch,
    counts: Counts,
    progress: jax.Array,
    heads: Sequence[Head] = (),
) -> tuple[jax.Array, Metrics]:
    """policy loss + win loss + value loss - entropy + the teacher's terms, each with its weight.

    Every entry of `terms` is logged. `progress` is the fraction of the run that is over.
    """
    acting = to_slots(batch.valid, batch.observation)

    def slot_mean(values: jax.Array, used: jax.Array) -> jax.Array:
        return jnp.where(acting & used, values, 0).sum() / jnp.maximum(counts.decisions, 1)

    def seat_mean(values: jax.Array) -> jax.Array:
        return jnp.where(batch.valid, values, 0).sum() / jnp.maximum(counts.seats, 1)

    terms = {"loss/value": seat_mean((output.value - batch.value_target) ** 2)}
    win_error = optax.sigmoid_binary_cross_entropy(output.win_logit, batch.win_target)
    terms["loss/win"] = seat_mean(win_error)
    if batch.log_prob is None:  # Demonstrations have no behaviour policy.
        total, sums = bc_loss(algo, heads, output, batch, acting)
    else:
        total, sums = policy_gradient_loss(algo, output, batch, acting)
    total /= jnp.maximum(counts.decisions, 1)
    terms |= {name: value / jnp.maximum(counts.decisions, 1) for name, value in sums.items()}

    total += algo.win_weight * terms["loss/win"]
    if output.component_values and batch.component_targets:  # A value head for each reward.
        for name, value in output.component_values.items():
            error = value - batch.component_targets[name]
            terms[f"value_loss/{name}"] = seat_mean(error**2)
            total += algo.value_weight * terms[f"value_loss/{name}"]
    else:
        total += algo.value_weight * terms["loss/value"]

    if output.ownership is not None and batch.ownership_target is not None:
        error = ownership.error(batch.observation, output.ownership, batch.ownership_target)
        terms["loss/ownership"] = seat_mean(error)
        total += algo.ownership.weight * terms["loss/ownership"]

    for name, log_probs in output.log_probs.items():
        terms[f"entropy/{name}"] = slot_mean(categorical.entropy(log_probs), output.used[name])
        weight = scheduled(algo.entropy, progress) * algo.entropy_heads.get(name, 1.0)
        total -= weight * terms[f"entropy/{name}"]

    if teacher := batch.teacher:
        for name, log_probs in output.log_probs.items():
            kl = categorical.kl(teacher.log_probs[name], log_probs)
            terms[f"teacher_kl/{name}"] = slot_mean(kl, output.used[name])
            weight = scheduled(algo.teacher.kl, progress) * algo.teacher.heads.get(name, 1.0)
            total += weight * terms[f"teacher_kl/{name}"]
        value_gap = (output.value - teacher.value) ** 2
        win_gap = (jnp.tanh(output.win_logit / 2) - jnp.tanh(teacher.win_logit / 2)) ** 2
        terms["loss/teacher_value"] = seat_mean(value_gap + win_gap)
        total += scheduled(algo.teacher.value, progress) * terms["loss/teacher_value"]

    # A new built-in term goes here: put its `slot_mean` or `seat_mean` in `terms`, and add it
    # to `total` with a weight from `Algo`. Its data goes in `Batch`. It also runs in cloning.
    return total, {"loss": total, **terms}


def policy_gradient_loss(
    algo: Algo, output: PolicyOutput, batch: Batch, acting: jax.Array
) -> tuple[jax.Array, Metrics]:
    """The policy loss on a rollout, and its metrics, summed over the slots that are `acting`."""
    view = batch.observation
    slot_log_ratio = jnp.where(acting, output.log_prob - batch.log_prob, 0)
    # Where a player's slots share its advantage, both forms have the same gradient until clipped.
    per_slot = algo.clip_per == "entity"
    log_ratio = slot_log_ratio if per_slot else to_players(slot_log_ratio, view)
    slot_tested = log_ratio if per_slot else to_slots(log_ratio, view)  # For `clipped`.
    if algo.surrogate == "clipped":
        surrogate = partial(clipped_surrogate, clip=algo.clip)
        clipped = abs(jnp.expm1(slot_tested)) > algo.clip
    else:
        surrogate = partial(vtrace_pg_loss, rho_bar=algo.rho_bar)
        clipped = jnp.exp(slot_tested) > algo.rho_bar + 1e-4  # On-policy, rounding passes 1.

    def policy_loss(advantage: jax.Array, by_slot: jax.Array | None = None) -> jax.Array:
        if per_slot:
            by_slot = to_slots(advantage, view) if by_slot is None else by_slot
            return surrogate(log_ratio, by_slot, acting)
        return surrogate(log_ratio, advantage, batch.valid)

    sums = {
        "loss/policy": policy_loss(batch.advantage, batch.slot_advantage),
        "kl": jnp.sum(jnp.expm1(slot_log_ratio) - slot_log_ratio),  # ratio - 1 - log(ratio)
        "clipped": jnp.sum(acting & clipped),
    }
    if batch.upgo_advantage is None:
        return sums["loss/policy"], sums
    sums["loss/upgo"] = policy_loss(batch.upgo_advantage)
    return sums["loss/policy"] + algo.upgo * sums["loss/upgo"], sums


def clipped_surrogate(
    log_ratio: jax.Array, advantage: jax.Array, valid: jax.Array, *, clip: float
) -> jax.Array:
    """PPO's policy loss (Schulman et al., 2017), summed over what is `valid`."""
    chex.assert_equal_shape([log_ratio, advantage, valid])
    ratio = jnp.exp(jnp.where(valid, log_ratio, 0.0))
    gain = jnp.minimum(ratio * advantage, ratio.clip(1 - clip, 1 + clip) * advantage)
    return -jnp.sum(gain, where=valid)


def vtrace_pg_loss(
    log_ratio: jax.Array, advantage: jax.Array, valid: jax.Array, *, rho_bar: float
) -> jax.Array:
    """IMPALA's policy loss, summed: the policy gradient under a truncated importance weight."""
    chex.assert_equal_shape([log_ratio, advantage, valid])
    log_ratio = jnp.where(valid, log_ratio, 0.0)
    rho = jax.lax.stop_gradient(jnp.minimum(jnp.exp(log_ratio), rho_bar))
    return -jnp.sum(rho * advantage * log_ratio, where=valid)


def bc_loss(
    algo: Algo, heads: Sequence[Head], output: PolicyOutput, batch: Batch, acting: jax.Array
) -> tuple[jax.Array, Metrics]:
    """The negative log-likelihood of demonstrations, summed, and counts for each head's accuracy.

    A head is `right` where the option shown is its likeliest. Waiting is common and easy to
    predict, so `moves` is about the first head only where that was shown something other than 0.
    """
    total = -jnp.sum(output.log_prob, where=acting)
    sums = {"loss/cloning": total}
    actions = split_action(heads, batch.observation, batch.action)
    for head in heads:
        name, log_probs = head.name, output.log_probs[head.name]
        shown, likeliest = _compare(head, batch.observation, actions[name], log_probs)
        right = (shown == likeliest).all(axis=-2)
        cases = {name: acting & output.used[name]}
        weight = algo.cloning.get(name, 1)
        log_likelihood = jnp.sum(log_probs, where=shown & cases[name][..., None, :])
        if name in algo.cloning:
            total -= (weight - 1) * log_likelihood  # `total` has it once already.
        if algo.label_smoothing and head.kind != "subset":
            legal = head.allows(batch.observation, actions)[1] & cases[name][..., None, :]
            even = legal / jnp.maximum(legal.sum(axis=-2, keepdims=True), 1)
            total += weight * algo.label_smoothing * (log_likelihood - jnp.sum(even * log_probs))
        if head is heads[0]:
            columns = batch.action[..., : head.width(batch.observation)]
            cases["moves"] = acting & (columns > 0).any(axis=-1)
        for case, asked in cases.items():
            sums |= {f"right/{case}": (asked & right).sum(), f"asked/{case}": asked.sum()}
    return total, sums


def _compare(head: Head, view: Observation, action: jax.Array, log_probs: jax.Array) -> tuple:
    """The options that were shown and the likeliest ones, as flags in the shape of `log_probs`."""
    if head.picks:
        return picks.shown(action, head.picks), picks.likeliest(log_probs, head.count(view))
    if head.kind == "subset":
        taken = action > 0, subsets.likeliest(log_probs)
        return tuple(jnp.concatenate([~flags, flags], axis=-2) for flags in taken)
    best = categorical.one_hot(log_probs.argmax(axis=-2), log_probs.shape[-2])
    return head.offers(view, action), best
