"""The loop that every trainer shares: update, evaluate, log and save, until it is told to stop."""

import dataclasses
import itertools
import math
import shlex
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import jax
from jax.sharding import Mesh
from tqdm import tqdm

from rtsjax.base.errors import UserError
from rtsjax.base.outputs import new_files
from rtsjax.base.passwords import without_passwords
from rtsjax.base.signals import deferred_signals
from rtsjax.config import flatten, former_settings
from rtsjax.env import LOCAL_KEYS, Tree, of_the_game
from rtsjax.nets.config import Model
from rtsjax.runtime import devices, distributed
from rtsjax.store.catalog import as_named, find_checkpoint
from rtsjax.store.checkpoints import Checkpoints, Items
from rtsjax.store.metrics import MetricsLog, check_extras, plain_row
from rtsjax.store.run import CURVES, open_run

from .config import PolicyRun, Run
from .pace import Pace, Progress, RunLength, start_clock

Row = dict[str, Any]  # One update's metrics.
Callback = Callable[[Row], object]  # After each update. A true result stops the run.
PROFILED_UPDATES = 3
ALWAYS_MUTABLE = (
    *("run_dir", "devices", "total_steps", "max_minutes", "checkpoint", "log"),
    *("distributed", "profile", "deterministic", "given", "search"),
    *(f"env.{key}" for key in LOCAL_KEYS),
)


