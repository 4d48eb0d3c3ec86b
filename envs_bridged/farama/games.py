"""Gymnasium's API and PettingZoo's two, in one form."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple

from rtsjax.base import imports
from rtsjax.base.errors import UserError

ACTION_MASK = "action_mask"  # In an observation or an info.
ACTIVE_AGENT = "active_agent"  # In the infos of a parallel env that is played in turns.

Agent = Hashable


class Report(NamedTuple):
    """What a reset or a step leaves. An agent may be missing from any of the mappings."""

    observations: Mapping[Agent, Any]
    infos: Mapping[Agent, Mapping[str, Any]]
    rewards: Mapping[Agent, Any]
    playing: Collection[Agent]  # Those that are in the game, and neither terminated nor truncated.
    truncated: Collection[Agent]  # Those that are truncated, and not also terminated.
    mover: Agent | None = None  # Whose turn it is. None is everybody's.

    def mask(self, agent: Agent) -> Any:
        observation = self.observations.get(agent)
        if isinstance(observation, Mapping) and ACTION_MASK in observation:
            return observation[ACTION_MASK]
        return (self.infos.get(agent) or {}).get(ACTION_MASK)


class Game(ABC):
    name: str  # It tells this game from others.
    agents: list[Agent]  # All that may ever play.
    has_time_limit: bool

    def __init__(self, env: Any) -> None:
        self.env = env

    @abstractmethod
    def spaces(self, agent: Agent) -> tuple[Any, Any]:
        """Its observation space and its action space."""

    @abstractmethod
    def reset(self, seed: int) -> Report: ...

    @abstractmethod
    def step(self, actions: Mapping[Agent, Any]) -> Report:
        """`actions` has one for each agent whose turn it is."""

    def close(self) -> None:
        self.env.close()


class GymnasiumGame(Game):
    AGENT = "agent"

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        registered = env.unwrapped.spec
        name = registered.id if registered else imports.path_of(type(env.unwrapped))
        self.name = f"gymnasium:{name}"
        self.agents = [self.AGENT]
        self.has_time_limit = env.has_wrapper_attr("_max_episode_steps")  # That of `TimeLimit`.
        has_masks = env.has_wrapper_attr("action_masks")
        self._action_masks = env.get_wrapper_attr("action_masks") if has_masks else None

    def spaces(self, agent: Agent) -> tuple[Any, Any]:
        return self.env.observation_space, self.env.action_space

    def reset(self, seed: int) -> Report:
        observation, info = self.env.reset(seed=seed)
        return self._report(observation, 0, terminated=False, truncated=False, info=info)

    def step(self, actions: Mapping[Agent, Any]) -> Report:
        return self._report(*self.env.step(actions[self.AGENT]))

    def _report(
        self, observation: Any, reward: Any, terminated: bool, truncated: bool, info: dict
    ) -> Report:
        over = terminated or truncated
        if callable(self._action_masks) and not over:
            info = {ACTION_MASK: self._action_masks(), **info}
        return Report(
            observations={self.AGENT: observation},
            infos={self.AGENT: info},
            rewards={self.AGENT: reward},
            playing=() if over else self.agents,
            truncated=self.agents if truncated and not terminated else (),
        )


class PettingZooGame(Game):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        inner = env.unwrapped
        name = getattr(inner, "metadata", {}).get("name") or imports.path_of(type(inner))
        self.name = f"pettingzoo:{name}"
        self.agents = list(getattr(env, "possible_agents", ()))
        if not self.agents:
            raise UserError(f"{self.name} must list all its agents in `possible_agents`.")
        self.has_time_limit = bool(getattr(inner, "max_cycles", None))

    def spaces(self, agent: Agent) -> tuple[Any, Any]:
        return self.env.observation_space(agent), self.env.action_space(agent)

    def _fates(self, terminations: Mapping, truncations: Mapping) -> tuple[list, list]:
        """The agents that play on, and those that are truncated."""
        going_on = [agent for agent in self.env.agents if not terminations.get(agent)]
        playing = [agent for agent in going_on if not truncations.get(agent)]
        if unknown := [agent for agent in playing if agent not in self.agents]:
            raise UserError(f"The agent {unknown[0]!r} is not among the env's `possible_agents`.")
        cut = [agent for agent, flag in truncations.items() if flag and not terminations.get(agent)]
        return playing, cut


class ParallelGame(PettingZooGame):
    def __init__(self, env: Any) -> None:
        from pettingzoo.utils import BaseParallelWrapper, conversions

        super().__init__(env)
        while isinstance(env, BaseParallelWrapper):
            env = env.env
        in_turns = isinstance(env, conversions.turn_based_aec_to_parallel_wrapper)
        self._aec_env = env.aec_env if in_turns else None  # Its infos name no first mover.

    def reset(self, seed: int) -> Report:
        observations, infos = self.env.reset(seed=seed)
        return self._report(observations, rewards={}, terminations={}, truncations={}, infos=infos)

    def step(self, actions: Mapping[Agent, Any]) -> Report:
        return self._report(*self.env.step(actions))

    def _report(
        self, observations: dict, rewards: dict, terminations: dict, truncations: dict, infos: dict
    ) -> Report:
        playing, truncated = self._fates(terminations, truncations)
        if self._aec_env is not None:
            mover = self._aec_env.agent_selection
        else:
            own = (infos.get(agent) or {} for agent in (*playing, *truncated))
            mover = next((info[ACTIVE_AGENT] for info in own if ACTIVE_AGENT in info), None)
        return Report(observations, infos, rewards, playing, truncated, mover)


class AecGame(PettingZooGame):
    """A step is one agent's turn. Everybody gets that step's rewards at once."""

    def reset(self, seed: int) -> Report:
        self.env.reset(seed=seed)
        return self._report(rewards={})

    def step(self, actions: Mapping[Agent, Any]) -> Report:
        self.env.step(actions[self.env.agent_selection])
        return self._report(dict(self.env.rewards))

    def _report(self, rewards: dict) -> Report:
        env = self.env
        playing, truncated = self._fates(env.terminations, env.truncations)
        observations = {agent: env.observe(agent) for agent in truncated}
        for _ in self.agents:
            if not playing or env.agent_selection in playing:
                break
            env.step(None)  # An agent that is out takes a last, empty turn.
            playing, more = self._fates(env.terminations, env.truncations)
            truncated += more
        observations |= {agent: env.observe(agent) for agent in playing}
        return Report(observations, env.infos, rewards, playing, truncated, env.agent_selection)
