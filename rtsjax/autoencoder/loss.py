"""The map autoencoder's reconstruction loss."""

import jax
import jax.numpy as jnp

from rtsjax.env import Tree
from rtsjax.nets.autoencoder import Autoencoder, Blocks, separate
from rtsjax.nets.config import Model

NETWORK = Autoencoder(Model(), "float32")
CODE_WEIGHT = 20.0


def reconstruction_loss(params: Tree, tiles: jax.Array) -> tuple[jax.Array, dict[str, jax.Array]]:
    """The mean over the blocks, and its terms. Water and absent owners' codes cost nothing."""
    decoded: Blocks = NETWORK.apply({"params": params}, tiles)  # type: ignore[assignment]
    masks, codes, structure = separate(tiles)
    errors = jnp.square(decoded.codes - codes).sum(axis=-1)
    terms = {
        "masks": -(masks * jax.nn.log_softmax(decoded.masks, axis=-2)).sum(axis=(-2, -1)),
        "codes": CODE_WEIGHT * (masks.any(axis=-1) * errors).sum(axis=-1),
        "structures": -(structure * jax.nn.log_softmax(decoded.structure)).sum(axis=-1),
    }
    means = {f"loss/{name}": term.mean() for name, term in terms.items()}
    return sum(means.values()), means  # type: ignore[return-value]
