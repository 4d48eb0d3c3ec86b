"""Dense layers, norms and activations, and the drawing of their first weights."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.env import Tree
from rtsjax.runtime import ops
from rtsjax.runtime.ops import apart

from .config import Model
from .weights import matches

Activation = Callable[[jax.Array], jax.Array]


class DenseParams(nn.Module):
    """A dense layer's matrix and bias."""

    shape: tuple[int, int]
    deviation: float  # See `init_params`.

    @nn.compact
    def __call__(self) -> tuple[jax.Array, jax.Array]:
        fill = nn.initializers.constant(self.deviation)
        kernel = self.param("kernel", fill, self.shape, jnp.float32)
        return kernel, self.param("bias", nn.initializers.zeros, self.shape[1:], jnp.float32)


class NormScale(nn.Module):
    """An RMS norm's gain."""

    width: int

    @nn.compact
    def __call__(self) -> jax.Array:
        return self.param("scale", nn.initializers.ones, (self.width,), jnp.float32)


class Normed(NamedTuple):
    """The output of an RMS norm, whose gain the next layer multiplies into its matrix."""

    unit: jax.Array
    scale: jax.Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.unit.shape


class Layer(nn.Module):
    """A module that computes in `dtype`, over float32 weights."""

    model: Model
    dtype: str

    @nn.nowrap
    def weights(
        self, inputs: int, width: int, name: str, scale: float = 1.0
    ) -> tuple[jax.Array, jax.Array]:
        kernel, bias = DenseParams((inputs, width), scale * inputs**-0.5, name=name)()
        return kernel.astype(self.dtype), bias.astype(self.dtype)

    @nn.nowrap
    def dense(self, x: jax.Array | Normed, width: int, name: str, scale: float = 1.0) -> jax.Array:
        return affine(x, *self.weights(x.shape[-1], width, name, scale))

    @nn.nowrap
    def optional_embedding(self, x: jax.Array | None, name: str) -> jax.Array | float:
        """The embedding of an input that a policy can do without. It adds nothing at first,
        nor where the input is zero or absent, nor in a policy that was made without it."""
        if x is None or not (self.is_initializing() or self.has_variable("params", name)):
            return 0.0
        zeros = nn.initializers.zeros
        return nn.Dense(self.model.width, False, self.dtype, kernel_init=zeros, name=name)(x)

    @nn.nowrap
    def normed(self, x: jax.Array, name: str) -> Normed:
        unit = ops.unit_rms(x.reshape(-1, x.shape[-1]).astype(self.dtype)).reshape(x.shape)
        return Normed(unit, NormScale(x.shape[-1], name=name)())

    @nn.nowrap
    def norm(self, x: jax.Array, name: str) -> jax.Array:
        unit, scale = self.normed(x, name)
        return (unit * scale).astype(self.dtype)

    @nn.nowrap
    def mlp(self, x: jax.Array | Normed, name: str) -> jax.Array:
        width = round(self.model.width * self.model.expansion)
        activation = ACTIVATIONS[self.model.activation]
        hidden = affine(x, *self.weights(x.shape[-1], width, f"{name}_in"), activation)
        if self.model.activation == "swiglu":
            hidden *= self.dense(x, width, f"{name}_gate")
        return self.dense(hidden, self.model.width, f"{name}_out", scale=self.model.depth**-0.5)


def affine(
    x: jax.Array | Normed,
    kernel: jax.Array,
    bias: jax.Array | None = None,
    then: Activation = lambda x: x,
) -> jax.Array:
    if isinstance(x, Normed):
        return affine(x.unit, (x.scale[:, None] * kernel).astype(kernel.dtype), bias, then)
    # With more axes than two, XLA transposes the activations for the weights' gradient.
    rows = ops.project(x.reshape(-1, x.shape[-1]).astype(kernel.dtype), kernel)
    rows = then(rows) if bias is None else ops.add_bias(rows, bias, then)
    return rows.reshape(*x.shape[:-1], -1)


@jax.custom_jvp
def relu(x: jax.Array) -> jax.Array:
    """Its gradient reads the result and not `x`, so that `x` need never be written to memory."""
    return jnp.maximum(x, 0)


# XLA would rewrite `result > 0` as a test of `x`.
relu.defjvps(lambda change, result, _: jnp.where(result == 0, 0, change))


@jax.custom_jvp
def gelu(x: jax.Array) -> jax.Array:
    """Its gradient shares no work with it, so that a GPU applies it as it writes the product."""
    return nn.gelu(x)


gelu.defjvps(lambda change, _, x: jax.jvp(nn.gelu, [apart(x)], [change])[1])


ACTIVATIONS: dict[str, Any] = {"relu": relu, "gelu": gelu, "swiglu": nn.silu}


def init_params(filled: Tree, seed: int, finished: Sequence[str] = ()) -> Tree:
    """Random weights, from what flax's `init` gives. The layers in `finished` stay as they are.

    Our layers fill each matrix with its standard deviation, and NumPy draws the numbers: a compiled
    generator for every matrix would add many seconds to each start.
    """
    normal = np.random.default_rng(seed).standard_normal

    def draw(path: Any, leaf: np.ndarray) -> np.ndarray:
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        if leaf.ndim != 2 or matches(name, finished):
            return leaf
        return leaf * normal(leaf.shape, np.float32)

    return jax.tree.map_with_path(draw, jax.device_get(filled))
