"""Reinforcement learning, between two updates: levels, stages and evaluation."""

import dataclasses
import logging
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from tqdm import tqdm

from rtsjax import policy
from rtsjax.base.errors import check_choice
from rtsjax.base.outputs import writing
from rtsjax.env import Env, Tree
from rtsjax.goals import strategies
from rtsjax.goals.wrapper import with_goals
from rtsjax.learn.learner import Learner, TrainState
from rtsjax.learn.rollout import ActorState, FrozenNetworks, FrozenParams
from rtsjax.nets.network import Network
from rtsjax.runtime import devices, distributed
from rtsjax.store import catalog
from rtsjax.store.checkpoints import Items, fit
from rtsjax.store.stored import Misfit, conform

from . import warm_start
from .config import LAST_BEST, Train
from .curriculum import CurriculumScheduler, CurriculumState
from .evaluator import Evaluator, checkpoint_score
from .loop import Loop, Row

GOALS = "goals.json"  # A run's copy of `goals.file`.


@dataclass
class EvalState:
    """The evaluations' part of a checkpoint."""

    promotions: int = 0  # How often the learner has replaced the last-best policy.
    ladder: float = 0.0  # The promotion margin: the sum of those win rates' excess over a half.
    win_rates: dict[str, float] = field(default_factory=dict)  # The latest, by opponent.


