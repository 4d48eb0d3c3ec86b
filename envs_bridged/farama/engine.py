"""One game of a library's env, with a seat for each agent that may ever play."""

import math
from collections.abc import Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

import numpy as np

from envs_bridged.engine import MASK, STATS, Engine, Record
from rtsjax.base.errors import UserError

from .games import Report
from .makers import Maker

if TYPE_CHECKING:
    from .layout import Layout

CUT_OFFS = f"{STATS}cut_offs"  # Games that `max_steps` ended.


class Standing(Enum):
    AWAITED = auto()  # It has not joined yet.
    PLAYING = auto()
    LEFT = auto()  # The rules have ended its game, though it may come back.
    # Its view stays as it was, and no time passes for it. So it bootstraps from that view,
    # however long the others play on.
    TRUNCATED = auto()


class FaramaEngine(Engine):
    """All seats end together, since the places follow from the whole game's returns."""

    def __init__(
        self, maker: Maker, layout: "Layout", teams: Sequence[int], max_steps: float
    ) -> None:
        self._maker = maker
        self._layout = layout
        self._teams = np.array(teams)
        self._max_steps = max_steps

    def start(self) -> None:
        self._game = self._maker.make()

    def close(self) -> None:
        self._game.close()

    def reset(self, start: Record) -> Record:
        seed = int(start["seed"])
        seats = len(self._layout.agents)
        self.standings = [Standing.AWAITED] * seats
        self._bots = [bot >= 0 for bot in start["bots"]]
        self._rng = np.random.default_rng([seed, 1])  # Not the stream that the env draws from.
        self._steps = 0
        self._returns = np.zeros(seats)
        self._features = self._layout.blank_features()
        self._images = np.zeros((seats, *self._layout.image_shape), np.uint8)
        report = self._game.reset(seed)
        if not report.playing:
            raise UserError("The env has no `agents` after its reset.")
        return self._views(report, over=False)

    def step(self, orders: Record) -> Record:
        chosen = orders["action"][:, 0].tolist()
        agents = self._layout.agents
        actions = {agents[seat]: self._action(seat, chosen[seat]) for seat in self._legal}
        elapsed = [standing is not Standing.TRUNCATED for standing in self.standings]
        report = self._game.step(actions)
        rewards = np.array([_reward(report.rewards.get(agent, 0)) for agent in agents])
        self._returns += rewards
        self._steps += 1
        over = not report.playing or self._steps >= self._max_steps
        frame = self._views(report, over) | {"reward": rewards[:, None], "elapsed": elapsed}
        return frame | self._ending() if over else frame

    def _action(self, seat: int, chosen: Sequence[int]) -> Any:
        """The first legal option stands in for an illegal one."""
        options = []
        for legal, option in zip(self._legal[seat], chosen, strict=False):
            if self._bots[seat]:
                option = self._rng.choice(np.flatnonzero(legal)) if legal.any() else 0
            allowed = 0 <= option < len(legal) and legal[option]
            options.append(option if allowed else int(legal.argmax()))
        return self._layout.actions[seat].decode(options)

    def _views(self, report: Report, over: bool) -> dict[str, Any]:
        layout = self._layout
        self._legal: dict[int, list[np.ndarray]] = {}  # For each seat whose action the env expects.
        for seat, agent in enumerate(layout.agents):
            to_move = report.mover in (None, agent)
            self._update(seat, report, to_move)
            if to_move and self.standings[seat] is Standing.PLAYING and not over:
                self._legal[seat] = layout.actions[seat].legal(report.mask(agent))
        acts = np.zeros(len(layout.agents), bool)
        masks = [np.zeros((len(acts), len(options), 1), bool) for options in layout.heads.values()]
        for seat, legal in self._legal.items():
            acts[seat] = all(flags.any() for flags in legal)
            for mask, flags in zip(masks, legal, strict=False):
                mask[seat, : len(flags), 0] = flags
            for mask in masks[len(legal) :]:  # Heads that only other agents have.
                mask[seat, 0] = True
        if not (over or acts.any()):
            raise UserError("The env's game goes on, but no agent to move has a legal action.")
        frame = {
            "seats": self._features[:, None].copy(),
            "acts": acts[:, None],
            "waiting": self._features[:, layout.status.start + 1] == 0,
            **{MASK + name: mask for name, mask in zip(layout.heads, masks, strict=True)},
        }
        return frame | {"crop": self._images.copy()} if self._images.size else frame

    def _update(self, seat: int, report: Report, to_move: bool) -> None:
        """A seat's standing and view. One that is truncated looks as if it played on."""
        layout = self._layout
        agent, features = layout.agents[seat], self._features[seat]
        was_playing = self.standings[seat] is Standing.PLAYING
        if agent in report.playing or (was_playing and agent in report.truncated):
            plays_on = agent in report.playing
            self.standings[seat] = Standing.PLAYING if plays_on else Standing.TRUNCATED
            features[layout.status] = True, to_move, False
            if agent in report.observations:
                observation = report.observations[agent]
                layout.observations[seat].write(observation, features, self._images[seat])
        elif was_playing:
            self.standings[seat] = Standing.LEFT
            features[: layout.status.start] = 0
            features[layout.status] = False, False, True
            self._images[seat] = 0

    def _ending(self) -> dict[str, Any]:
        """A side is terminated unless one of its agents was cut off."""
        teams = self._teams
        cut = np.array([each in (Standing.PLAYING, Standing.TRUNCATED) for each in self.standings])
        means = np.bincount(teams, self._returns) / np.bincount(teams)
        ahead = (means > means[:, None]) & ~np.isclose(means, means[:, None], rtol=1e-9, atol=1e-9)
        return {
            "terminated": (np.bincount(teams, cut) == 0)[teams],
            "truncated": cut.any(),
            "place": 1 + ahead.sum(axis=1)[teams],
            CUT_OFFS: Standing.PLAYING in self.standings,
        }


def _reward(given: Any) -> float:
    values = np.ravel(given)
    if len(values) != 1 or not math.isfinite(values[0]):
        raise UserError(f"The env gave the reward {given}, which must be one finite number.")
    return float(values[0])
