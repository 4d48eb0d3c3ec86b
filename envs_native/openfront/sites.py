"""Picking a block of the map by a score."""

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import barrier

from .terrain import Terrain

POST_DEPTH = 34  # Tiles behind a border at which a defence post does the most good.


def best(allowed: jax.Array, score: jax.Array, terrain: Terrain) -> tuple[jax.Array, jax.Array]:
    """The x and y of the middle of the allowed block with the highest score."""
    block = barrier(jnp.where(allowed, score, -jnp.inf)).argmax().astype(jnp.int32)
    row, column = jnp.divmod(block, allowed.shape[1])
    return terrain.block * column + terrain.cell, terrain.block * row + terrain.cell


def facing(enemy: jax.Array, terrain: Terrain) -> jax.Array:
    """A score for defence posts: 2 for blocks that are about POST_DEPTH from an `enemy` one."""
    rows, columns = enemy.shape

    def within(reach: int) -> jax.Array:
        wide = barrier(jnp.pad(enemy, reach))
        above, below = wide[:rows, reach:-reach], wide[-rows:, reach:-reach]
        return above | below | wide[reach:-reach, :columns] | wide[reach:-reach, -columns:]

    first, second, fourth = within(1), within(2), within(4)
    blocks = POST_DEPTH / terrain.block + 0.5
    return 2.0 * jnp.where(
        blocks < 1.5, first, jnp.where(blocks < 3, second, fourth & ~second) & ~first
    )
