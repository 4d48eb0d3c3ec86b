"""One seat of a game, as a Gymnasium env."""

from pathlib import Path
from typing import Any

import gymnasium

from rtsjax.arena.agent_files import is_agent_file
from rtsjax.arena.agents import identify
from rtsjax.base.errors import UserError, check_choice
from rtsjax.env import Env
from rtsjax.policy import Policy

from . import observations, spaces
from .table import Table


class OneSeat(gymnasium.Env):
    def __init__(self, table: Table, seat: int, opponents: Any, render_mode: str | None) -> None:
        check_choice("render_mode", render_mode, (None, "rgb_array"))
        if render_mode:
            observations.image(table.spec, table.blank, 0)  # Refuses a game with no grid.
        self.render_mode = render_mode
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
        check_choice("seat", seat, range(table.players))
        others = [player for player in range(table.players) if player != seat]
        if opponents is not None and not others:
            raise UserError("There is no seat for opponents. Add players=2.")
        if not isinstance(opponents, list | tuple):
            opponents = [opponents] * len(others)
        if len(opponents) != len(others):
            raise UserError(
                f"opponents must be one for all other seats, or a list of {len(others)}, "
                f"not of {len(opponents)}."
            )
        drivers = {opponent: _find(opponent, table.env) for opponent in dict.fromkeys(opponents)}
        for player, opponent in zip(others, opponents, strict=True):
            table.seat(player, drivers[opponent])
        self._table, self._seat = table, seat
        self.observation_space = table.observation_space()
        self.action_space = spaces.action_space(table.spec, table.blank)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._table.reset(self.np_random)
        return self._table.observe(self._seat)

    def step(self, action: Any) -> tuple[Any, ...]:
        return tuple(self._table.step({self._seat: action})[self._seat])

    def render(self) -> Any:
        return self._table.show(self._seat, "image") if self.render_mode else None

    def close(self) -> None:
        self._table.close()


def _find(opponent: Any, env: Env) -> Policy | Path | str:
    """A policy, a policy's path, or a bot's name."""
    if opponent is None:
        if not env.spec.bots:
            raise UserError(f"{env.spec.game} has no built-in bot. Give a policy as opponents.")
        return env.spec.bots[0]
    if isinstance(opponent, Policy) or opponent in env.spec.bots:
        return opponent
    name = str(opponent)
    path = Path(name).expanduser()
    if is_agent_file(name):
        raise UserError(f"opponents: {path} is an agent file. Name a policy or a built-in bot.")
    identify(name, env, "opponents")
    return path
