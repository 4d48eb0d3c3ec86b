"""A further loss term, with a head of its own: `python -m examples.auxiliary_loss`."""

import flax.linen as nn
import jax.numpy as jnp
import optax

import rtsjax


def next_owner(step):
    """From each planet's embedding, predict whether it changes hands in this turn."""
    now, then = step.observation, step.next_observation
    changes = now.owner != then.owner
    logits = nn.Dense(1)(step.entities)[..., 0]
    counted = now.present & then.present & step.valid.any(axis=1, keepdims=True)

    def mean(values):
        return jnp.where(counted, values, 0).sum() / jnp.maximum(counted.sum(), 1)

    loss = mean(optax.sigmoid_binary_cross_entropy(logits, changes))
    return loss, {"accuracy": mean((logits > 0) == changes)}


def show(row):
    print(f"loss {row['loss/next_owner']:.3f}, accuracy {row['next_owner/accuracy']:.1%}")


if __name__ == "__main__":
    keys = {"algo.losses": [next_owner], "algo.loss_weights.next_owner": 0.1, "eval.games": 0}
    short = {"total_steps": 6_144, "run_dir": "runs/next_owner"}  # Raise it for a strong policy.
    rtsjax.fit("orbitwars", keys | short, callbacks=[show])
