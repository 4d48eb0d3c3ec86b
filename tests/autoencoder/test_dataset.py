"""When snapshots are taken, and how crops are cut from them."""

import numpy as np
import pytest

from rtsjax import tiles
from rtsjax.autoencoder import dataset
from rtsjax.tiles import FIRST, FREE, OWN, SLOTS


def test_snapshots_crowd_at_the_start_and_reach_the_end():
    assert tiles.moments(160, 4) == [10, 40, 90, 160]
    assert tiles.moments(2, 9) == [1, 2]


def test_relabelled_players_stay_apart():
    everyone = np.arange(OWN, dtype=np.uint16)[::-1] + SLOTS
    new = dataset.relabel(np.tile(everyone, (400, 1, 1)), np.random.default_rng(0))[:, 0]
    assert (new // SLOTS == 1).all() and (new[:, -2:] % SLOTS == [FREE, 0]).all()
    assert all(len(set(crop)) == OWN for crop in new.tolist())
    assert (new[:, 0] % SLOTS == OWN).mean() == pytest.approx(0.25, abs=0.07)
    assert len(set(new[:, 1])) > 250


def test_crops_seek_out_borders_and_rare_structures():
    game = np.full((1, 256, 256), FIRST, np.uint16)
    game[..., 250:] += 1  # One block in 32 would hold this border.
    game[0, 16:216:20, 16:216:20] += SLOTS
    game[0, 240, 16] += 2 * SLOTS
    crops = dataset.Crops([game], 4000, 0).draw(4000, np.random.default_rng(0))
    slots, kinds = (crops % SLOTS).reshape(4000, -1), crops.max(axis=(1, 2)) // SLOTS
    divided = (np.diff(np.sort(slots)) > 0) & (np.sort(slots)[:, :-1] > 0)
    assert divided.any(axis=1).mean() == pytest.approx(0.75 * 7 / 8, abs=0.03)
    assert (kinds == 2).mean() == pytest.approx(0.1 / 2, abs=0.015)
