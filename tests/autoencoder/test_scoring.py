"""The measure of an autoencoder, on maps small enough to check by hand."""

import numpy as np

from rtsjax import tiles
from rtsjax.autoencoder import scoring
from rtsjax.tiles import FREE, SLOTS


def test_a_coast_and_the_edge_are_no_border_but_free_land_makes_one():
    slots = np.array([[0, 5, 5, 5, 6], [0, 5, 5, 5, 5], [0, FREE, 5, 5, 5]])
    assert tiles.borders(slots).tolist() == [[0, 0, 0, 1, 1], [0, 1, 0, 0, 1], [0, 1, 1, 0, 0]]
    assert np.argwhere(tiles.coasts(slots)).tolist() == [[0, 1], [1, 1]]


def test_rates_count_border_tiles_and_structures():
    truth = np.zeros((8, 16), np.uint16)
    truth[:, 1:6], truth[:, 6:] = 2, 3
    truth[0, 2] += SLOTS
    truth[0, 12] += 2 * SLOTS
    guess = np.full((8, 16), 3)
    guess[:, :6] = 2
    guess[:4, 5] = 3  # 4 of the 16 border tiles. The water is wrong too, and counts for nothing.
    truth[:, 14:] = guess[:, 14:] = FREE  # 16 more, on no front.
    counts = scoring.tally(truth, guess, np.array([[1, 1]]))
    assert scoring.rates(counts, ("town", "fort")) == {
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
