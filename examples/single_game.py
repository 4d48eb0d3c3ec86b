"""A game of your own, written for one game at a time: `python -m examples.single_game`."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

import rtsjax
from rtsjax.env import SingleGame, Turn, View


@dataclass
class Catch(SingleGame):
    """Move the paddle under the falling ball."""

    columns: int = 5  # This is now the key env.columns.
    actions = ("left", "stay", "right")

    def init(self, key):
        ball = jax.random.randint(key, (), 0, self.columns)
        return {"ball": ball, "paddle": self.columns // 2, "height": self.columns}

    def step(self, state, action, key):
        state = state | {"paddle": state["paddle"] + action - 1, "height": state["height"] - 1}
        landed = state["height"] == 0
        caught = landed & (state["paddle"] == state["ball"])
        return state, Turn(reward=caught, terminated=landed, won=caught)

    def observe(self, state, player):
        features = {"gap": state["ball"] - state["paddle"], "height": state["height"] / 5}
        legal = jnp.array([state["paddle"] > 0, True, state["paddle"] < self.columns - 1])
        return View(features, mask=legal)


if __name__ == "__main__":
    rtsjax.check_env(Catch())
    run = rtsjax.fit(Catch(), {"total_steps": 40_960, "run_dir": "runs/catch"})
    rtsjax.api.evaluate(Catch(), [run.policy, "random"], {"games": 200})
