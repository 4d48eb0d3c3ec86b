"""Encoders turn one view's entities and seats into embeddings of the model's width."""

from collections.abc import Callable
from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.env import Observation, Tree
from rtsjax.errors import UserError, check, check_choice


@dataclass(frozen=True)
class Model:
    """The `model` config."""

    encoder: str = "pooled"
    core: str = "none"  # Or `lstm` or `transformer`, which give each seat a memory of its game.
    width: int = 32
    depth: int = 2
    expansion: float = 1.0  # The hidden width of a block's MLP, as a multiple of `width`.
    activation: str = "relu"
    attention_heads: int = 4
    head_width: int = 16  # Every source-target pair gets a hidden layer this wide.
    grid_width: int = 8  # The channels of the ResNet, in a game with a grid,
    grid_depth: int = 1  # and its residual blocks.
    history: int = 8  # The steps that a transformer core attends to.
    values: str = "total"  # One value head for the whole reward, or one for `each` component.
    secrets: bool = False  # The critic also reads what the game keeps from the policy.

    def __post_init__(self) -> None:
        check_choice("model.encoder", self.encoder, ENCODERS)
        check_choice("model.core", self.core, ("none", "lstm", "transformer"))
        check_choice("model.values", self.values, ("total", "each"))
        check("model.history", self.history, 1, 1024)
        check_choice("model.activation", self.activation, ("relu", "gelu", "swiglu"))
        for key in ("width", "depth", "attention_heads", "head_width", "grid_width", "grid_depth"):
            check(f"model.{key}", getattr(self, key), 1, 16_384)
        check("model.expansion", self.expansion, 1, 16)
        if self.encoder == "transformer" and self.width % self.attention_heads:
            raise UserError("model.width must be a multiple of model.attention_heads.")


class Layer(nn.Module):
    """A module that computes in `dtype`, over float32 weights."""

    model: Model
    dtype: str

    @nn.nowrap
    def dense(self, x: jax.Array, width: int, name: str, scale: float = 1.0) -> jax.Array:
        init = nn.initializers.constant(scale * x.shape[-1] ** -0.5, jnp.float32)  # See `draw`.
        return nn.Dense(width, dtype=self.dtype, kernel_init=init, name=name)(x)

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
            hidden = getattr(nn, self.model.activation)(hidden)
        return self.dense(hidden, self.model.width, f"{name}_out", self.model.depth**-0.5)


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


def ownership(view: Observation, dtype: str) -> jax.Array:
    """[..., N, Q]: one-hot, and all zero for an entity that nobody owns."""
    seats = jnp.arange(view.seated.shape[-1])
    return (view.present[..., None] & (view.owner[..., None] == seats)).astype(dtype)


class Pooled(Layer):
    """Entities meet only through sums over each seat's holdings, so cost is linear in N."""

    @nn.compact
    def __call__(self, view: Observation) -> tuple[jax.Array, jax.Array]:
        width, owned = self.model.width, ownership(view, self.dtype)
        others = view.seated[..., None, :] & ~jnp.eye(owned.shape[-1], dtype=bool)
        others = (others / jnp.maximum(others.sum(axis=-1, keepdims=True), 1)).astype(self.dtype)
        pool = owned.mT / (owned.mT.sum(axis=-1, keepdims=True) + 4)
        entities = self.dense(view.entities, width, "entities")
        seats = self.dense(view.seats, width, "seats") + self.aside(view.goal, "goal")
        for block in range(self.model.depth):
            entities += self.mlp(entities + owned @ seats, f"entities_{block}")
            own = jnp.concatenate([seats, pool @ entities], axis=-1)
            context = jnp.concatenate([own, others @ own], axis=-1)
            seats += self.mlp(self.norm(context, f"norm_{block}"), f"seats_{block}")
        return entities, self.norm(seats, "norm")


class Transformer(Layer):
    """Pre-norm attention over entities and seats, with a learned bias between the same side."""

    @nn.compact
    def __call__(self, view: Observation) -> tuple[jax.Array, jax.Array]:
        width, owned = self.model.width, ownership(view, self.dtype)
        seats = self.dense(view.seats, width, "seats") + self.aside(view.goal, "goal")
        entities = self.dense(view.entities, width, "entities") + owned @ seats
        tokens = jnp.concatenate([entities, seats], axis=-2)
        own_seat = jnp.eye(owned.shape[-1], dtype=self.dtype) * view.seated[..., None]
        side = jnp.concatenate([owned, own_seat], axis=-2)
        visible = jnp.concatenate([view.present, view.seated], axis=-1)
        for block in range(self.model.depth):
            tokens = Block(self.model, self.dtype, name=f"block_{block}")(tokens, side, visible)
        tokens = self.norm(tokens, "norm")
        return tokens[..., : owned.shape[-2], :], tokens[..., owned.shape[-2] :, :]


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
        mixed = jax.nn.dot_product_attention(query, key, value, bias.astype(self.dtype), mask)
        scale = self.model.depth**-0.5
        tokens += self.dense(mixed.reshape(tokens.shape), width, "attention_out", scale)
        return tokens + self.mlp(self.norm(tokens, "mlp_norm"), "mlp")


ENCODERS = {"pooled": Pooled, "transformer": Transformer}
