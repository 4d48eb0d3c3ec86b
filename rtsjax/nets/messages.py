"""Message passing between each slot and its candidates, over their pair features."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from rtsjax.runtime import ops

from .categorical import FORBIDDEN
from .layers import Layer, affine, relu
from .packing import Layout

OUTPUT_INIT_SCALE = 0.5


class Messages(Layer):
    """A slot attends to its candidates. Each message goes to both ends of its pair."""

    @nn.compact
    def __call__(self, entities: jax.Array, layout: Layout) -> jax.Array:
        view, width = layout.slots, self.model.head_width
        slots = view.acts.shape[-1]
        keys = self.dense(entities, width, "key").reshape(-1, width)
        query = self.dense(entities[..., :slots, :], width, "query")
        kernel, bias = self.weights(view.pairs.shape[-1], width, "pair")
        candidates = ops.take(keys, layout.candidate_rows)
        messages = ops.add_to_each(affine(view.pairs, kernel), candidates, query + bias, relu)
        messages = ops.barrier(messages * self._attention(messages, layout.linked)[..., None])

        at_slots = ops.reduce_rows(jnp.add, lambda row: row, jnp.moveaxis(messages, -3, 0))
        others = [(0, 0)] * (entities.ndim - 2) + [(0, entities.shape[-2] - slots), (0, 0)]
        at_slots = jnp.pad(at_slots, others)
        rows = jnp.zeros_like(keys).at[layout.candidate_rows.ravel()]
        at_candidates = rows.add(
            messages.reshape(-1, width), mode="promise_in_bounds", wrap_negative_indices=False
        )
        both = jnp.concatenate([at_slots, at_candidates.reshape(at_slots.shape)], axis=-1)
        return self.dense(both, self.model.width, "out", scale=OUTPUT_INIT_SCALE)

    @nn.nowrap
    def _attention(self, messages: jax.Array, linked: jax.Array) -> jax.Array:
        """A softmax over the candidates and one more logit of 0, which stands for none of them."""
        kernel, bias = self.weights(messages.shape[-1], 1, "score")
        scores = jnp.where(linked, ops.weigh(messages, kernel[:, 0]) + bias, FORBIDDEN)
        top = jax.lax.stop_gradient(jnp.maximum(scores.max(axis=-2, keepdims=True), 0))
        weights = ops.barrier(jnp.exp(scores - top))
        return ops.barrier(weights / (weights.sum(axis=-2, keepdims=True) + jnp.exp(-top)))
