"""An env of a few games, which a test steps by hand."""

import jax
import numpy as np

from envs_native.orbitwars.constants import BODIES
from rtsjax.env import Settings, stack_levels

GAMES = 4


class Driver:
    """An env compiled once. Its last level is the first one with other comets."""

    def __init__(self, env, bots=None):
        levels = [env.level(seed) for seed in (42, 1, 2)]
        levels.append(levels[0]._replace(comets=levels[1].comets))
        self.env, self.levels, self.bots = env, stack_levels(levels), bots
        self._reset = jax.jit(lambda *arguments: env.reset(*arguments)[0])
        self._step = jax.jit(env.step)

    def start(self, level=0, players=2, play_out=0):
        choices = (np.full(GAMES, value, np.int32) for value in (level, players, play_out))
        self.settings, self.turns = Settings(self.levels, *choices, self.bots), 0
        self.state = jax.device_get(self._reset(self.keys(), self.settings))
        return self

    def keys(self):
        self.turns += 1
        return jax.random.split(jax.random.key(self.turns), GAMES)

    def hold(self):
        return np.zeros((GAMES, 1, BODIES, len(self.env.spec.heads)), np.int32)

    def place(self, boards):
        """Put one board into every slot, with as many rows for fleets as the env has."""
        fleets = jax.tree.map(lambda column: column[:, : self.env.fleet_capacity], boards.fleets)
        boards = boards._replace(fleets=fleets)
        self.state = self.state._replace(board=jax.tree.map(lambda x: x.repeat(GAMES, 0), boards))
        return self

    def step(self, launches=None):
        """`launches` is an action, or maps bodies to their part of it in every game."""
        action = launches if isinstance(launches, np.ndarray) else self.hold()
        for body, choice in launches.items() if isinstance(launches, dict) else []:
            action[:, 0, body] = choice
        stepped = self._step(self.state, action, self.keys(), self.settings)
        self.state, self.seen, outcome = jax.device_get(stepped)
        return outcome

    def reward(self, outcome, name):
        return outcome.reward[0, :, self.env.spec.rewards.index(name)]


def busy(view, turn):
    """Every third turn, each planet sends a quarter of its ships down its longest clear route."""
    last = (view.masks["target"][:, :, 1:] * np.arange(1, 13)[:, None]).argmax(-2, keepdims=True)
    target = np.take_along_axis(view.candidates, last, axis=-2)[:, :, 0]
    goes = view.acts & ((turn + np.arange(BODIES)) % 3 == 0)
    return goes[..., None] * np.stack([target + 1, np.ones_like(target)], axis=-1).astype(np.int32)
