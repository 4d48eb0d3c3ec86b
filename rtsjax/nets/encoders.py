"""Encoders turn one view's entities and seats into embeddings of the model's width."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.env import Observation, Tree

from .config import Model
from .packing import Layout, ownership


class Weights(nn.Module):
    """A dense layer's matrix and bias."""

    shape: tuple[int, int]
    deviation: float  # See `draw`.

    @nn.compact
    def __call__(self) -> tuple[jax.Array, jax.Array]:
        fill = nn.initializers.constant(self.deviation)
        kernel = self.param("kernel", fill, self.shape, jnp.float32)
        return kernel, self.param("bias", nn.initializers.zeros, self.shape[1:], jnp.float32)


class Layer(nn.Module):
    """A module that computes in `dtype`, over float32 weights."""

    model: Model
    dtype: str

    @nn.nowrap
    def weights(
        self, inputs: int, width: int, name: str, scale: float = 1.0
    ) -> tuple[jax.Array, jax.Array]:
        kernel, bias = Weights((inputs, width), scale * inputs**-0.5, name=name)()
        return kernel.astype(self.dtype), bias.astype(self.dtype)

    @nn.nowrap
    def dense(self, x: jax.Array, width: int, name: str, scale: float = 1.0) -> jax.Array:
        return affine(x, *self.weights(x.shape[-1], width, name, scale))

    @nn.nowrap
    def aside(self, x: jax.Array | None, name: str) -> jax.Array | float:
        """The embedding of an input that a policy can do without. It adds nothing at first,
        nor where the input is zero or absent, nor in a policy that was made without it."""
        if x is None or not (self.is_initializing() or self.has_variable("params", name)):
            return 0.0
        zeros = nn.initializers.zeros
        return nn.Dense(self.model.width, False, self.dtype, kernel_init=zeros, name=name)(x)

    @nn.nowrap
    def norm(self, x: jax.Array, name: str) -> jax.Array:
        return nn.RMSNorm(dtype=self.dtype, name=name)(x)

    @nn.nowrap
    def mlp(self, x: jax.Array, name: str) -> jax.Array:
        width = round(self.model.width * self.model.expansion)
        hidden = self.dense(x, width, f"{name}_in")
        if self.model.activation == "swiglu":
            hidden = nn.silu(hidden) * self.dense(x, width, f"{name}_gate")
        else:
            hidden = {"relu": relu, "gelu": nn.gelu}[self.model.activation](hidden)
        return self.dense(hidden, self.model.width, f"{name}_out", self.model.depth**-0.5)


def affine(x: jax.Array, kernel: jax.Array, bias: jax.Array | float = 0) -> jax.Array:
    # With more axes than two, XLA transposes the activations for the weights' gradient.
    rows = x.reshape(-1, x.shape[-1]).astype(kernel.dtype)
    return (rows @ kernel + bias).reshape(*x.shape[:-1], -1)


@jax.custom_jvp
def relu(x: jax.Array) -> jax.Array:
    """Its gradient reads the result and not `x`, so that `x` need never be written to memory."""
    return jnp.maximum(x, 0)


relu.defjvps(lambda change, result, _: jnp.where(result > 0, change, 0))


def draw(deviations: Callable[[], Tree], seed: int) -> Tree:
    """Random weights.

    Flax fills each matrix with its standard deviation, and NumPy draws the numbers: a compiled
    generator for every matrix would add many seconds to each start.
    """
    normal = np.random.default_rng(seed).standard_normal
    return jax.tree.map(
        lambda leaf: leaf * normal(leaf.shape, np.float32) if leaf.ndim == 2 else leaf,
        jax.device_get(jax.jit(deviations)()),
    )


class Pooled(Layer):
    """Entities meet only through sums over each seat's holdings, so cost is linear in N."""

    @nn.compact
    def __call__(self, view: Observation, layout: Layout) -> tuple[jax.Array, jax.Array]:
        width, owned = self.model.width, ownership(view, self.dtype)
        others = view.seated[..., None, :] & ~jnp.eye(owned.shape[-1], dtype=bool)
        others = (others / jnp.maximum(others.sum(axis=-1, keepdims=True), 1)).astype(self.dtype)
        share = 1 / (owned.sum(axis=-2)[..., None] + 4)
        entities = self.dense(layout.features, width, "entities")
        seats = self.dense(view.seats, width, "seats") + self.aside(view.goal, "goal")
        for block in range(self.model.depth):
            entities += self.mlp(entities + layout.from_owners(seats), f"entities_{block}")
            own = jnp.concatenate([seats, share * layout.to_owners(entities)], axis=-1)
            context = jnp.concatenate([own, others @ own], axis=-1)
            seats += self.mlp(self.norm(context, f"norm_{block}"), f"seats_{block}")
        return entities, self.norm(seats, "norm")


class Transformer(Layer):
    """Pre-norm attention over entities and seats, with a learned bias between the same side."""

    @nn.compact
    def __call__(self, view: Observation, layout: Layout) -> tuple[jax.Array, jax.Array]:
        width, owned = self.model.width, ownership(view, self.dtype)
        seats = self.dense(view.seats, width, "seats") + self.aside(view.goal, "goal")
        entities = self.dense(view.entities, width, "entities") + owned @ seats
        tokens = jnp.concatenate([entities, seats], axis=-2)
        own_seat = jnp.eye(owned.shape[-1], dtype=self.dtype) * view.seated[..., None]
        side = jnp.concatenate([owned, own_seat], axis=-2)
        visible = jnp.concatenate([view.present, view.seated], axis=-1)
        kind = nn.remat(Block) if self.model.remat else Block
        for block in range(self.model.depth):
            tokens = kind(self.model, self.dtype, name=f"block_{block}")(tokens, side, visible)
        tokens = self.norm(tokens, "norm")
        return layout.pack(tokens[..., : owned.shape[-2], :]), tokens[..., owned.shape[-2] :, :]


class Block(Layer):
    @nn.compact
    def __call__(self, tokens: jax.Array, side: jax.Array, visible: jax.Array) -> jax.Array:
        heads, (count, width) = self.model.attention_heads, tokens.shape[-2:]
        x = self.norm(tokens, "attention_norm")
        query, key, value = (
            self.dense(x, width, name).reshape(-1, count, heads, width // heads)
            for name in ("query", "key", "value")
        )
        kinship = self.param("kinship", lambda _: jnp.linspace(-2, 2, heads, dtype=jnp.float32))
        bias = kinship[:, None, None] * (side @ side.mT).reshape(-1, 1, count, count)
        mask = visible.reshape(-1, 1, 1, count)
        mixed = attend(query, key, value, bias.astype(self.dtype), mask)
        scale = self.model.depth**-0.5
        tokens += self.dense(mixed.reshape(tokens.shape), width, "attention_out", scale)
        return tokens + self.mlp(self.norm(tokens, "mlp_norm"), "mlp")


def attend(*inputs: jax.Array) -> jax.Array:
    """cuDNN's fused kernel if it takes these shapes on this GPU, and otherwise what XLA makes."""
    if jax.default_backend() == "gpu" and inputs[0].dtype == jnp.bfloat16:
        fused = partial(jax.nn.dot_product_attention, implementation="cudnn")
        with suppress(RuntimeError, ValueError):  # Some shapes are refused only for the gradient.
            jax.eval_shape(lambda *inputs: jax.vjp(fused, *inputs)[0], *inputs)
            return fused(*inputs)
    return jax.nn.dot_product_attention(*inputs)


ENCODERS = {"pooled": Pooled, "transformer": Transformer}
