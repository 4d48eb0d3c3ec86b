"""Schedules and optimisers."""

import inspect
from typing import Any

import jax
import jax.numpy as jnp
import optax

from rtsjax.base import imports
from rtsjax.base.errors import UserError, one_line
from rtsjax.env import Tree

from .config import Algo, Schedule
from .muon import muon


def scheduled(schedule: Schedule, progress: jax.Array) -> jax.Array:
    """The value when the fraction `progress` of the run is over."""
    span = max(schedule.until - schedule.warmup, 1e-9)
    done = jnp.clip((progress - schedule.warmup) / span, 0, 1)
    left = {
        "constant": jnp.ones_like(done),
        "linear": 1 - done,
        "cosine": (1 + jnp.cos(jnp.pi * done)) / 2,
    }
    value = schedule.end + (schedule.start - schedule.end) * left[schedule.shape]
    return jnp.where(progress < schedule.warmup, progress / max(schedule.warmup, 1e-9), 1) * value


def optimizer(algo: Algo, rate: jax.Array | float = 0.0) -> optax.GradientTransformationExtraArgs:
    """Made anew for each update's `rate`, so a schedule may follow steps or the clock."""
    clip = optax.flatten(optax.clip_by_global_norm(algo.max_grad_norm))  # One sum, not many.
    if imports.is_path(algo.optimizer):
        return optax.chain(clip, _by_path(algo, rate))
    inner = {
        "adam": optax.adam(1.0),
        "adamw": optax.adamw(1.0, weight_decay=algo.weight_decay, mask=_matrices),
        "muon": muon(algo.weight_decay),
    }[algo.optimizer]
    chain = optax.chain(clip, inner, optax.scale(rate))
    # Adam ignores shapes, and compiles much faster over one vector.
    return optax.flatten(chain) if algo.optimizer == "adam" else chain


def _by_path(algo: Algo, rate: jax.Array | float) -> optax.GradientTransformation:
    make = imports.load("algo.optimizer", algo.optimizer)
    try:
        inspect.signature(make).bind(learning_rate=rate, **algo.optimizer_options)
    except (TypeError, ValueError) as error:
        call = "cannot be called with learning_rate and algo.optimizer_options"
        raise UserError(f"algo.optimizer={algo.optimizer} {call}: {one_line(error)}.") from None
    made = make(learning_rate=rate, **algo.optimizer_options)
    if not isinstance(made, optax.GradientTransformation):
        raise UserError(f"algo.optimizer={algo.optimizer} gives no optax.GradientTransformation.")
    made = optax.with_extra_args_support(made)

    def update(grads: Tree, state: Tree, params: Tree = None, **extra: Any) -> tuple[Tree, Tree]:
        state = jax.tree.map(_refreshed, state, made.init(params), is_leaf=_is_injected)
        try:
            return made.update(grads, state, params, **extra)
        except TypeError as error:
            given = "gets the gradients, the weights and the loss as `value`, and fails"
            raise UserError(
                f"algo.optimizer={algo.optimizer} {given}: {one_line(error)}"
            ) from error

    return optax.GradientTransformationExtraArgs(made.init, update)


def _is_injected(state: Tree) -> bool:
    return hasattr(state, "hyperparams")


def _refreshed(state: Tree, fresh: Tree) -> Tree:
    """`optax.inject_hyperparams` would keep the rate that its state was first made with."""
    return state._replace(hyperparams=fresh.hyperparams) if _is_injected(state) else state


def _matrices(params: Tree) -> Tree:
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)
