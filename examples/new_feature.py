"""Give the shipped policy a feature and a reward: `python -m examples.new_feature`."""

from dataclasses import dataclass

import jax.numpy as jnp

import rtsjax
from envs_native.orbitwars.env import OrbitWars


@dataclass(eq=False)
class CometWars(OrbitWars):
    comet_reward: float = 0.01  # For each comet gained. This is now the key env.comet_reward.

    def planet_features(self, position):
        distance = jnp.hypot(position.x - position.x[:, None], position.y - position.y[:, None])
        comets = position.comet & position.present
        return {"comets_near": ((distance < 20) & comets).sum(axis=1)}

    def extra_rewards(self, before, after):
        def comets(position):
            return ((position.owner == jnp.arange(4)[:, None]) & position.comet).sum(axis=1)

        return {"comets": self.comet_reward * (comets(after) - comets(before))}


if __name__ == "__main__":
    keys = {"init": "pretrained:orbitwars", "opponent": "pretrained:orbitwars", "eval.games": 0}
    short = {"total_steps": 10_240, "run_dir": "runs/comets"}  # Raise it to gain anything.
    run = rtsjax.fit(CometWars(), keys | short)
    rtsjax.api.evaluate("orbitwars", [run.policy, "pretrained:orbitwars"], {"games": 16})
