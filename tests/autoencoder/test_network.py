"""The autoencoder's blocks and latent."""

import jax
import numpy as np

from rtsjax.autoencoder.scoring import NETWORK
from rtsjax.nets import autoencoder
from rtsjax.tiles import FREE, OWN, SLOTS


def test_a_block_holds_its_three_highest_slots():
    given = np.tile(np.uint16([0, OWN, OWN, 407, 407, 12, 12, FREE, *[30] * 8]), (8, 1))
    given[3, 9] += 5 * SLOTS
    slots, structures = jax.jit(lambda x: autoencoder.combine(autoencoder.separate(x)))(given)
    assert slots[:, 1:].tolist() == [[OWN, OWN, 407, 407, 12, 12, OWN, *[30] * 8]] * 8
    assert structures.tolist() == [[0, 5]]


def test_the_latent_has_32_channels_at_an_eighth_and_moves_with_the_map():
    params = NETWORK.initial_params(0)[autoencoder.NAME]
    encode = jax.jit(autoencoder.Encoder(NETWORK.model, "float32").apply)
    given = np.random.default_rng(0).integers(5, size=(16, 24), dtype=np.uint16)
    latent = encode({"params": params}, given)
    assert latent.shape == (2, 3, 32)
    moved = encode({"params": params}, np.roll(given, 8, axis=1))
    np.testing.assert_allclose(moved, np.roll(latent, 1, axis=1), atol=1e-5)
