"""A user's own loss terms: the functions that `algo.losses` names.

Each takes a `Step`, and returns a loss, or a loss and a dict of metrics. Any of these is a number,
or an array [B, Q] that is averaged over the valid seats. A function may make flax layers as in a
compact method, such as `nn.Dense(1)(step.seats)`. Their weights learn and are saved with the rest.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.base import imports
from rtsjax.base.errors import UserError
from rtsjax.env import Observation, Tree, action_shape
from rtsjax.nets.custom import batched, floats_as
from rtsjax.nets.network import Network, PolicyOutput
from rtsjax.nets.weights import LOSSES

from .config import Algo
from .metrics import Metrics
from .targets import Batch

BUILT_IN = ("policy", "value", "win", "upgo", "cloning", "teacher_value", "held_out")  # Of `loss/`.


class Step(NamedTuple):
    """B views from a minibatch, each with Q seats, N entities and S slots. Floats are float32."""

    observation: Observation
    entities: jax.Array  # [B, N, width]: the embeddings that the action heads read
    seats: jax.Array  # [B, Q, width]: the embeddings that the critic reads
    value: jax.Array  # [B, Q]: the critic's output
    log_probs: dict[str, jax.Array]  # [B, options, S], by head
    action: jax.Array  # int32 [B, S, columns]
    valid: jax.Array  # bool [B, Q]: the seat is learned from
    value_target: jax.Array  # [B, Q]
    progress: jax.Array  # The fraction of the run that is over.
    # In imitation, these are None.
    advantage: jax.Array | None  # [B, Q]: normalised
    reward: jax.Array | None  # [B, Q, len(spec.rewards)]
    next_observation: Observation | None  # At a game's end, its final one.

    def mean(self, values: jax.Array) -> jax.Array:
        """Of [B, Q], over the valid seats."""
        return jnp.where(self.valid, values, 0).sum() / jnp.maximum(self.valid.sum(), 1)


class Term(nn.Module):
    label: str
    function: Callable[[Step], Any]

    @nn.compact
    def __call__(self, step: Step) -> Metrics:
        """The loss and the metrics, as numbers under the names that they are logged by."""
        result = self.function(step)
        value, more = result if isinstance(result, tuple) else (result, {})
        named = {f"loss/{self.label}": value} | {f"{self.label}/{key}": more[key] for key in more}
        return {key: _mean(step, key, each) for key, each in named.items()}


def loss(
    algo: Algo, params: Tree, output: PolicyOutput, batch: Batch, seats: jax.Array, progress: Any
) -> tuple[jax.Array, Metrics]:
    """The terms' weighted sum and their metrics, as this part's share of a mean over `seats`."""
    step = _step(output, batch, progress)
    share = step.valid.sum() / jnp.maximum(seats, 1)
    total = jnp.float32(0)
    metrics: Metrics = {}
    for name, term in _terms(algo).items():
        means: Any = term.apply({"params": params.get(LOSSES, {}).get(name, {})}, step)
        metrics |= {key: share * mean for key, mean in means.items()}
        total += algo.loss_weights.get(name, 1.0) * metrics[f"loss/{name}"]
    return total, metrics


def initial_params(
    algo: Algo, network: Network, params: Tree, view: Observation, seed: int
) -> Tree:
    """The terms' own first weights, to go beside the network's `params`."""
    if not algo.losses:
        return {}
    blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), view)
    terms = tuple(_terms(algo).items())
    found = jax.device_get(_init(network, terms, params, blank, np.uint32(seed)))
    return {LOSSES: found} if found else {}


@jax.jit(static_argnums=(0, 1))
def _init(network: Network, terms: tuple, params: Tree, view: Observation, seed: jax.Array) -> Tree:
    action = jnp.zeros(action_shape(network.heads, view), jnp.int32)
    output = network.score(params, view, action, embed=True)
    zeros = jnp.zeros_like(output.value)
    reward = jnp.zeros((*zeros.shape, len(network.rewards)))
    batch = Batch(view, action, output.log_prob, zeros == 0, zeros, zeros, zeros, teacher=None)
    step = _step(output, batch._replace(reward=reward, next_observation=view), jnp.float32(0))
    keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), 1), len(terms))
    made = {name: term.init(key, step) for (name, term), key in zip(terms, keys, strict=True)}
    return {name: variables["params"] for name, variables in made.items() if "params" in variables}


def _terms(algo: Algo) -> dict[str, Term]:
    terms = {}
    for name, path in algo.loss_paths.items():
        function = imports.load("algo.losses", path)
        if isinstance(function, type) or not callable(function):
            raise UserError(f"algo.losses: {path} is not a function.")
        if name in BUILT_IN:
            raise UserError(f"algo.losses: loss/{name} is a metric already. Rename {path}.")
        terms[name] = Term(name, function)
    return terms


def _step(output: PolicyOutput, batch: Batch, progress: jax.Array) -> Step:
    lead, seats = batch.observation.first.shape, batch.observation.seated.shape[-1]
    by_view = partial(batched, lead=lead)

    def by_seat(values: jax.Array | None) -> Any:
        """From [..., P, ...]."""
        return None if values is None else values.reshape(-1, seats, *values.shape[len(lead) :])

    assert output.embeddings
    step = Step(
        observation=by_view(batch.observation),
        entities=by_view(output.embeddings[0]),
        seats=by_view(output.embeddings[1]),
        value=by_seat(output.value),
        log_probs=by_view(output.log_probs),
        action=by_view(batch.action),
        valid=by_seat(batch.valid),
        value_target=by_seat(batch.value_target),
        progress=jnp.asarray(progress),
        advantage=by_seat(batch.advantage),
        reward=by_seat(batch.reward),
        next_observation=by_view(batch.next_observation),
    )
    return floats_as(step, jnp.float32)


def _mean(step: Step, key: str, value: Any) -> jax.Array:
    wanted = f"a number, or one for each seat, {list(step.valid.shape)}"
    if value is None:
        raise UserError(f"algo.losses: {key} must be {wanted}, not None.")
    value = jnp.asarray(value, jnp.float32)
    if value.ndim and value.shape != step.valid.shape:
        raise UserError(f"algo.losses: {key} must be {wanted}, not {list(value.shape)}.")
    return step.mean(value) if value.ndim else value
