"""The land war's tiles, as snapshots and in a seat's view."""

import jax
import numpy as np

import rtsjax
from envs_native.openfront import features
from rtsjax.env import observation_shapes
from rtsjax.tiles import OWN, SLOTS


def test_only_a_seats_own_tiles_change_slot():
    tile_map = np.uint16([0, 1, 2, 3, 3 + 2 * SLOTS, 4])
    seen = jax.jit(features.tiles)(tile_map, 1)
    assert seen.tolist() == [0, 1, 2, OWN, OWN + 2 * SLOTS, 4]


def test_tiles_are_shown_on_request():
    shown = observation_shapes(rtsjax.make("openfront", side=64, seats=2, tiles=True)).tiles
    assert (shown.shape, shown.dtype) == ((1, 2, 64, 64), np.uint16)


def test_a_generated_game_grows_from_cells_of_four_by_four_tiles():
    env = rtsjax.make(
        "openfront", side=64, seats=2, bots=1, islands=False, minutes=1, ticks=10, tiles=True
    )
    slots = env.generate_footage(0, 8).tiles % SLOTS
    assert set(np.unique(slots[0])) == {0, 1, 2, 3, 4}
    assert (slots == slots[:, ::4, ::4].repeat(4, axis=1).repeat(4, axis=2)).all()
    assert ((slots[:, ::4, ::4] > 0) == (env.level(0).terrain.land >= 8)).all()
    assert (slots[-1] == 1).sum() < (slots[0] == 1).sum() / 2
