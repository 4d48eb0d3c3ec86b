"""The autoencoder's blocks, crops and measure, on maps small enough to check by hand."""

import jax
import numpy as np
import pytest

from rtsjax import tiles
from rtsjax.autoencoder import reconstruction
from rtsjax.nets import autoencoder
from rtsjax.tiles import FIRST, FREE, OWN, SLOTS


def test_a_coast_and_the_edge_are_no_border_but_free_land_makes_one():
    slots = np.array([[0, 5, 5, 5, 6], [0, 5, 5, 5, 5], [0, FREE, 5, 5, 5]])
    assert tiles.borders(slots).tolist() == [[0, 0, 0, 1, 1], [0, 1, 0, 0, 1], [0, 1, 1, 0, 0]]
    assert np.argwhere(tiles.coasts(slots)).tolist() == [[0, 1], [1, 1]]


def test_snapshots_crowd_at_the_start_and_reach_the_end():
    assert tiles.moments(160, 4) == [10, 40, 90, 160]
    assert tiles.moments(2, 9) == [1, 2]


def test_rates_count_border_tiles_and_structures():
    truth = np.zeros((8, 16), np.uint16)
    truth[:, 1:6], truth[:, 6:] = 2, 3
    truth[0, 2] += SLOTS
    truth[0, 12] += 2 * SLOTS
    guess = np.full((8, 16), 3)
    guess[:, :6] = 2
    guess[:4, 5] = 3  # 4 of the 16 border tiles. The water is wrong too, and counts for nothing.
    truth[:, 14:] = guess[:, 14:] = FREE  # 16 more, on no front.
    counts = reconstruction.tally(truth, guess, np.array([[1, 1]]))
    assert reconstruction.rates(counts, ("town", "fort")) == {
        "accuracy/border": 28 / 32,
        "accuracy/front": 12 / 16,
        "accuracy/coast": 1,
        "accuracy/land": 116 / 120,
        "accuracy/precision": 1 / 2,
        "precision/town": 1 / 2,
        "accuracy/recall": 1 / 2,
        "recall/town": 1,
        "recall/fort": 0,
    }


def test_a_block_holds_its_three_highest_slots():
    given = np.tile(np.uint16([0, OWN, OWN, 407, 407, 12, 12, FREE, *[30] * 8]), (8, 1))
    given[3, 9] += 5 * SLOTS
    slots, structures = jax.jit(lambda x: autoencoder.combine(autoencoder.separate(x)))(given)
    assert slots[:, 1:].tolist() == [[OWN, OWN, 407, 407, 12, 12, OWN, *[30] * 8]] * 8
    assert structures.tolist() == [[0, 5]]


def test_the_latent_has_32_channels_at_an_eighth_and_moves_with_the_map():
    params = reconstruction.NETWORK.initial_params(0)[autoencoder.NAME]
    encode = jax.jit(autoencoder.Encoder(reconstruction.NETWORK.model, "float32").apply)
    given = np.random.default_rng(0).integers(5, size=(16, 24), dtype=np.uint16)
    latent = encode({"params": params}, given)
    assert latent.shape == (2, 3, 32)
    moved = encode({"params": params}, np.roll(given, 8, axis=1))
    np.testing.assert_allclose(moved, np.roll(latent, 1, axis=1), atol=1e-5)


def test_relabelled_players_stay_apart():
    everyone = np.arange(OWN, dtype=np.uint16)[::-1] + SLOTS
    new = reconstruction.relabel(np.tile(everyone, (400, 1, 1)), np.random.default_rng(0))[:, 0]
    assert (new // SLOTS == 1).all() and (new[:, -2:] % SLOTS == [FREE, 0]).all()
    assert all(len(set(crop)) == OWN for crop in new.tolist())
    assert (new[:, 0] % SLOTS == OWN).mean() == pytest.approx(0.25, abs=0.07)
    assert len(set(new[:, 1])) > 250


def test_crops_seek_out_borders_and_rare_structures():
    game = np.full((1, 256, 256), FIRST, np.uint16)
    game[..., 250:] += 1  # One block in 32 would hold this border.
    game[0, 16:216:20, 16:216:20] += SLOTS
    game[0, 240, 16] += 2 * SLOTS
    crops = reconstruction.Crops([game], 4000, 0).draw(4000, np.random.default_rng(0))
    slots, kinds = (crops % SLOTS).reshape(4000, -1), crops.max(axis=(1, 2)) // SLOTS
    divided = (np.diff(np.sort(slots)) > 0) & (np.sort(slots)[:, :-1] > 0)
    assert divided.any(axis=1).mean() == pytest.approx(0.75 * 7 / 8, abs=0.03)
    assert (kinds == 2).mean() == pytest.approx(0.1 / 2, abs=0.015)
