"""Action heads. Each gives logits for a slot's context, and embeds its choice for later heads."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from rtsjax.env import Head
from rtsjax.runtime.ops import add_to_each, apart, elementwise, take, weigh

from .categorical import one_hot
from .layers import Layer, affine, relu
from .picks import Scorer

# Takes logits [..., options, S], or a scorer for a head with `picks`. Returns the option picked in
# each slot, or a subset's flags.
Choose = Callable[[jax.Array | Scorer], jax.Array]

OUTPUT_INIT_SCALE = 0.05  # Of the last layers: an untrained policy is close to its prior.


class Targets(NamedTuple):
    """What a head may point at."""

    entities: jax.Array  # Their embeddings.
    candidates: jax.Array  # int32 [..., K, S]: the candidates' rows among all views' entities
    pairs: jax.Array  # [..., K, S, features]: of each candidate and slot
    cells: jax.Array | None  # The embeddings of the grid's cells.


class ChoiceHead(Layer):
    head: Head

    @nn.compact
    def __call__(self, context: jax.Array, targets: Targets, choose: Choose) -> jax.Array:
        options = len(self.head.options)
        logits = self.dense(elementwise(relu, context), options, "logits", scale=OUTPUT_INIT_SCALE)
        choice = choose(logits.mT)
        return self.dense(one_hot(choice, options).mT, context.shape[-1], "embedding")


class PointerHead(Layer):
    """Scores each candidate from the slot's context, the candidate and their pair features."""

    head: Head

    @nn.nowrap
    def scores(self, context: jax.Array, targets: Targets) -> tuple[jax.Array, jax.Array]:
        """Those of the candidates [..., K, S], and each entity's key."""
        width = self.model.head_width
        keys = self.dense(targets.entities, width, "key").reshape(-1, width)
        kernel, bias = self.weights(_pairs(targets).shape[-1], width, "pair")
        query = self.dense(context, width, "query") + bias
        pairs = apart(affine(_pairs(targets), kernel))
        hidden = add_to_each(pairs, take(keys, targets.candidates), query, relu)
        kernel, bias = self.weights(width, 1, "score", scale=OUTPUT_INIT_SCALE)
        scores = weigh(hidden, kernel[:, 0]) + bias
        for column, hint in enumerate(self.head.hints):
            if hint:  # A rollout stores the features in the layers' type.
                scores += hint * targets.pairs[..., column].astype(self.dtype).astype(jnp.float32)
        return scores, keys

    @nn.compact
    def __call__(self, context: jax.Array, targets: Targets, choose: Choose) -> jax.Array:
        scores, keys = self.scores(context, targets)
        no_op = self.dense(elementwise(relu, context), 1, "nothing", scale=OUTPUT_INIT_SCALE).mT
        index = jnp.maximum(choose(jnp.concatenate([no_op, scores], axis=-2)) - 1, 0)

        slots = index.shape[-1]
        pairs = _pairs(targets)
        flat = pairs.reshape(*index.shape[:-1], -1, pairs.shape[-1])
        target = jnp.where(one_hot(index, pairs.shape[-3]), targets.candidates, 0).sum(axis=-2)
        chosen = [_rows(flat, index * slots + jnp.arange(slots)), take(keys, target)]
        return self.dense(jnp.concatenate(chosen, axis=-1), context.shape[-1], "embedding")


class SubsetHead(PointerHead):
    """Later heads see the mean of the chosen candidates, and how many they are."""

    @nn.compact
    def __call__(self, context: jax.Array, targets: Targets, choose: Choose) -> jax.Array:
        scores, keys = self.scores(context, targets)
        keys = take(keys, targets.candidates)
        chosen = choose(self.scorer(context, scores, keys) if self.head.picks else scores)
        summary = jnp.concatenate(_summary(keys, chosen), axis=-1)
        return self.dense(summary, context.shape[-1], "embedding")

    @nn.nowrap
    def scorer(self, context: jax.Array, scores: jax.Array, keys: jax.Array) -> Scorer:
        """What has been picked so far changes the scores of the rest, and of the end token."""
        width = keys.shape[-1]
        hidden = elementwise(relu, context)
        start = self.dense(hidden, width, "start")
        per_pick = self.dense(hidden, width, "pace")
        when_picked = self.dense(keys, width, "trace")
        pick_keys = self.dense(keys, width, "wish", scale=OUTPUT_INIT_SCALE)
        end_key = self.dense(hidden, width, "end", scale=OUTPUT_INIT_SCALE)
        pick_keys = jnp.concatenate([pick_keys, end_key[..., None, :, :]], axis=-3)
        end_score = self.dense(hidden, 1, "nothing", scale=OUTPUT_INIT_SCALE)
        scores = jnp.concatenate([scores, end_score.mT], axis=-2)

        def score(taken: jax.Array) -> jax.Array:
            mean, size = _summary(when_picked, taken)
            query = jnp.tanh(start + mean + size * per_pick)
            return scores + (pick_keys * query[..., None, :, :]).sum(-1)

        return score


class CellHead(Layer):
    """One distribution over the whole grid, so that it can have several peaks and any mask."""

    head: Head

    @nn.compact
    def __call__(self, context: jax.Array, targets: Targets, choose: Choose) -> jax.Array:
        assert targets.cells is not None
        cells = targets.cells.reshape(*context.shape[:-2], -1, targets.cells.shape[-1])
        hidden = elementwise(relu, context)
        query = self.dense(hidden, cells.shape[-1], "query", scale=OUTPUT_INIT_SCALE)
        chosen = _rows(cells, choose(cells @ query.mT))
        return self.dense(chosen, context.shape[-1], "embedding")


def _summary(rows: jax.Array, taken: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The mean of those `rows` [..., K, S, width] that are `taken`, and the log of their number."""
    taken = taken.astype(rows.dtype)[..., None]
    count = taken.sum(axis=-3)
    return (taken * rows).sum(axis=-3) / jnp.maximum(count, 1), jnp.log1p(count)


def _pairs(targets: Targets) -> jax.Array:
    """A layer needs an input, so a game with no pair features gets one that is always 0."""
    return targets.pairs if targets.pairs.shape[-1] else targets.pairs.sum(axis=-1, keepdims=True)


def _rows(table: jax.Array, index: jax.Array) -> jax.Array:
    """Look up rows of `table` [*views, N, width] by `index` [*views, ...]."""
    count, width = table.shape[-2:]
    first = jnp.arange(0, table.size // width, count, dtype=jnp.int32)[:, None]
    rows = take(table.reshape(-1, width), index.reshape(len(first), -1) + first)
    return rows.reshape(*index.shape, width)


HEADS = {"choice": ChoiceHead, "pointer": PointerHead, "subset": SubsetHead, "cell": CellHead}
