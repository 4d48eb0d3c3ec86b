"""Small envs for both libraries. Workers import this module, so it must not import JAX."""

import gymnasium
import numpy as np
import pettingzoo
from gymnasium import spaces

from envs_bridged.farama.engine import FaramaEngine
from envs_bridged.farama.layout import Layout

DIGIT = spaces.Box(0, 10, (1,))


class Doors(gymnasium.Env):
    """One of the doors -1, 0 and 1 is locked, and it tells which in the way that `mask` names."""

    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, mask="obs", ends=None, truncates=None, shows=None):
        self.mask, self.ends, self.truncates, self.shows = mask, ends, truncates, shows
        self.observation_space = DIGIT
        if mask == "obs":
            self.observation_space = spaces.Dict(clock=DIGIT, action_mask=spaces.MultiBinary(3))
        if mask == "method":
            self.action_masks = lambda: self.open

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return self.look()

    def step(self, action):
        assert self.action_space.contains(action) and self.open[action + 1]
        self.clock += 1
        seen, info = self.look()
        return seen, action, self.clock == self.ends, self.clock == self.truncates, info

    def look(self):
        self.open = (np.arange(3) != self.np_random.integers(3)).astype(np.int8)
        clock = np.float32([self.shows or self.clock % 10])
        seen = {"clock": clock, "action_mask": self.open} if self.mask == "obs" else clock
        return seen, {"action_mask": self.open} if self.mask == "info" else {}


class Screen(gymnasium.Env):
    """Two channels first, of 17 x 20 pixels, of which one is lit."""

    observation_space = spaces.Box(0, 255, (2, 17, 20), np.uint8)
    action_space = spaces.Dict(fire=spaces.MultiBinary(2), move=spaces.MultiDiscrete([2, 3]))

    def reset(self, seed=None, options=None):
        self.image = np.zeros((2, 17, 20), np.uint8)
        self.image[1, 16, 3] = 200
        return self.image, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.image, 1.0, True, False, {}


gymnasium.register("Doors-v0", lambda **keys: Doors(**keys))


class Shifts(pettingzoo.ParallelEnv):
    """Each agent plays from one step to another, and then has its fate. A step pays its wage."""

    def __init__(self, **shifts):
        self.shifts = shifts or {  # Its first and last steps, its fate and its wage.
            "early": (0, 1, "terminated", 5),
            "late": (2, 4, "terminated", 2),
            "steady": (0, 4, "terminated", 1),
        }
        self.possible_agents = [*self.shifts]
        self.metadata, self.render_mode = {}, None

    def observation_space(self, agent):
        return spaces.Discrete(5) if agent == "late" else DIGIT

    def action_space(self, agent):
        return spaces.MultiDiscrete([2, 4]) if agent == "late" else spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.clock = 0
        self.agents = self.on_shift()
        return self.look(self.agents), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert [*actions] == self.agents
        assert all(self.action_space(agent).contains(actions[agent]) for agent in actions)
        self.clock += 1
        self.agents = self.on_shift()
        fates = {agent: self.shifts[agent][2] for agent in actions if agent not in self.agents}
        everybody = [*actions, *self.agents]
        return (
            self.look(everybody),
            {agent: self.shifts[agent][3] for agent in actions},
            {agent: fates.get(agent) == "terminated" for agent in everybody},
            {agent: fates.get(agent) == "truncated" for agent in everybody},
            {agent: {} for agent in everybody},
        )

    def on_shift(self):
        return [agent for agent, shift in self.shifts.items() if shift[0] <= self.clock < shift[1]]

    def look(self, agents):
        return {each: self.clock if each == "late" else [self.clock] for each in agents}


class Whispers(pettingzoo.ParallelEnv):
    """Two agents take turns by `active_agent`, and only that one is told anything."""

    possible_agents = ("a", "b")

    def observation_space(self, agent):
        return DIGIT

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.mover = ["a", "b"], "b"
        return {"b": [1]}, {"b": {"active_agent": "b"}}

    def step(self, actions):
        assert [*actions] == [self.mover]
        self.mover = "a" if self.mover == "b" else "b"
        return {self.mover: [2]}, {}, {}, {}, {self.mover: {"active_agent": self.mover}}


class Stuck(Whispers):
    """All act at once, but only those in `free` have a legal action."""

    def __init__(self, free):
        self.free = free

    def reset(self, seed=None, options=None):
        self.agents = ["a", "b"]
        return {}, {agent: {"action_mask": [0, agent in self.free]} for agent in self.agents}

    def step(self, actions):
        self.agents = []
        return {}, actions, {}, {}, {}


def make_env(**shifts):
    return Shifts(**shifts)


def aec_shifts_env(**shifts):
    return pettingzoo.utils.parallel_to_aec(Shifts(**shifts))


def turn_based_env(wrapped=False):
    env = pettingzoo.utils.turn_based_aec_to_parallel(tictactoe_env())
    return pettingzoo.utils.BaseParallelWrapper(env) if wrapped else env


def tictactoe_env():
    from pettingzoo.classic.tictactoe.tictactoe import env

    return env()


def started(maker, teams=None, max_steps=100):
    layout = Layout(maker.make())
    engine = FaramaEngine(maker, layout, teams or range(len(layout.agents)), max_steps)
    engine.start()
    return engine


def play(engine, moves=None, seats=1, seed=0):
    """Every frame of a game. All seats give each of `moves`, or without them play at random."""
    frames = [engine.reset({"seed": seed, "bots": [-1 if moves else 0] * seats})]
    moves = iter(moves or ())
    while "place" not in frames[-1]:
        frames.append(engine.step({"action": np.full((seats, 1, 4), next(moves, 0))}))
    return frames
