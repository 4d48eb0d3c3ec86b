"""Reinforcement learning, between two updates: levels, stages and evaluation."""

import dataclasses
import logging
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from tqdm import tqdm

from rtsjax import policy
from rtsjax.base.errors import UserError, check_choice
from rtsjax.base.outputs import writing
from rtsjax.config import compose, flatten
from rtsjax.env import Env, Tree
from rtsjax.goals import strategies
from rtsjax.goals.wrapper import with_goals
from rtsjax.learn.learner import Learner, TrainState
from rtsjax.learn.metrics import OF_ENDED_GAMES
from rtsjax.learn.opponents import OpponentPool, bot_id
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
from .programs import Programs
from .roster import Roster

GOALS = "goals.json"  # A run's copy of `goals.file`.
STATUS = {"episode_return": "return {:.3g}", "win_rate": "winning {:.0%}"}  # Beyond self-play.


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

    def __init__(
        self, config: Train, env: Env, mesh: Mesh | None = None, programs: Programs | None = None
    ) -> None:
        """By default, `mesh` is made of the devices that the config asks for."""
        self._programs = programs or Programs(keep=config.curriculum.demotion is not None)
        self.roster = Roster(config)
        algo, goals = config.algo, config.goals
        if goals.file and warm_start.resumes(config):  # Games under way know their goals by number.
            goals = dataclasses.replace(goals, file=str(Path(config.run_dir, GOALS)))
        self.goals = strategies.read(goals, env.spec, env.tools())
        goal_env = with_goals(env, [*self.goals.values()], config.goals)
        self.spec = spec = goal_env.spec
        network = Network(config.model, algo.precision, spec.heads, spec.rewards, env.occupancy())
        self.network = network
        if mesh is None:
            mesh = devices.mesh(config.devices, algo.games // algo.split(network.recurrent).group)
        super().__init__(config, mesh, algo.games * algo.rollout, config.scale.total_steps)
        distributed.connect(mesh)
        distributed.on_all_processes(env.check)
        self._check_against_spec()
        self.curriculum = CurriculumScheduler(config, env, self.roster)
        self.eval_state = EvalState()
        self._games_lost = 0  # Games that a resume dropped, until a line of metrics counts them.
        self._why_lost = ""
        self._recent: Row = {}  # The last values of `STATUS`.
        self.initial = warm_start.initial_params(config, goal_env, network)
        self.frozen_networks, self.frozen = self.build_frozen_networks()
        self._enter_stage(self.curriculum.state)
        distributed.on_all_processes(self.env.check)  # It may now have agent files in its seats.
        self._opt_state = warm_start.initial_opt_state(config, self.state_shapes().opt_state)
        self.evaluator = Evaluator(
            env, network, mesh.local_mesh, config, roster=self.roster, programs=self._programs
        )

    def _check_against_spec(self) -> None:
        """The env's file may name a head or a reward that a setting or a wrapper takes away."""
        algo, spec = self.config.algo, self.spec
        files = flatten(compose({"env": self.config.env["name"]}))
        usual = {key: files[key] for key in files if key not in self.config.given}
        heads = [head.name for head in spec.heads]
        for name in algo.teacher.heads:
            check_choice("each of algo.teacher.heads", name, heads)
        for name in algo.entropy_heads:
            if f"algo.entropy_heads.{name}" not in usual:
                check_choice("each of algo.entropy_heads", name, heads)
        for name in algo.shaping.rewards:
            if name not in usual.get("algo.shaping.rewards", ()):
                check_choice("each of algo.shaping.rewards", name, spec.rewards)
        if algo.discount_to == "par" and (spec.teams or spec.solo):
            raise UserError("algo.discount_to=par is for games of all against all. Leave it out.")
        if algo.ownership.worth is not None:
            check_choice("algo.ownership.worth", algo.ownership.worth, spec.entity_features)

    def build_frozen_networks(self) -> tuple[FrozenNetworks, FrozenParams]:
        """The networks that run beside the learner's, and the weights to compile them for."""
        if (path := self.config.teacher) in (None, LAST_BEST):
            return FrozenNetworks(self.network if path else None), FrozenParams()
        teacher = self.roster.policy("teacher", path, self.curriculum.env)
        return FrozenNetworks(self.network_of(teacher)), FrozenParams(teacher.params)

    def network_of(self, frozen: policy.Policy) -> Network:
        return frozen.network.clone(dtype=self.config.algo.precision)

    def opponents(self) -> list[policy.Policy | str | None]:
        """Those that the games of this stage may have."""
        return [self.curriculum.opponent]

    def prepare(self) -> None:
        if warm_start.resumes(self.config):
            return
        for name, frozen in self.roster.policies.items():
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
        upload = partial(devices.replicate, self.mesh)  # These weights stay on the devices.
        self.frozen = self.frozen._replace(teacher=upload(self.frozen.teacher))
        if self.curriculum.opponent:
            self.frozen = self.frozen._replace(pools=upload(self.frozen.pools))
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
        for name in OF_ENDED_GAMES:
            if math.isnan(values.get(name, 0)):
                del values[name]
        if self._games_lost:
            values["games_lost"] = values.get("games_lost", 0) + self._games_lost
            self._games_lost = 0
        if values.get("games_lost", 0) >= self.config.algo.games:  # They begin together again.
            self.curriculum.state.reported = []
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
        if "stage_cleared" in row or "stage_demoted" in row:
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
        self._recent |= {name: row[name] for name in STATUS if name in row}
        if self.spec.solo or "win_rate" in self._recent:
            parts[:0] = [STATUS[name].format(value) for name, value in self._recent.items()]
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
        unknown = np.full(shapes.returns.shape, np.nan)  # Earlier releases stored no returns.
        return conform({"returns": unknown} | stored, shapes)

    def _enter_stage(self, stage_state: CurriculumState) -> None:
        """Set up the env, learner and pool of a stage."""
        self.curriculum.state = stage_state
        self.pool = self.curriculum.pool(self.mesh)
        self._compiled = False
        self.next_began = None
        self.env, self.learner = self._programs.once(stage_state.stage, self._make_learner)
        self.learner.learning_rate = self.curriculum.algo.learning_rate
        if isinstance(opponent := self.curriculum.opponent, policy.Policy):
            ids, temperature = np.zeros(1, np.int32), np.float32(opponent.temperature)
            pool = OpponentPool(ids, (opponent.params,), temperature)  # type: ignore[arg-type]
            self.frozen = self.frozen._replace(pools=(pool,))
        elif not self.frozen_networks.opponents:
            self.frozen = self.frozen._replace(pools=())
        shapes = partial(self.learner.abstract_state, self.pool.shapes, self.initial)
        self.state_shapes = cache(shapes)

    def _make_learner(self) -> tuple[Env, Learner]:
        """The stage's env, and a learner for it and its opponent."""
        curriculum, frozen = self.curriculum, self.frozen_networks
        env = self.roster.seating(curriculum.env, self.opponents(), self.config.algo.games)
        if isinstance(opponent := curriculum.opponent, policy.Policy):
            frozen = frozen._replace(opponents=(self.network_of(opponent),), opponent=0)
        elif opponent is not None:
            frozen = frozen._replace(bots=True, opponent=bot_id(env.spec.bots.index(opponent)))
        played = env if frozen.bots else env.without_bots()
        played = with_goals(played, [*self.goals.values()], self.config.goals)
        stage = curriculum.stage_spec
        return env, Learner(played, self.network, curriculum.algo, self.mesh, stage, frozen)

    def _announce_stage(self) -> None:
        """Its result is saved. The one that is due begins with the next update, in any start."""
        self.save_now = True
        ended, following = self.curriculum.state, self.curriculum.next
        if distributed.is_main_process():
            result = "failed" if ended.demoted else "cleared"
            then = f"Starting stage {following.stage}." if following else "It is the last one."
            tqdm.write(
                f"Stage {ended.stage} {result} in update {self.progress.update}, winning "
                f"{ended.win_rate:.0%} of {len(ended.window)} games. {then}"
            )
            sys.stdout.flush()

    def evaluate(self, state: TrainState, row: Row) -> tuple[TrainState, float]:
        """Play the evaluation games, promote the learner if it has earned it, and score it."""
        record = self.eval_state
        update = self.progress.update
        replays = self.folder / "replays"
        play = partial(self.evaluator.play, state.params, state.last_best, update, replays)
        rates, mean_return = distributed.on_main_process(play)
        record.win_rates = rates
        duels = self.evaluator.as_duels(rates)
        score = checkpoint_score(duels, record.ladder) if self.spec.winners else mean_return
        if (rate := duels[LAST_BEST]) >= self.config.algo.last_best.threshold:
            record.promotions += 1
            record.ladder += rate - 0.5
            state = state._replace(last_best=state.params)
        row |= {f"win_rate/{name}": rate for name, rate in rates.items()}
        row |= {"promotions": record.promotions, "merit": score, "eval_return": mean_return}
        return state, score
