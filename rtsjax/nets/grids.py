"""Encoders for images: the whole map, and a close-up."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from rtsjax.runtime import ops
from rtsjax.runtime.ops import barrier

from .layers import Layer, affine, relu

PATCH = 8


class ResNet(Layer):
    """An embedding of each cell, and a summary of them all. Padding changes neither."""

    @nn.compact
    def __call__(self, grid: jax.Array, latent: jax.Array | None) -> tuple[jax.Array, jax.Array]:
        """`latent` is that of each cell's tiles. It adds nothing at first."""
        planes = _planes(grid)
        inside = barrier((planes[0] > 0).astype(self.dtype))
        kernel, bias = self.weights(len(planes), self.model.grid_width, "stem", scale=2.0)
        cells = ops.mix(planes.astype(self.dtype) / 255, kernel) + bias[:, None, None, None]
        if latent is not None:
            cells += _planes(self.dense(latent, self.model.grid_width, "latent", scale=0.0))
        for block in range(self.model.grid_depth):
            hidden = self.convolve(nn.relu(cells) * inside, f"block_{block}_in", 1.4)
            scale = self.model.grid_depth**-0.5
            cells += self.convolve(nn.relu(hidden) * inside, f"block_{block}_out", scale)
        cells = barrier(cells * inside)
        area = jnp.maximum(inside.sum(axis=(-2, -1), dtype=jnp.float32), 1)
        mean = (nn.relu(cells).sum(axis=(-2, -1)) / area).astype(self.dtype)
        cells = barrier(cells.reshape(len(cells), -1).T)
        return cells.reshape(*grid.shape[:-1], -1), mean.T.reshape(*grid.shape[:-3], -1)

    @nn.nowrap
    def convolve(self, planes: jax.Array, name: str, scale: float) -> jax.Array:
        """3 x 3. Each row of the kernel is a matrix, as optimisers and exports expect."""
        width = len(planes)
        rows = [self.weights(3 * width, width, f"{name}_{k}", scale / 3**0.5) for k in range(3)]
        kernels, biases = zip(*rows, strict=True)
        kernel = jnp.stack(kernels).reshape(3, 3, width, width)
        bias = biases[0] + biases[1] + biases[2]
        return ops.convolve(planes, kernel) + bias[:, None, None, None]


class Crop(Layer):
    """Reads every pixel, a patch at a time."""

    @nn.compact
    def __call__(self, crop: jax.Array) -> jax.Array:
        *lead, rows, columns, _ = crop.shape
        patches = crop.reshape(*lead, rows // PATCH, PATCH, columns // PATCH, -1)
        patches = barrier(patches.swapaxes(-3, -2))
        patches = barrier(patches.reshape(-1, PATCH * patches.shape[-1]))
        layer = self.weights(patches.shape[-1], self.model.grid_width, "patches")
        hidden = affine(patches.astype(self.dtype) / 255, *layer, relu)
        return self.dense(hidden.reshape(*lead, -1), self.model.grid_width, "summary", scale=0.5)


def _planes(images: jax.Array) -> jax.Array:
    """[..., rows, columns, channels] as [channels, images, rows, columns]."""
    return barrier(jnp.moveaxis(images.reshape(-1, *images.shape[-3:]), -1, 0))
