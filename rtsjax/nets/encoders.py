"""Encoders turn one view's entities and seats into embeddings of the model's width."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from rtsjax.env import Observation
from rtsjax.runtime import ops

from . import attention
from .layers import Layer, affine
from .messages import Messages
from .packing import Layout, ownership


class Pooled(Layer):
    """Entities meet through sums over each seat's holdings, and messages. Cost is linear in N."""

    @nn.compact
    def __call__(self, view: Observation, layout: Layout) -> tuple[jax.Array, jax.Array]:
        width = self.model.width
        owned = ownership(view, self.dtype)
        others = view.seated[..., None, :] & ~jnp.eye(owned.shape[-1], dtype=bool)
        others = (others / jnp.maximum(others.sum(axis=-1, keepdims=True), 1)).astype(self.dtype)
        share = 1 / (owned.sum(axis=-2)[..., None] + 4)
        entities = self.dense(layout.features, width, "entities")
        seats = self.dense(view.seats, width, "seats") + self.optional_embedding(view.goal, "goal")
        for block in range(self.model.depth):
            inputs = entities + layout.from_owners(seats)
            if block >= self.model.depth - self.model.messages:
                inputs += Messages(self.model, self.dtype, name=f"messages_{block}")(inputs, layout)
            entities += self.mlp(inputs, f"entities_{block}")
            own = jnp.concatenate([seats, share * layout.to_owners(entities)], axis=-1)
            context = jnp.concatenate([own, ops.blend(others, own)], axis=-1)
            seats += self.mlp(self.normed(context, f"norm_{block}"), f"seats_{block}")
        return entities, self.norm(seats, "norm")


class Transformer(Layer):
    """Pre-norm attention over entities and seats, with a learned bias between the same side."""

    @nn.compact
    def __call__(self, view: Observation, layout: Layout) -> tuple[jax.Array, jax.Array]:
        width = self.model.width
        seats = self.dense(view.seats, width, "seats") + self.optional_embedding(view.goal, "goal")
        entities = self.dense(layout.features, width, "entities") + layout.from_owners(seats)
        tokens = jnp.concatenate([entities.reshape(-1, width), seats.reshape(-1, width)])
        within = attention.sequences(view, layout.placement, layout.most)
        kind = nn.remat(Block) if self.model.remat else Block
        for block in range(self.model.depth):
            tokens = kind(self.model, self.dtype, name=f"block_{block}")(tokens, within)
        own, seated = jnp.split(self.norm(tokens, "norm"), [entities.size // width])
        return own.reshape(entities.shape), seated.reshape(seats.shape)


class Block(Layer):
    @nn.compact
    def __call__(self, tokens: jax.Array, within: attention.Sequences) -> jax.Array:
        heads = self.model.attention_heads
        width = tokens.shape[-1]
        layers = [self.weights(width, width, name) for name in ("query", "key", "value")]
        kernel, bias = (jnp.concatenate(parts, axis=-1) for parts in zip(*layers, strict=True))
        inputs = affine(self.normed(tokens, "attention_norm"), kernel, bias)
        team_bias = self.param("kinship", lambda _: jnp.linspace(-2, 2, heads, dtype=jnp.float32))
        mixed = attention.self_attention(inputs, team_bias, within)
        tokens += self.dense(mixed, width, "attention_out", scale=self.model.depth**-0.5)
        return tokens + self.mlp(self.normed(tokens, "mlp_norm"), "mlp")


ENCODERS = {"pooled": Pooled, "transformer": Transformer}
