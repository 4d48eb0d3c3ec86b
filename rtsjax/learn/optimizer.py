"""Schedules and optimisers."""

import jax
import jax.numpy as jnp
import optax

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


def optimizer(algo: Algo, rate: jax.Array | float = 0.0) -> optax.GradientTransformation:
    """Its state does not depend on `rate`, so a schedule may follow steps or the clock."""
    inner = {
        "adam": optax.adam(1.0),
        "adamw": optax.adamw(1.0, weight_decay=algo.weight_decay, mask=_matrices),
        "muon": muon(algo.weight_decay),
    }[algo.optimizer]
    clip = optax.flatten(optax.clip_by_global_norm(algo.max_grad_norm))  # One sum, not many.
    chain = optax.chain(clip, inner, optax.scale(rate))
    # Adam ignores shapes, and compiles much faster over one vector.
    return optax.flatten(chain) if algo.optimizer == "adam" else chain


def _matrices(params: Tree) -> Tree:
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)
