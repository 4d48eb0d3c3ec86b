"""A run's way through the stages of its curriculum."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jax.sharding import Mesh

from rtsjax.base.errors import UserError
from rtsjax.config import make_env
from rtsjax.env import Env, stack_levels
from rtsjax.learn.config import Algo
from rtsjax.learn.rollout import StageSpec
from rtsjax.policy import Policy

from .config import Stage, Train
from .level_pool import LevelPool
from .roster import Roster


@dataclass
class CurriculumState:
    """The curriculum's part of a checkpoint."""

    stage: int = 0
    games: int = 0  # The games that have ended in this stage, without rehearsals.
    window: list[float] = field(default_factory=list)  # The scores of the latest games.
    cleared: bool = False
    demoted: bool = False
    # The places in the batch where a game has ended since they all began together.
    reported: list[int] = field(default_factory=list)

    @property
    def win_rate(self) -> float:
        return sum(self.window) / len(self.window)


class CurriculumScheduler:
    """Making one checks every stage. With no stages, it is the base env for the whole run."""

    def __init__(self, config: Train, base: Env, roster: Roster) -> None:
        self._config = config
        self.stages = config.curriculum.stages
        self.state = CurriculumState(config.curriculum.start)
        self._envs: list[Env] = []
        self._levels: list[Any] = []  # One of each stage.
        self._pools: dict[int, LevelPool] = {}  # By stage.
        if config.opponent and base.spec.solo:
            seats = "Raise the env's number of seats, or leave the key out."
            raise UserError(
                f"opponent= needs a seat to hold, and this {base.spec.game} has none. {seats}"
            )
        usual = (
            roster.agent("opponent", config.opponent, base, "opponent") if config.opponent else None
        )
        self._opponents = [usual] * max(len(self.stages), 1)
        for number, stage in enumerate(self.stages):
            try:
                env = self._add(stage, base)
                if stage.opponent is not None:
                    role = f"stage_{number}_opponent"
                    self._opponents[number] = roster.agent(role, stage.opponent, env, "opponent")
            except UserError as error:
                raise UserError(f"In curriculum.stages.{number}: {error}") from None
        self._envs = self._envs or [base]
        earlier = zip(self._opponents[:-1], self._envs, strict=False)
        if any(not env.spec.solo and opponent is None for opponent, env in earlier):
            logging.getLogger("rtsjax").warning(
                "A stage is cleared by the first seat's wins, and here that seat plays copies of "
                "itself. Give each stage an opponent, or add curriculum=none."
            )

    def _add(self, stage: Stage, base: Env) -> Env:
        settings = dict(self._config.env)
        env = make_env(settings.pop("name"), stage.env, settings)
        try:
            Policy("", None, base.spec, {}).check_fits(env.spec)
        except UserError:
            raise UserError(
                "Its env has other features or heads than the run's, so one policy cannot play "
                "both. Set the keys that decide them in `env`, for all stages."
            ) from None
        self._envs.append(env)
        self._levels.append(env.level(0))
        try:
            stack_levels(self._levels if self._config.curriculum.rehearsal else self._levels[-1:])
        except ValueError:
            raise UserError(
                "Its levels are made of other arrays than the earlier stages', so it cannot "
                "rehearse them. Set curriculum.rehearsal=0."
            ) from None
        return env

    @property
    def env(self) -> Env:
        return self._envs[self.state.stage]

    @property
    def opponent(self) -> Policy | str | None:
        """Who plays against the first seat: a policy, a bot, or with None, the learner itself."""
        return self._opponents[self.state.stage]

    @property
    def algo(self) -> Algo:
        algo, stage = self._config.algo, self._stage
        if stage.learning_rate is not None:
            rate = replace(algo.learning_rate, start=stage.learning_rate)
            algo = replace(algo, learning_rate=rate)
        if self.opponent is not None:
            algo = replace(algo, last_best=replace(algo.last_best, opponent_share=0.0))
        return algo

    @property
    def stage_spec(self) -> StageSpec | None:
        spec = StageSpec(self._rehearsing, self._config.levels.pool)
        return spec if self.stages else None

    def pool(self, mesh: Mesh) -> LevelPool:
        """A run that may come back to a stage keeps its levels."""
        stage = self.state.stage
        if self._config.curriculum.demotion is None:
            self._pools.clear()
        if stage not in self._pools:
            self._pools[stage] = self._new_pool(mesh)
        return self._pools[stage]

    def _new_pool(self, mesh: Mesh) -> LevelPool:
        config = self._config
        earlier = self._envs[: self.state.stage]
        each = config.levels.pool * self._rehearsing // (config.algo.games * max(len(earlier), 1))
        rehearsed = earlier * max(each, 1) if self._rehearsing else []
        return LevelPool(self.env, mesh, config.seed, size=config.levels.pool, rehearsed=rehearsed)

    def record(self, scores: np.ndarray) -> dict[str, Any]:
        """Count an update's `metrics.stage_scores`, and return the curriculum's metrics."""
        state, config = self.state, self._config.curriculum
        ended = scores[scores >= 0].tolist()
        state.games += len(ended)
        state.window = (state.window + ended)[-config.window :]
        places = np.flatnonzero((scores >= 0).any(axis=0)).tolist()
        state.reported = sorted({*state.reported, *places})
        row: dict[str, Any] = {"stage": state.stage, "stage_games": state.games}
        if state.window:
            row["stage_win_rate"] = state.win_rate
        if len(state.window) < config.window:
            return row
        # Games that begin together end shortest first, and those may be all losses or all wins.
        if config.demotion is not None and len(state.reported) < scores.shape[1]:
            return row
        if state.win_rate > config.threshold and not state.cleared:
            state.cleared = True
            row["stage_cleared"] = 1
        if config.demotion is not None and state.win_rate < config.demotion and state.stage > 0:
            state.demoted = True
            row["stage_demoted"] = 1
        return row

    @property
    def next(self) -> CurriculumState | None:
        """The start of the stage that is due, if one is."""
        if self.state.demoted:  # The last stage may have been cleared before.
            return CurriculumState(self.state.stage - 1)
        stage = self.state.stage + 1
        return CurriculumState(stage) if self.state.cleared and stage < len(self.stages) else None

    @property
    def _stage(self) -> Stage:
        return self.stages[self.state.stage] if self.stages else Stage()

    @property
    def _rehearsing(self) -> int:
        return self._config.rehearsing if self.state.stage else 0