class Trainer(Loop):
    """Runs a `Learner` in the loop, with a new one for each stage of a curriculum."""

    # The rest of `eval` decides the best checkpoint.
    MUTABLE_ON_RESUME = (*warm_start.FIRST_ONLY, "scale", "eval.every_updates", "eval.replays")
    config: Train
    learner: Learner
    state_shapes: Callable[[], TrainState]

    def __init__(self, config: Train, env: Env, mesh: Mesh | None = None) -> None:
        """By default, `mesh` is made of the devices that the config asks for."""
        algo, goals = config.algo, config.goals
        if goals.file and warm_start.resumes(config):  # Games under way know their goals by number.
            goals = dataclasses.replace(goals, file=str(Path(config.run_dir, GOALS)))
        self.goals = strategies.read(goals, env.spec)
        goal_env = with_goals(env, [*self.goals.values()], config.goals)
        self.spec = spec = goal_env.spec
        network = Network(config.model, algo.precision, spec.heads, spec.rewards, env.occupancy())
        self.network = network
        if mesh is None:
            mesh = devices.mesh(config.devices, algo.games // algo.split(network.recurrent).group)
        super().__init__(config, mesh, algo.games * algo.rollout, config.scale.total_steps)
        distributed.connect(mesh)
        distributed.on_all_processes(env.check)
        self.curriculum = CurriculumScheduler(config, env)
        self.eval_state = EvalState()
        self._games_lost = 0  # Games that a resume dropped, until a line of metrics counts them.
        self._why_lost = ""
        self.initial = warm_start.initial_params(config, goal_env, network)
        for name in algo.teacher.heads:
            check_choice("each of algo.teacher.heads", name, [head.name for head in spec.heads])
        self.frozen_policies: dict[str, policy.Policy] = {}  # Copied into the run folder.
        self.frozen_networks, self.frozen = self.build_frozen_networks()
        self._enter_stage(self.curriculum.state)
        self._opt_state = warm_start.initial_opt_state(config, self.state_shapes().opt_state)
        self.evaluator = Evaluator(env, network, mesh.local_mesh, config)

    def build_frozen_networks(self) -> tuple[FrozenNetworks, FrozenParams]:
        """The networks that run beside the learner's, and the weights to compile them for."""
        if (path := self.config.teacher) in (None, LAST_BEST):
            return FrozenNetworks(self.network if path else None), FrozenParams()
        teacher = warm_start.load_frozen(self.config, "teacher", path, self.spec)
        self.frozen_policies["teacher"] = teacher
        network = teacher.network.clone(dtype=self.config.algo.precision)
        return FrozenNetworks(network), FrozenParams(teacher.params)

    def prepare(self) -> None:
        if warm_start.resumes(self.config):
            return
        for name, frozen in self.frozen_policies.items():
            warm_start.save_policy(self.folder, name, frozen)
        if (file := self.config.goals.file) and distributed.is_main_process():
            with writing(self.folder):
                (self.folder / GOALS).write_bytes(Path(file).expanduser().read_bytes())

    def start(self, state: TrainState | None = None) -> TrainState:
        """Begin the stage that is due. While the update compiles, the pool is filled."""
        if state and (following := self.curriculum.next):
            self.close()
            self._enter_stage(following)
            state = state._replace(games=None)  # type: ignore[arg-type]
        wait = self.learner.compile(self.state_shapes(), self.pool.shapes, self.frozen)
        self.levels(0)
        teacher = devices.replicate(self.mesh, self.frozen.teacher)  # It stays on the devices.
        self.frozen = self.frozen._replace(teacher=teacher)
        state = self.ensure_games(state) if state else self.first_state()
        if self._games_lost and distributed.is_main_process():
            note = "The %d games in progress start anew: %s. Everything else carries over."
            logging.getLogger("rtsjax").warning(note, self._games_lost, self._why_lost)
        wait()
        self._compiled = True
        return state

    def first_state(self) -> TrainState:
        return self.new_state(self.config.seed, self.initial, matchup=None, learner_id=0)

    def ensure_games(self, state: TrainState) -> TrainState:
        """With new games, in a new stage or if a checkpoint's could not be taken up."""
        return state if state.games else self.learner.with_new_games(state, self.levels(0))

    def new_state(self, seed: int, params: Tree, matchup: Tree, learner_id: int) -> TrainState:
        state = self.learner.init(seed, self.levels(0), params, matchup, learner_id)
        if self._opt_state is None or params is not self.initial:
            return state
        return state._replace(opt_state=jax.tree.map(jnp.copy, self._opt_state))  # It gets donated.

    def train(self, state: TrainState) -> tuple[TrainState, Row]:
        ready = self._compiled and not self.curriculum.next
        return super().train(state if ready else self.start(state))

    def update(self, state: TrainState, learner_id: int = 0) -> tuple[TrainState, Row]:
        level_seconds = self.pool.seconds
        progress = self.position(learner_id)
        self.learner.request(state, self.levels, self.frozen, learner_id)
        if self._overlaps:
            self.levels(1 + self.config.algo.lag)  # They are made while the actors play.
        state, values = self.learner.update(
            state, self.levels, progress, self.frozen, learner_id, on_dispatch=self.on_dispatch
        )
        if self._overlaps:
            self.next_began = time.monotonic()
        if not values["games"]:
            del values["game_length"]
        if self._games_lost:
            values["games_lost"] = values.get("games_lost", 0) + self._games_lost
            self._games_lost = 0
        if "stage/scores" in values:
            values |= self.curriculum.record(values.pop("stage/scores"))
        return state, {"level_seconds": self.pool.seconds - level_seconds, **values}

    def on_dispatch(self, state: TrainState, learner_id: int = 0) -> None:
        """Request the next rollout before the metrics are read, so that the devices stay busy."""
        if self._overlaps:
            self.learner.request(state, lambda n: self.levels(1 + n), self.frozen, learner_id)

    @property
    def _overlaps(self) -> bool:
        """Whether the update under way begins the next. No result depends on it.

        An evaluation may change the weights that play. Several processes must launch their
        programs in one order, which two threads would not keep.
        """
        update = self.progress.update + 1
        evaluates = self.config.eval.games and update % self.config.eval.every_updates == 0
        interrupted = evaluates or update == self.updates
        return self.learner.pure and jax.process_count() == 1 and not interrupted

    def after_update(self, state: TrainState, row: Row) -> None:
        if "stage_cleared" in row:
            self._announce_stage()
        distributed.on_all_processes(self.env.check)

    def evaluation_due(self) -> bool:
        return bool(self.config.eval.games) and self.due(self.config.eval.every_updates)

    def levels(self, ahead: int) -> Tree:
        """The pool for the rollout that is learned from so many updates from now."""
        levels = self.config.levels
        update = self.progress.update + ahead
        return self.pool.after(update // levels.every_updates * levels.renew)

    def checkpoint_items(self, state: TrainState) -> tuple[Items, dict[str, Any]]:
        """The weights, the optimiser and the games are items apart, so that each loads alone."""
        meta = policy.describe(self.spec, dataclasses.asdict(self.config))
        meta["format_version"] = catalog.FORMAT_VERSION
        meta["state_version"] = self.env.state_version
        meta["record"] = dataclasses.asdict(self.eval_state)
        meta["standing"] = dataclasses.asdict(self.curriculum.state)
        items = {
            "params": state.params,
            "optimizer": state.opt_state,
            "state": state._replace(params=None, opt_state=None, games=None),  # type: ignore[arg-type]
            "games": state.games,
        }
        return items, meta

    def restore_targets(self, meta: dict[str, Any]) -> Items:
        policy.from_meta(self.config.run_dir, meta, None).check_fits(self.spec)
        self.eval_state = EvalState(**meta["record"])
        self._stored_version = meta.get("state_version", 1)
        if self.curriculum.stages:
            self._enter_stage(CurriculumState(**meta["standing"]))
        shapes = self.state_shapes()
        items = {"params": shapes.params, "optimizer": shapes.opt_state, "state": None}
        if meta["format_version"] > 1:
            items["games"] = None
        return items

    def resume(self, items: Items) -> TrainState:
        rest = self.state_shapes()._replace(params=None, opt_state=None)
        state = self._restore_state(items["state"], items.get("games"), rest)
        return state._replace(params=items["params"], opt_state=items["optimizer"])

    def status(self, row: Row) -> list[str]:
        parts = [f"{rate:.0%} v {name}" for name, rate in self.eval_state.win_rates.items()]
        if "stage" in row:
            rate = f", winning {row['stage_win_rate']:.0%}" if row["stage_games"] else ""
            parts.insert(0, f"stage {row['stage']} ({row['stage_games']} games{rate})")
        return parts

    def close(self) -> None:
        with self.env:
            self.learner.close()

    def _restore_state(self, stored: Tree, games: Tree, shapes: TrainState) -> TrainState:
        """A state from its stored parts. It has no games if they cannot be taken up."""
        games = stored.pop("games", None) or games  # Format 1 kept them inside the state.
        source = f"The checkpoint in {self.config.run_dir}"
        state = fit(source, stored, shapes._replace(games=None))  # type: ignore[arg-type]
        try:
            return state._replace(games=self._migrate(games, shapes.games))
        except Misfit as error:
            self._games_lost += self.config.algo.games
            self._why_lost = str(error)
            return state

    def _migrate(self, stored: Tree, shapes: ActorState) -> ActorState:
        env = self.learner.env
        old, new = self._stored_version, env.state_version
        if old != new:
            state = env.migrate(stored["state"], old) if old < new else None
            if state is None:
                raise Misfit(f"they have state version {old}, and {self.spec.game} now has {new}")
            stored = stored | {"state": state}
        return conform(stored, shapes)

    def _enter_stage(self, stage_state: CurriculumState) -> None:
        """Set up the env, learner and pool of a stage."""
        self.curriculum.state = stage_state
        self.env = self.curriculum.env
        self.pool = self.curriculum.pool(self.mesh)
        self._compiled = False
        self.next_began = None
        stage, frozen = self.curriculum.stage_spec, self.frozen_networks
        env = self.env if frozen.bots or (stage and stage.opponent) else self.env.without_bots()
        env = with_goals(env, [*self.goals.values()], self.config.goals)
        self.learner = Learner(env, self.network, self.curriculum.algo, self.mesh, stage, frozen)
        shapes = partial(self.learner.abstract_state, self.pool.shapes, self.initial)
        self.state_shapes = cache(shapes)

    def _announce_stage(self) -> None:
        """It is saved as cleared. The next one begins with the next update, in any start."""
        self.save_now = True
        cleared, following = self.curriculum.state, self.curriculum.next
        if distributed.is_main_process():
            then = f"Starting stage {following.stage}." if following else "It is the last one."
            tqdm.write(
                f"Stage {cleared.stage} cleared in update {self.progress.update}, winning "
                f"{cleared.win_rate:.0%} of {len(cleared.window)} games. {then}"
            )
            sys.stdout.flush()

    def evaluate(self, state: TrainState, row: Row) -> tuple[TrainState, float]:
        """Play the evaluation games, promote the learner if it has earned it, and score it."""
        record = self.eval_state
        update = self.progress.update
        replays = self.folder / "replays"
        play = partial(self.evaluator.play, state.params, state.last_best, update, replays)
        rates = record.win_rates = distributed.on_main_process(play)
        duels = self.evaluator.as_duels(rates)
        score = checkpoint_score(duels, record.ladder)
        if (rate := duels[LAST_BEST]) >= self.config.algo.last_best.threshold:
            record.promotions += 1
            record.ladder += rate - 0.5
            state = state._replace(last_best=state.params)
        row |= {f"win_rate/{name}": rate for name, rate in rates.items()}
        row |= {"promotions": record.promotions, "merit": score}
        return state, score
