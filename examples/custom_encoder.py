"""Orbit Wars with an encoder of your own: `python -m examples.custom_encoder`."""

import flax.linen as nn
import jax.numpy as jnp

import rtsjax


class MaxPool(nn.Module):
    """Each planet sees its owner, and the largest value of each feature on the board."""

    width: int  # From model.width.
    blocks: int = 1  # From model.encoder_options.blocks.

    @nn.compact
    def __call__(self, view):
        def dense(x):
            return nn.Dense(self.width, kernel_init=nn.initializers.orthogonal())(x)

        owned = nn.one_hot(view.owner, view.seats.shape[1])  # [B, entities, seats]
        seats = dense(view.seats)
        entities = dense(view.entities) + owned @ seats
        for _ in range(self.blocks):
            hidden = nn.relu(dense(entities)) * view.present[..., None]
            entities += dense(hidden) + dense(hidden.max(axis=1, keepdims=True))
        holdings = owned.mT @ entities / jnp.maximum(owned.sum(axis=1), 1)[..., None]
        return entities, nn.LayerNorm()(seats + holdings)


if __name__ == "__main__":
    keys = {"model.encoder": MaxPool, "model.encoder_options.blocks": 2, "eval.games": 0}
    short = {"total_steps": 6_144, "run_dir": "runs/max_pool"}  # Raise it for a strong policy.
    run = rtsjax.fit("orbitwars", keys | short)
    print(f"Trained {len(run.metrics)} updates. In this folder, any command can now use the run:")
    print("  python -m rtsjax.export run=runs/max_pool format=kaggle out=max_pool.tar.gz")