class Loop(ABC):
    """Making one checks the config. Only `run` compiles or writes anything.

    With several processes, every one of them takes each decision from the same shared facts.
    """

    MUTABLE_ON_RESUME: ClassVar[tuple[str, ...]] = ()  # A trainer's own, beside `ALWAYS_MUTABLE`.

    def __init__(self, config: Run, mesh: Mesh, steps_per_update: int, usual_steps: int) -> None:
        """`usual_steps` is the length of a run that names neither steps nor minutes."""
        check_extras(config.log.tensorboard, config.log.wandb)
        devices.set_deterministic(config.deterministic)
        self.config = config
        self.mesh = mesh
        self.steps_per_update = steps_per_update
        self.progress = Progress()
        self.paces = [Pace()]  # One for each learner.
        self.save_now = False  # A hook sets it to have this update saved.
        self.next_began: float | None = None  # Set by an update that also begins the next.
        self._profile = Path(config.profile).expanduser() if config.profile else None
        self._usual_steps = usual_steps
        self._length = RunLength.of(dataclasses.asdict(config), steps_per_update, usual_steps)
        self.updates = self._length.updates  # 0 in a run that lasts some minutes.
        self._state_score: float | None = None  # It ranks the state's checkpoint.
        self._unscored: Row | None = None  # The row of an update that is saved but not evaluated.
        self._stop_signals: list[int] = []  # Those that any process has received.
        self._callbacks: Sequence[Callback] = ()

    # What a trainer fills in.

    @abstractmethod
    def start(self, state: Tree = None) -> Tree:
        """Compile the update, and make a state if none was restored."""

    @abstractmethod
    def update(self, state: Tree) -> tuple[Tree, Row]:
        """The next state and its metrics, which include `loss` and `param_norm`."""

    @abstractmethod
    def checkpoint_items(self, state: Tree) -> tuple[Items, dict[str, Any]]:
        """A checkpoint's items, and its JSON."""

    @abstractmethod
    def restore_targets(self, meta: dict[str, Any]) -> Items:
        """Take up a checkpoint's JSON, and give the shapes and shardings of its items."""

    def resume(self, items: Items) -> Tree:
        """The state that a checkpoint's items hold."""
        return items

    def prepare(self) -> None:
        """Called once the folder is ours, before anything is restored."""

    def after_update(self, state: Tree, row: Row) -> float | None:
        """Called after each update. Saved with a score, the state may become the best."""
        return None

    def evaluation_due(self) -> bool:
        return False

    def evaluate(self, state: Tree, row: Row) -> tuple[Tree, float]:
        """Scoring that takes long, or may crash. The state is saved before it and after it."""
        raise NotImplementedError

    def status(self, row: Row) -> list[str]:
        """For the progress bar."""
        return []

    def report(self) -> None:
        """Called in the first process at each save."""
        self.metrics.curves.draw(self.folder / CURVES)

    def close(self) -> None:
        return None

    # What a trainer may ask.

    @property
    def fraction(self) -> float:
        """The part of the run that is over."""
        return self._length.fraction(self.progress.update, self.progress.seconds)

    def position(self, learner: int = 0) -> float:
        """Where this update reads its schedules: at its middle, so that a warm-up wastes none."""
        middle = self.fraction + (0.5 / self.updates if self.updates else 0)
        return self.paces[learner].read(middle, self.progress.update)

    def due(self, every_updates: int) -> bool:
        """Whether the update just made is one of those, or the run's last."""
        return self.fraction >= 1 or self.progress.update % every_updates == 0

    # The run.

    def run(self, callbacks: Sequence[Callback] = ()) -> int | None:
        """Train until the run ends, or until it pauses: then say so, and return an exit status."""
        self._callbacks = callbacks
        with ExitStack() as stack:
            self._open_folder(stack)
            self.prepare()
            state = self._restore()
            if not self._finished:
                self._launch(state, stack)
        run = self.config.run_dir
        if not self._finished:
            print(self._saved_message())
        if distributed.is_main_process():
            meaning = as_named(run, find_checkpoint(Path(run)))
            if isinstance(self.config, PolicyRun):
                meaning += f", at temperature {self.config.temperature:g}"
            print(f"{run} stands for {meaning}.")
        if self._finished:
            return None
        return 128 + self._stop_signals[0] if self._stop_signals else 0

    @property
    def _finished(self) -> bool:
        return self.fraction >= 1 and not self._unscored

    def _open_folder(self, stack: ExitStack) -> None:
        config = without_passwords(dataclasses.asdict(self.config))
        local = {"distributed": None, "given": None, "env": of_the_game(config["env"])}
        distributed.check_same_keys(flatten(config | local))
        mutable = ALWAYS_MUTABLE + self.MUTABLE_ON_RESUME
        former = {"env": former_settings(config["env"]["name"])}
        if isinstance(self.config, PolicyRun):
            former["model"] = dataclasses.asdict(Model())
        opening = open_run(Path(self.config.run_dir), config, mutable, former)
        self.folder = Path(distributed.on_main_process(lambda: str(stack.enter_context(opening))))
        if not all(distributed.gather(self.folder.is_dir())):
            raise UserError(f"Not every machine sees {self.folder}. Put run_dir on a shared disk.")
        keep = self.config.checkpoint.keep
        self.checkpoints = stack.enter_context(Checkpoints(self.folder, keep))

    def _open_metrics(self, stack: ExitStack) -> None:
        log = self.config.log
        metrics = MetricsLog(
            self.folder,
            after_update=self.progress.update - bool(self._unscored),
            tensorboard=log.tensorboard,
            wandb_project=log.wandb_project if log.wandb else None,
            wandb_group=log.wandb_group,
            wandb_tags=log.wandb_tags,
            config=without_passwords(dataclasses.asdict(self.config)),
        )
        self.metrics = stack.enter_context(metrics)

    def _launch(self, state: Tree, stack: ExitStack) -> None:
        if profile := self._profile:
            distributed.on_all_processes(lambda: new_files(profile, [], "profile"))
        distributed.on_main_process(lambda: self._open_metrics(stack))
        print(f"Compiling for {self.mesh.size} x {jax.default_backend()}...", flush=True)
        stack.callback(self.close)
        stack.enter_context(distributed.exit_on_lost_peer())  # Before anything waits for a save.
        state = self.start(state)
        # The main thread keeps out of XLA, where it could not handle a signal.
        with deferred_signals() as self._own_signals, ThreadPoolExecutor(1, "trainer") as thread:
            thread.submit(self._loop, state).result()
            stack.close()  # The last save finishes while signals are still held back.

    def _loop(self, state: Tree) -> None:
        progress = self.progress
        clock = start_clock(progress)
        pause_at = progress.seconds + 60 * (self.config.max_minutes or math.inf)
        last_profiled = progress.update + PROFILED_UPDATES
        with _progress_bar(self.fraction) as bar, ExitStack() as profile:
            if self._profile:
                profile.enter_context(_profiling(self._profile))
            stop = False
            while not stop:
                row = self._unscored  # An evaluation that an earlier start left undone comes first.
                if not row:
                    state, row = self._train_or_save(state)
                    self._share_time_and_signals(clock(), row)
                    if progress.update == last_profiled or self.fraction >= 1:
                        profile.close()
                    self._after_update_or_save(state, row)
                if self._unscored and self._stop_signals:
                    break
                if self._unscored:
                    state = self._evaluate_or_save(state, row)
                with self._saving_on_failure(state):
                    self._write_row(row)
                    stop = self._call_back(row)

                stop |= (
                    any(self._stop_signals) or self.fraction >= 1 or progress.seconds >= pause_at
                )
                due = self.due(self.config.checkpoint.every_updates)
                if stop or due or self.save_now or self._unscored:
                    self._save(state)
                words = [f"{row['steps_per_second']:,.0f} steps/s", *self.status(row)]
                bar.set_postfix_str(", ".join(words), refresh=False)
                bar.update(min(self.fraction, 1) - bar.n)

    # One update. Whatever fails in it, a sound state is saved first.

    def train(self, state: Tree) -> tuple[Tree, Row]:
        """Make one update, and return its line of metrics."""
        progress = self.progress
        began = self.next_began or time.monotonic()
        self.next_began = None
        state, values = self.update(state)
        progress.update += 1
        self._state_score = None
        if not math.isfinite(values["loss"] + values["param_norm"]):
            raise UserError(
                f"The loss or the weights stopped being finite in update {progress.update}. "
                f"Any earlier checkpoint in {self.config.run_dir} is kept. "
                "Try a new run_dir with a lower algo.learning_rate.start."
            )
        return state, {
            "update": progress.update,
            "env_steps": progress.update * self.steps_per_update,
            "steps_per_second": self.steps_per_update / (time.monotonic() - began),
            **values,
        }

    def _train_or_save(self, state: Tree) -> tuple[Tree, Row]:
        """An update that fails before it has touched the state leaves that sound."""
        update = self.progress.update
        try:
            with jax.profiler.StepTraceAnnotation("update", step_num=update + 1):
                return self.train(state)
        except Exception as error:
            leaves = jax.tree.leaves(self.checkpoint_items(state)[0])
            donated = any(isinstance(leaf, jax.Array) and leaf.is_deleted() for leaf in leaves)
            alone = jax.process_count() == 1  # Other processes may be waiting in the update.
            if donated or not alone or not 0 < update == self.progress.update:
                raise
            self._save_and_raise(state, error)

    def _share_time_and_signals(self, times: tuple[float, float], row: Row) -> None:
        shared = distributed.gather([*times, self._own_signals])
        seconds, cpu_seconds, signals = zip(*shared, strict=True)
        row["seconds"] = self.progress.seconds = seconds[0]
        row["cpu_seconds"] = self.progress.cpu_seconds = sum(cpu_seconds)
        self._stop_signals = [*itertools.chain(*signals)]

    def _after_update_or_save(self, state: Tree, row: Row) -> None:
        with self._saving_on_failure(state, unwritten=row):
            score = self.after_update(state, row)
        if self.evaluation_due():
            self._save(state, unscored=row)
        else:
            self._state_score = score

    def _evaluate_or_save(self, state: Tree, row: Row) -> Tree:
        with self._saving_on_failure(state, unwritten=row):
            state, self._state_score = self.evaluate(state, row)
        self._stop_signals = [*itertools.chain(*distributed.gather(self._own_signals))]
        return state

    def _write_row(self, row: Row) -> None:
        distributed.on_main_process(lambda: self.metrics.write(row))

    def _call_back(self, row: Row) -> bool:
        """Whether any callback, in any process, asks to stop."""

        def ask() -> bool:
            return any([callback(plain_row(row)) for callback in self._callbacks])  # noqa: C419

        return bool(self._callbacks) and any(distributed.on_all_processes(ask))

    @contextmanager
    def _saving_on_failure(self, state: Tree, unwritten: Row | None = None) -> Iterator[None]:
        try:
            with distributed.exit_on_lost_peer():
                yield
        except Exception as error:
            if unwritten:
                with suppress(Exception):  # The first error is the one to tell.
                    self._write_row(unwritten)
            self._save_and_raise(state, error)

    def _save_and_raise(self, state: Tree, error: Exception) -> NoReturn:
        self._save(state)
        if isinstance(error, UserError):
            raise UserError(f"{error}\n{self._saved_message()}") from error
        error.add_note(self._saved_message())
        raise error

    # Checkpoints.

    def _save(self, state: Tree, unscored: Row | None = None) -> None:
        """With `unscored`, the row that awaits an evaluation, the next save replaces this one."""
        items, meta = self.checkpoint_items(state)
        meta["progress"] = dataclasses.asdict(self.progress)
        meta["paces"] = [dataclasses.asdict(pace) for pace in self.paces]
        meta["unscored"] = unscored
        self.checkpoints.save(
            self.progress.update, items, meta, score=self._state_score, replace=bool(self._unscored)
        )
        self._unscored = unscored
        self.save_now = False
        if distributed.is_main_process():
            self.report()

    def _saved_message(self) -> str:
        run = shlex.quote(self.config.run_dir)
        return f"Saved {run} at update {self.progress.update}. The same command resumes it."

    def _restore(self) -> Tree:
        if not (found := self.checkpoints.restore(self.restore_targets)):
            return None
        update, items, meta = found
        self.progress = Progress(**meta["progress"])
        self._unscored = meta.get("unscored")
        stored_length = RunLength.of(meta["config"], self.steps_per_update, self._usual_steps)
        if "paces" in meta:
            self.paces = [Pace(**pace) for pace in meta["paces"]]
        else:  # It was saved by a release whose schedules all followed the run.
            last = stored_length.fraction(update - 0.5, self.progress.seconds)
            self.paces = [Pace(position=min(last, 1)) for _ in self.paces]
        if stored_length != self._length:
            self.paces = [pace.stretched(self.fraction, update) for pace in self.paces]
        print(f"Resuming {self.config.run_dir} after update {update}.")
        return self.resume(items)


def _progress_bar(fraction: float) -> tqdm:
    return tqdm(
        total=1,
        initial=fraction,
        bar_format="{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
        mininterval=0.5 if sys.stderr.isatty() else 30,  # A log file needs few lines.
        miniters=0,
        smoothing=0,
        disable=not distributed.is_main_process(),
    )


def _profiling(folder: Path) -> AbstractContextManager:
    """The JAX trace is written when the block is left."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0  # Tracing each Python call would slow the host down.
    return jax.profiler.trace(folder, profiler_options=options)
