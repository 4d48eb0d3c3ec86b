"""Every seat of a game, as a PettingZoo parallel env."""

from typing import Any

import numpy as np
from gymnasium import Space
from pettingzoo import ParallelEnv

from rtsjax.base.errors import UserError

from . import spaces
from .game import HostGame


class PettingZooAdapter(ParallelEnv):
    render_mode = None

    def __init__(self, game: HostGame) -> None:
        self._game = game
        self._rng = np.random.default_rng()
        self.metadata = {"name": f"{game.spec.game}_v{game.spec.version}", "render_modes": []}
        self.possible_agents = names = [f"player_{player}" for player in range(game.players)]
        self.observation_spaces = {name: game.observation_space() for name in names}
        self.action_spaces = {name: spaces.action_space(game.spec, game.blank) for name in names}

    @property
    def agents(self) -> list[str]:  # type: ignore[override]
        return [self.possible_agents[player] for player in self._game.playing]

    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[Any, ...]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._game.reset(self._rng)
        return _by_agent(self.agents, [self._game.observe(p) for p in self._game.playing])

    def step(self, actions: dict[str, Any]) -> tuple[Any, ...]:
        """An action for an agent that has left is ignored."""
        agents = self.agents
        if agents and not set(agents) <= set(actions) <= set(self.possible_agents):
            raise UserError(f"step() needs an action for each of {agents}, not {list(actions)}.")
        given = zip(self._game.playing, agents, strict=True)
        steps = self._game.step({player: actions[agent] for player, agent in given})
        return _by_agent(agents, list(steps.values()))

    def close(self) -> None:
        self._game.close()


def _by_agent(agents: list[str], rows: list[Any]) -> tuple[dict[str, Any], ...]:
    return tuple(dict(zip(agents, column, strict=True)) for column in zip(*rows, strict=True))
