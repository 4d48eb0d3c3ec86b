"""Encoders for images: the whole map, and a close-up."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from .encoders import Layer

PATCH = 8


class ResNet(Layer):
    """An embedding of each cell, and a summary of them all. Padding changes neither."""

    @nn.compact
    def __call__(self, grid: jax.Array, latent: jax.Array | None) -> tuple[jax.Array, jax.Array]:
        """`latent` is that of each cell's tiles. It adds nothing at first."""
        inside = grid[..., :1] > 0
        cells = self.dense(grid.astype(self.dtype) / 255, self.model.grid_width, "stem", 2.0)
        if latent is not None:
            cells += self.dense(latent, self.model.grid_width, "latent", 0.0)
        for block in range(self.model.grid_depth):
            hidden = self.convolve(nn.relu(cells) * inside, f"block_{block}_in", 1.4)
            scale = self.model.grid_depth**-0.5
            cells += self.convolve(nn.relu(hidden) * inside, f"block_{block}_out", scale)
        cells *= inside
        mean = nn.relu(cells).sum(axis=(-3, -2)) / jnp.maximum(inside.sum(axis=(-3, -2)), 1)
        return cells, mean.astype(self.dtype)

    @nn.nowrap
    def convolve(self, x: jax.Array, name: str, scale: float) -> jax.Array:
        """3 x 3, as three matrix products: on a CPU, the gradient of `lax.conv` takes 9 times
        as long. It also keeps every weight a matrix, as optimisers and exports expect."""
        rows, columns, width = x.shape[-3:]
        x = jnp.pad(x, [(0, 0)] * (x.ndim - 3) + [(1, 1), (1, 1), (0, 0)])
        wide = jnp.concatenate([x[..., k : k + columns, :] for k in range(3)], axis=-1)
        above, level, below = (
            self.dense(wide[..., k : k + rows, :, :], width, f"{name}_{k}", scale / 3**0.5)
            for k in range(3)
        )
        return above + level + below


class Crop(Layer):
    """Reads every pixel, a patch at a time."""

    @nn.compact
    def __call__(self, crop: jax.Array) -> jax.Array:
        *lead, rows, columns, _ = crop.shape
        patches = crop.reshape(*lead, rows // PATCH, PATCH, columns // PATCH, -1).swapaxes(-3, -2)
        patches = patches.reshape(*patches.shape[:-2], -1).astype(self.dtype) / 255
        hidden = nn.relu(self.dense(patches, self.model.grid_width, "patches"))
        return self.dense(hidden.reshape(*lead, -1), self.model.grid_width, "summary", 0.5)
