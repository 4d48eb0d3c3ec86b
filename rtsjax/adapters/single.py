"""One seat of a game, as a Gymnasium env."""

from typing import Any

import gymnasium

from rtsjax.base.errors import UserError, check_choice

from . import observations, spaces
from .game import HostGame


class GymnasiumAdapter(gymnasium.Env):
    def __init__(self, game: HostGame, seat: int, opponents: Any, render_mode: str | None) -> None:
        check_choice("render_mode", render_mode, (None, "rgb_array"))
        if render_mode:
            observations.image(game.spec, game.blank, 0)  # Refuses a game with no grid.
        self.render_mode = render_mode
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
        check_choice("seat", seat, range(game.players))
        others = [player for player in range(game.players) if player != seat]
        if opponents is not None and not others:
            raise UserError("There is no seat for opponents. Add players=2.")
        if not isinstance(opponents, list | tuple):
            opponents = [opponents] * len(others)
        if len(opponents) != len(others):
            wanted = f"one for all other seats, or a list of {len(others)}"
            raise UserError(f"opponents must be {wanted}, not of {len(opponents)}.")
        for player, opponent in zip(others, opponents, strict=True):
            game.seat(player, opponent)
        self._game = game
        self._seat = seat
        self.observation_space = game.observation_space()
        self.action_space = spaces.action_space(game.spec, game.blank)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._game.reset(self.np_random)
        return self._game.observe(self._seat)

    def step(self, action: Any) -> tuple[Any, ...]:
        return self._game.step({self._seat: action})[self._seat]

    def render(self) -> Any:
        return self._game.show(self._seat, "image") if self.render_mode else None

    def close(self) -> None:
        self._game.close()
