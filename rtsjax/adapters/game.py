"""One game of an env, stepped from the host with NumPy arrays. Both adapters use it."""

import itertools
from collections.abc import Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rtsjax.arena.agents import AgentKind, identify
from rtsjax.base import scoring
from rtsjax.base.errors import UserError, check_choice
from rtsjax.config import make_env
from rtsjax.env import Env, Observation, Outcome, Settings, action_shape, as_env, stack_levels
from rtsjax.policy import Policy, from_meta, load
from rtsjax.runtime.devices import draw_keys
from rtsjax.store.catalog import find_checkpoint, read_meta

from . import forks, observations, spaces
from .actions import to_action
from .programs import programs_of

_batches = itertools.count()  # A bridged env keeps engines for each, so adapters can share it.
# Observation, reward, terminated, truncated and info, as both libraries' `step` returns them.
PlayerStep = tuple[Any, float, bool, bool, dict[str, Any]]


class HostGame:
    """JAX does not start before `reset`: a vector env makes one of these, and then forks."""

    def __init__(self, env: Env | str, players: int | None, form: str) -> None:
        with jax.default_device("cpu"):  # Or tracing would start JAX, to ask what device it has.
            env = make_env(env, {}) if isinstance(env, str) else as_env(env)
            self.env = env if players is None else env.seating(players)
            self.spec = self.env.spec
            self.players = self.spec.player_counts[0] if players is None else players
            check_choice("players", self.players, self.spec.player_counts)
            self.env.check()
            self._programs = programs_of(self.env)
        self.blank = self._programs.blank
        self.observation_space = partial(observations.space, form, self.spec, self.blank)
        self.playing: list[int] = []
        self._form = form
        self._observation: Any = None
        self._batch = next(_batches)
        self._bots = np.full((1, self.spec.players), -1, np.int32)
        self._policies: dict[Policy, list[int]] = {}
        self._unread: dict[Path, list[int]] = {}  # Reading a policy's weights starts JAX.

    def seat(self, player: int, opponent: Any) -> None:
        """Hand a seat to a policy, a policy's path or a built-in bot. None is the first bot."""
        if opponent is None and not self.spec.bots:
            raise UserError(f"{self.spec.game} has no built-in bot. Give a policy as opponents.")
        if isinstance(opponent, Policy):
            self._policies.setdefault(opponent.for_env(self.env), []).append(player)
            return
        name = self.spec.bots[0] if opponent is None else str(opponent)
        kind = identify(name, self.env, "opponents", accepts=(AgentKind.POLICY, AgentKind.BOT))
        if kind is AgentKind.BOT and not isinstance(opponent, PathLike):
            self._bots[0, player] = self.spec.bots.index(name)
        else:
            path = Path(name).expanduser()
            from_meta(name, read_meta(find_checkpoint(path)), params=None).for_env(self.env)
            self._unread.setdefault(path, []).append(player)

    def reset(self, rng: np.random.Generator) -> None:
        """Begin a whole game. Its level and all of its randomness come from `rng`."""
        forks.refuse_inherited_jax()
        for path, seats in self._unread.items():
            self._policies[load(path).for_env(self.env)] = seats
        self._unread.clear()
        self._rng = rng
        self.playing = []
        levels = stack_levels([self.env.level(int(rng.integers(2**31)))])
        level, players, play_out = np.array([[0], [self.players], [1]], np.int32)
        self._settings = Settings(*jax.device_put((levels, level, players, play_out, self._bots)))
        self.env.select(self._batch)
        self._state, observation = self._programs.reset(draw_keys(rng, 1), self._settings)
        self._observation = jax.device_get(observation)
        self.env.check()
        self._actors = [(policy.actor(), players) for policy, players in self._policies.items()]
        self.playing = list(range(self.players))

    def observe(self, player: int) -> tuple[Any, dict[str, Any]]:
        """A player's observation and info."""
        mask = spaces.action_mask(self.spec, self._view(player))
        return self.show(player, self._form), {"action_mask": mask}

    def show(self, player: int, form: str) -> Any:
        if self._observation is None:
            raise UserError("The game has not begun. Call reset() first.")
        return observations.FORMS[form](self.spec, self._view(player), self._place(player)[1])

    def step(self, actions: Mapping[int, Any]) -> dict[int, PlayerStep]:
        """Play these players' actions, along with the bots' and the policies'."""
        forks.refuse_inherited_jax()
        if not actions or not set(actions) <= set(self.playing):
            raise UserError("The game is over, or has not begun. Call reset() before step().")
        action = np.zeros(action_shape(self.spec.heads, self._observation), np.int32)
        for player, given in actions.items():
            view = self._view(player)
            options = spaces.read_action(self.spec, view, given, f"player_{player}")
            self._fill(action, player, to_action(self.spec, view, options))
        for actor, players in self._actors:
            keys = jax.random.split(draw_keys(self._rng, 1)[0], 1)
            chosen = np.asarray(actor.act(self._observation, keys).action)
            for player in players:
                self._fill(action, player, chosen[0, self._place(player)[0]])

        self.env.select(self._batch)
        keys = draw_keys(self._rng, 1)
        self._state, *results = self._programs.step(self._state, action, keys, self._settings)
        self._observation, outcome = jax.device_get(results)
        outcome = jax.tree.map(lambda leaf: leaf[0], outcome)
        self.playing = [p for p in self.playing if not (outcome.done or outcome.terminated[p])]
        if outcome.fault:
            self.env.check()
        return {player: self._player_step(player, outcome) for player in actions}

    def close(self) -> None:
        self.playing = []
        if not forks.inherited_jax():  # Then any engines are the parent's.
            self.env.close()

    def _player_step(self, player: int, outcome: Outcome) -> PlayerStep:
        observation, info = self.observe(player)
        rewards = np.where(outcome.valid[player], outcome.reward[player], 0).tolist()
        terminated = bool(outcome.terminated[player])
        info["rewards"] = dict(zip(self.spec.rewards, rewards, strict=True))
        info["fault"] = bool(outcome.fault)
        if terminated:  # Any earlier, it would tell what the view may hide.
            info["place"] = int(outcome.place[player])
            points = scoring.against_all(outcome.place, outcome.valid, self.spec.teams)
            info["points"] = float(points[player])
        truncated = bool(outcome.truncated) and not terminated
        return observation, sum(rewards, 0.0), terminated, truncated, info

    def _place(self, player: int) -> tuple[int, int]:
        """A player's view, and its seat in that view."""
        return divmod(player, len(self.blank.seated))

    def _view(self, player: int) -> Observation:
        """The player's own view, in which only its own slots act."""
        index, seat = self._place(player)
        view = jax.tree.map(lambda leaf: leaf[0, index], self._observation)
        return view._replace(acts=view.acts & (view.owner[: len(view.acts)] == seat))

    def _fill(self, action: np.ndarray, player: int, chosen: np.ndarray) -> None:
        own = self._view(player).acts
        action[0, self._place(player)[0], own] = chosen[own]
