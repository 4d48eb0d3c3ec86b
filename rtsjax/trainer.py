"""The host's side of a run: everything between two updates."""

import dataclasses
import math
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
from tqdm import tqdm

from . import devices, hosts, policy
from .arena import tracking
from .arena.curriculum import Course, Standing
from .config import Train, flatten
from .env import Env, Tree
from .errors import UserError
from .learn.learner import Learner, State
from .nets.network import Network
from .store import curves
from .store.checkpoints import Checkpoints
from .store.metrics import Metrics, check_extras, read_metrics
from .store.run import has_checkpoint, open_run

# The keys that may change when a run is resumed.
FREE = (
    *("run_dir", "devices", "total_steps", "max_minutes", "scale", "checkpoint", "log"),
    *("distributed", "env.engines", "init"),
    *("eval.every_updates", "eval.replays"),  # The rest of `eval` decides which checkpoint is best.
)


@dataclass
class Progress:
    """The host's part of a checkpoint."""

    update: int = 0
    seconds: float = 0.0  # Since the first update, over all starts.
    cpu_seconds: float = 0.0
    promotions: int = 0
    ladder: float = 0.0
    win_rates: dict[str, float] = field(default_factory=dict)


class Trainer:
    """Making one checks the config. Only `run` compiles or writes anything.

    With several processes, every one of them takes each decision from the same shared facts.
    """

    def __init__(self, config: Train, env: Env) -> None:
        check_extras(config.log.tensorboard, config.log.wandb)
        self.config, self.spec, algo = config, env.spec, config.algo
        network = Network(config.model, algo.precision, env.spec.heads)
        mesh = devices.mesh(config.devices, algo.games // algo.split(network.recurrent).group)
        self._network, self._mesh = network, mesh
        hosts.connect(mesh)
        hosts.together(env.check)
        self.course = Course(config, env)
        self._enter(self.course.standing)
        self._initial = _initial_params(config, env)
        self.tracker = tracking.Tracker(env, network, mesh.local_mesh, config.eval, config.seed)
        self.progress = Progress()
        self.steps_per_update = algo.games * algo.rollout
        self.updates: int | None = None  # None when the clock sets the length.
        if config.total_steps or not config.max_minutes:
            steps = config.total_steps or config.scale.total_steps
            self.updates = math.ceil(steps / self.steps_per_update)

    @property
    def fraction(self) -> float:
        """The part of the run that is over."""
        if self.updates:
            return self.progress.update / self.updates
        return self.progress.seconds / (60 * (self.config.max_minutes or 0))

    def run(self) -> int | None:
        """Train until the run ends or pauses. Returns the signal that stopped it, if one did."""
        with ExitStack() as stack:
            self._open_folder(stack)
            keep = self.config.checkpoint.keep
            self.checkpoints = stack.enter_context(Checkpoints(self.folder, keep))
            state = self._restore()
            if self.fraction >= 1:
                return None
            hosts.lead(lambda: self._open_metrics(stack))
            print(
                f"Compiling for {self.learner.mesh.size} x {jax.default_backend()}...", flush=True
            )
            stack.callback(self._leave)
            stack.enter_context(hosts.watching())  # Before anything waits for a save.
            state = self.start(state)
            # The main thread keeps out of XLA, where it could not handle a signal.
            with _deferred_signals() as signals, ThreadPoolExecutor(1, "trainer") as thread:
                heard = thread.submit(self._loop, state, signals).result()
                stack.close()  # The last save finishes while signals are still held back.
        return heard[0] if heard else None

    def _open_folder(self, stack: ExitStack) -> None:
        stored = dataclasses.asdict(self.config)
        own = flatten({key: stored[key] for key in stored.keys() - {"distributed"}})
        own = {key: value for key, value in own.items() if not key.startswith("env.engines.")}
        everyone = hosts.gather(own)
        if keys := sorted(
            key for key in own if any(o.get(key) != everyone[0].get(key) for o in everyone)
        ):
            raise UserError(
                f"The processes differ in {', '.join(keys)}. Give all the same command."
            )
        opening = open_run(Path(self.config.run_dir), stored, FREE)
        self.folder = Path(hosts.lead(lambda: str(stack.enter_context(opening))))
        if not all(hosts.gather(self.folder.is_dir())):
            raise UserError(f"Not every machine sees {self.folder}. Put run_dir on a shared disk.")

    def _open_metrics(self, stack: ExitStack) -> None:
        log = self.config.log
        metrics = Metrics(
            self.folder,
            self.progress.update,
            tensorboard=log.tensorboard,
            wandb_project=log.wandb_project if log.wandb else None,
            config=dataclasses.asdict(self.config),
        )
        self.metrics = stack.enter_context(metrics)

    def start(self, state: State | None = None) -> State:
        """Compile the update. Meanwhile fill the pool, and make a state if there is none."""
        wait = self.learner.compile(self._shapes(), self.pool.levels)
        levels = self.levels(0)
        state = state or self.learner.init(self.config.seed, levels, self._initial)
        wait()
        return state

    def _enter(self, standing: Standing) -> None:
        """Set up the env, learner and pool of a stage."""
        course = self.course
        course.standing = standing
        self.env, self.pool = course.env, course.pool()
        self.learner = Learner(self.env, self._network, course.algo, self._mesh, course.lesson)
        self._shapes = cache(partial(self.learner.abstract_state, self.pool.levels))

    def _leave(self) -> None:
        with self.env:
            self.learner.close()

    def _advance(self, state: State) -> State:
        """Announce that the stage is cleared, and begin the next if there is one."""
        standing, following = self.course.standing, self.course.next
        if hosts.leads():
            then = f"Starting stage {following.stage}." if following else "It is the last one."
            tqdm.write(
                f"Stage {standing.stage} cleared in update {self.progress.update}, winning "
                f"{standing.win_rate:.0%} of {len(standing.window)} games. {then}"
            )
            sys.stdout.flush()
        if not following:
            return state
        self._leave()
        self._enter(following)
        return self.learner.take_over(state, self.levels(0))

    def levels(self, ahead: int) -> Tree:
        levels, update = self.config.levels, self.progress.update + ahead
        return self.pool.after(update // levels.every_updates * levels.renew)

    def _restore(self) -> State | None:
        def shapes(meta: dict[str, Any]) -> dict[str, Tree]:
            policy.from_meta(self.config.run_dir, meta, None).check_fits(self.spec)
            if self.course.stages and "standing" in meta:
                self._enter(Standing(**meta["standing"]))
            return _items(self._shapes())

        found = self.checkpoints.restore(shapes)
        if found is None:
            return None
        _, items, meta = found
        self.progress = Progress(**meta["progress"])
        print(f"Resuming {self.config.run_dir} after update {self.progress.update}.")
        return items["state"]._replace(params=items["params"])

    def _loop(self, state: State, signals: list[int]) -> list[int]:
        """Returns the signals that any process has received."""
        config, progress = self.config, self.progress
        earlier, began = progress.seconds, time.monotonic()
        cpu_origin = time.process_time() - progress.cpu_seconds
        pause = earlier + 60 * (config.max_minutes or math.inf)
        with _progress_bar(self.fraction) as bar:
            stop = False
            while not stop:
                state, row = self.train(state)
                clocks = earlier + time.monotonic() - began, time.process_time() - cpu_origin
                seconds, cpu, received = zip(*hosts.gather([*clocks, signals]), strict=True)
                row["seconds"] = progress.seconds = seconds[0]
                row["cpu_seconds"] = progress.cpu_seconds = sum(cpu)
                heard = [number for numbers in received for number in numbers]
                score, failure, last = None, None, self.fraction >= 1
                try:
                    hosts.together(self.env.check)
                    if config.eval.games and (
                        last or not progress.update % config.eval.every_updates
                    ):
                        state, score = self._evaluate(state, row)
                except UserError as error:  # The weights are sound, so they are saved first.
                    failure = error
                if hosts.leads():
                    self.metrics.write(row)
                stop = last or bool(heard or failure) or progress.seconds >= pause
                due = progress.update % config.checkpoint.every_updates == 0
                learner = self.learner
                if "stage_cleared" in row:
                    state = self._advance(state)
                if stop or due or score is not None or "stage_cleared" in row:
                    self._save(state, score)
                if failure:
                    raise UserError(
                        f"{failure}\nSaved {config.run_dir} at update {progress.update}. "
                        "The same command resumes it."
                    )
                bar.set_postfix_str(_headline(row, progress.win_rates), refresh=False)
                bar.update(min(self.fraction, 1) - bar.n)
                if self.learner is not learner and not stop:
                    self.start(state)
        return heard

    def train(self, state: State) -> tuple[State, dict[str, Any]]:
        """Make one update, and return its line of metrics."""
        progress, began, generating = self.progress, time.monotonic(), self.pool.seconds
        # Schedules are read at the middle of the update, so a warm-up does not waste the first.
        fraction = self.fraction + (0.5 / self.updates if self.updates else 0)
        state, values = self.learner.update(state, self.levels, fraction)
        progress.update += 1
        if not math.isfinite(values["loss"] + values["param_norm"]):
            raise UserError(
                f"The loss or the weights stopped being finite in update {progress.update}. "
                f"Any earlier checkpoint in {self.config.run_dir} is kept. "
                "Try a new run_dir with a lower algo.learning_rate.start."
            )
        if not values["games"]:
            del values["game_length"]
        if "results" in values:
            values |= self.course.record(values.pop("results"))
        return state, {
            "update": progress.update,
            "env_steps": progress.update * self.steps_per_update,
            "steps_per_second": self.steps_per_update / (time.monotonic() - began),
            "level_seconds": self.pool.seconds - generating,
            **values,
        }

    def _evaluate(self, state: State, row: dict[str, Any]) -> tuple[State, float]:
        """Play the evaluation games, promote the learner if it has earned it, and score it."""
        progress, replays = self.progress, self.folder / "replays"
        rates = progress.win_rates = hosts.lead(
            lambda: self.tracker.play(state.params, state.last_best, progress.update, replays)
        )
        score = tracking.merit(rates, progress.ladder)
        if (rate := rates[tracking.LAST_BEST]) >= self.config.algo.last_best.threshold:
            progress.promotions += 1
            progress.ladder += rate - 0.5
            state = state._replace(last_best=state.params)
        row |= {f"win_rate/{name}": rate for name, rate in rates.items()}
        row |= {"promotions": progress.promotions, "merit": score}
        return state, score

    def _save(self, state: State, score: float | None) -> None:
        meta = policy.describe(self.spec, dataclasses.asdict(self.config))
        meta["progress"] = dataclasses.asdict(self.progress)
        meta["standing"] = dataclasses.asdict(self.course.standing)
        self.checkpoints.save(self.progress.update, _items(state), meta, score)
        if hosts.leads():
            curves.draw(read_metrics(self.folder), self.folder / "curves.svg")


def _initial_params(config: Train, env: Env) -> Tree:
    """The weights of `init`, or None if there is none or the run resumes."""
    if not config.init or has_checkpoint(Path(config.run_dir).expanduser()):
        return None
    source = policy.load(config.init)
    source.check_fits(env.spec)
    own, asked = (dataclasses.asdict(model) for model in (source.network.model, config.model))
    if other := [f"model.{key}={value}" for key, value in own.items() if value != asked[key]]:
        raise UserError(
            f"init={config.init} was trained with {' '.join(other)}. "
            "Leave out `model` and its keys to take that policy's."
        )
    return source.params


def _headline(row: dict[str, Any], win_rates: dict[str, float]) -> str:
    parts = [f"{row['steps_per_second']:,.0f} steps/s"]
    if "stage" in row:
        rate = f", winning {row['stage_win_rate']:.0%}" if row["stage_games"] else ""
        parts.append(f"stage {row['stage']} ({row['stage_games']} games{rate})")
    return ", ".join([*parts, *(f"{rate:.0%} v {name}" for name, rate in win_rates.items())])


def _progress_bar(fraction: float) -> tqdm:
    return tqdm(
        total=1,
        initial=fraction,
        bar_format="{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
        mininterval=0.5 if sys.stderr.isatty() else 30,  # A log file needs few lines.
        miniters=0,
        smoothing=0,
        disable=not hosts.leads(),
    )


def _items(state: State) -> dict[str, Tree]:
    """The weights are an item of their own, so that a policy loads without the rest."""
    return {"params": state.params, "state": state._replace(params=None)}


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collect the first Ctrl-C or SIGTERM instead of acting on it. A second Ctrl-C acts."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT:
            signal.signal(number, signal.SIG_DFL)
        received.append(number)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
