"""The map autoencoder: each block of 8 x 8 tiles to 32 channels, and back.

Both halves are fully convolutional: one layer with a kernel and a stride of a block, and the rest
1 x 1. The encoder is the small half, because a policy runs it on every block in every step.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.env import Tree
from rtsjax.tiles import BLOCK, KINDS, SLOTS, VOID

from .layers import Layer, init_params

NAME = "autoencoder"  # Of the encoder, among a policy's layers.
CHANNELS = 32
OWNERS = 3  # In one block. The tiles of any more cannot be restored.
PLACES = np.array([100, 10, 1], np.int32)  # A slot's code is its decimal digits.
ENCODER_WIDTH = 96
DECODER_WIDTH = 256


class Blocks(NamedTuple):
    """What the encoder reads of a block. From the decoder, `masks` and `structure` are logits."""

    masks: jax.Array  # [OWNERS, tiles]: where each of its highest slots lies, the highest first
    codes: jax.Array  # [OWNERS, digits]: of those slots, from -1 to 1
    structure: jax.Array  # [KINDS]: one-hot, of its highest kind


def to_blocks(tiles: jax.Array) -> jax.Array:
    """[..., rows, columns] to [..., rows / BLOCK, columns / BLOCK, BLOCK * BLOCK]."""
    *lead, rows, columns = tiles.shape
    blocks = tiles.reshape(*lead, rows // BLOCK, BLOCK, columns // BLOCK, BLOCK).swapaxes(-3, -2)
    return blocks.reshape(*blocks.shape[:-2], BLOCK**2)


def from_blocks(blocks: jax.Array) -> jax.Array:
    *lead, rows, columns, _ = blocks.shape
    tiles = blocks.reshape(*lead, rows, columns, BLOCK, BLOCK).swapaxes(-3, -2)
    return tiles.reshape(*lead, rows * BLOCK, columns * BLOCK)


def separate(tiles: jax.Array) -> Blocks:
    """Who is there, apart from where, so that a border's shape is learned once for all slots."""
    blocks = to_blocks(tiles).astype(jnp.int32)
    left = blocks % SLOTS
    masks, slots = [], []
    for _ in range(OWNERS):
        slots.append(slot := left.max(axis=-1, keepdims=True))
        masks.append((left == slot) & (slot != VOID))
        left = jnp.where(masks[-1], VOID, left)
    digits = jnp.stack(slots, axis=-2) // PLACES % 10
    structure = blocks.max(axis=-1, keepdims=True) // SLOTS == np.arange(KINDS, dtype=np.int32)
    return Blocks(jnp.stack(masks, axis=-2), digits.astype(jnp.float32) / 4.5 - 1, structure)


def combine(decoded: Blocks) -> tuple[jax.Array, jax.Array]:
    """The likeliest slot of each tile, were it land, and the likeliest structure of each block."""
    digits = jnp.clip(jnp.round(4.5 * (decoded.codes + 1)), 0, 9).astype(jnp.int32)
    slots = jnp.take_along_axis((digits * PLACES).sum(axis=-1), decoded.masks.argmax(axis=-2), -1)
    return from_blocks(slots), decoded.structure.argmax(axis=-1)


class Encoder(Layer):
    @nn.compact
    def __call__(self, tiles: jax.Array) -> jax.Array:
        masks, codes, structure = separate(tiles)
        lead = structure.shape[:-1]
        parts = masks.reshape(*lead, -1), codes.reshape(*lead, -1), structure[..., 1:]
        x = jnp.concatenate([part.astype(self.dtype) for part in parts], axis=-1)
        direct, hidden = jnp.split(self.dense(x, CHANNELS + ENCODER_WIDTH, "block"), [CHANNELS], -1)
        return direct + self.dense(nn.relu(hidden), CHANNELS, "latent")


class Decoder(Layer):
    """It sees nothing but the latent, not even where the water is."""

    @nn.compact
    def __call__(self, latent: jax.Array) -> Blocks:
        hidden = nn.relu(self.dense(latent, DECODER_WIDTH, "first", scale=1.4))
        hidden += nn.relu(self.dense(hidden, DECODER_WIDTH, "second"))
        shape = (*latent.shape[:-1], OWNERS, -1)
        return Blocks(
            self.dense(hidden, OWNERS * BLOCK**2, "masks").reshape(shape),
            self.dense(latent, OWNERS * len(PLACES), "codes", scale=0.1).reshape(shape),
            self.dense(hidden, KINDS, "structure"),
        )


class Autoencoder(Layer):
    @nn.compact
    def __call__(self, tiles: jax.Array) -> Blocks:
        latent = Encoder(self.model, self.dtype, name=NAME)(tiles)
        return Decoder(self.model, self.dtype, name="decoder")(latent)

    @nn.nowrap
    def initial_params(self, seed: int) -> Tree:
        blank = jnp.zeros((BLOCK, BLOCK), jnp.uint16)
        return init_params(jax.jit(lambda: self.init(jax.random.key(0), blank)["params"])(), seed)
