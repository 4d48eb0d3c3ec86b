"""The toy game with a map, on which straight borders divide the land among 40 players."""

from dataclasses import dataclass, replace
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from toy import Toy

from rtsjax.tiles import FIRST, SLOTS, Footage


def countries(seed, count, side=64):
    """Each tile goes to the nearest capital, which holds a town or, rarely, a fort."""
    rng = np.random.default_rng(seed)
    capitals = rng.integers(side, size=(count, 40, 2))
    gaps = capitals[..., None, None] - np.indices((side, side))
    tiles = (FIRST + (gaps**2).sum(axis=2).argmin(axis=1)).astype(np.uint16)
    for each, places in zip(tiles, capitals, strict=True):
        each[tuple(places[:6].T)] += np.uint16([1, 1, 1, 1, 1, 2]) * SLOTS
    tiles[:, :, :3] = 0
    return tiles


@dataclass
class Mapped(Toy):
    tiles: bool = False

    PRETRAINING: ClassVar = {"turns": 7}

    @property
    def spec(self):
        structures = ("town", "fort") if self.tiles else ()
        return replace(Toy.spec, grid_features=("inside",), tile_structures=structures)

    def generate_footage(self, seed, count):
        return Footage("ab"[seed % 2], countries(seed, count))

    def _observe(self, state):
        def shown(image):
            return jnp.broadcast_to(image, (*state.mark.shape, *image.shape))

        tiles = shown(countries(0, 1, 16)[0]) if self.tiles else None
        grid = shown(np.full((2, 2, 1), 255, np.uint8))
        return super()._observe(state)._replace(grid=grid, tiles=tiles)
