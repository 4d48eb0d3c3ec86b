"""The host's side of any run: its folder, clock, signals, metrics and checkpoints."""

import dataclasses
import itertools
import math
import shlex
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import jax
from jax.sharding import Mesh
from tqdm import tqdm

from rtsjax.base.errors import UserError
from rtsjax.base.outputs import new_files
from rtsjax.base.passwords import without_passwords
from rtsjax.base.signals import deferred_signals
from rtsjax.config import flatten
from rtsjax.env import LOCAL_KEYS, Tree, of_the_game
from rtsjax.runtime import devices, distributed
from rtsjax.store.catalog import as_named, find_checkpoint
from rtsjax.store.checkpoints import Checkpoints
from rtsjax.store.metrics import Metrics, check_extras
from rtsjax.store.run import CURVES, open_run

from .config import PolicyRun, Run
from .pace import Pace

Row = dict[str, Any]
PROFILED_UPDATES = 3


@dataclass
class Progress:
    update: int = 0
    seconds: float = 0.0  # Since the first update, over all starts.
    cpu_seconds: float = 0.0


class Loop(ABC):
    """Making one checks the config. Only `run` compiles or writes anything.

    With several processes, every one of them takes each decision from the same shared facts.
    """

    # The keys that may change when a run is resumed.
    MUTABLE_ON_RESUME: ClassVar[tuple[str, ...]] = (
        *("run_dir", "devices", "total_steps", "max_minutes", "checkpoint", "log"),
        *("distributed", "profile", "deterministic", "given"),
        *(f"env.{key}" for key in LOCAL_KEYS),
    )

    def __init__(self, config: Run, mesh: Mesh, steps_per_update: int, usual_steps: int) -> None:
        """`usual_steps` is the length of a run that names neither steps nor minutes."""
        check_extras(config.log.tensorboard, config.log.wandb)
        devices.set_deterministic(config.deterministic)
        self.config, self.mesh, self.steps_per_update = config, mesh, steps_per_update
        self.progress, self.save_now = Progress(), False
        self.next_began: float | None = None  # Set by an update that also begins the next.
        self._usual_steps = usual_steps
        self.updates, self._seconds = self._length(dataclasses.asdict(config))
        self.paces = [Pace()]  # One for each learner.
        self._unscored: Row | None = None  # The row of an update that is saved but not evaluated.

    @abstractmethod
    def start(self, state: Tree = None) -> Tree:
        """Compile the update, and make a state if none was restored."""

    @abstractmethod
    def update(self, state: Tree) -> tuple[Tree, Row]:
        """The next state and its metrics, which include `loss` and `param_norm`."""

    @abstractmethod
    def checkpoint_items(self, state: Tree) -> tuple[dict[str, Tree], dict[str, Any]]:
        """A checkpoint's items, and its JSON."""

    @abstractmethod
    def restore_targets(self, meta: dict[str, Any]) -> dict[str, Tree]:
        """Take up a checkpoint's JSON, and give the shapes and shardings of its items."""

    @abstractmethod
    def resume(self, items: dict[str, Tree]) -> Tree:
        """The state that a checkpoint holds."""

    def prepare(self) -> None:
        """Called once the folder is ours, before anything is restored."""
        return None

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

    @property
    def fraction(self) -> float:
        """The part of the run that is over."""
        if self.updates:
            return self.progress.update / self.updates
        return self.progress.seconds / self._seconds

    @property
    def _finished(self) -> bool:
        return self.fraction >= 1 and not self._unscored

    def position(self, learner: int = 0) -> float:
        """Where the update under way reads its schedules.

        That is at its middle, so that a warm-up does not waste the first.
        """
        middle = self.fraction + (0.5 / self.updates if self.updates else 0)
        return self.paces[learner].read(middle, self.progress.update)

    def run(self) -> int | None:
        """Train until the run ends, or until it pauses: then say so, and return an exit status."""
        heard = self._run()
        run = self.config.run_dir
        if not self._finished:
            update = self.progress.update
            print(f"Saved {shlex.quote(run)} at update {update}. The same command resumes it.")
        if distributed.is_main_process():
            meaning = as_named(run, find_checkpoint(Path(run)))
            if isinstance(self.config, PolicyRun):
                meaning += f", at temperature {self.config.temperature:g}"
            print(f"{run} stands for {meaning}.")
        if self._finished:
            return None
        return 128 + heard[0] if heard else 0

    def _run(self) -> list[int]:
        with ExitStack() as stack:
            self._open_folder(stack)
            keep = self.config.checkpoint.keep
            self.checkpoints = stack.enter_context(Checkpoints(self.folder, keep))
            self.prepare()
            state = self._restore()
            if self._finished:
                return []
            distributed.on_all_processes(self._check_profile)
            distributed.on_main_process(lambda: self._open_metrics(stack))
            print(f"Compiling for {self.mesh.size} x {jax.default_backend()}...", flush=True)
            stack.callback(self.close)
            stack.enter_context(distributed.watching())  # Before anything waits for a save.
            state = self.start(state)
            # The main thread keeps out of XLA, where it could not handle a signal.
            with deferred_signals() as signals, ThreadPoolExecutor(1, "trainer") as thread:
                heard = thread.submit(self._loop, state, signals).result()
                stack.close()  # The last save finishes while signals are still held back.
        return heard

    def train(self, state: Tree) -> tuple[Tree, Row]:
        """Make one update, and return its line of metrics."""
        progress = self.progress
        began = self.next_began or time.monotonic()
        self.next_began = None
        state, values = self.update(state)
        progress.update += 1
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

    def _length(self, config: dict[str, Any]) -> tuple[int, float]:
        """In updates or in seconds. The other is 0."""
        if config["max_minutes"] and not config["total_steps"]:
            return 0, 60 * config["max_minutes"]
        usual = config.get("scale", {}).get("total_steps", self._usual_steps)
        return math.ceil((config["total_steps"] or usual) / self.steps_per_update), 0

    def _open_folder(self, stack: ExitStack) -> None:
        stored = without_passwords(dataclasses.asdict(self.config))
        local = {"distributed": None, "given": None, "env": of_the_game(stored["env"])}
        own = flatten(stored | local)
        everyone = distributed.gather(own)
        if keys := sorted(
            key for key in own if any(o.get(key) != everyone[0].get(key) for o in everyone)
        ):
            raise UserError(
                f"The processes differ in {', '.join(keys)}. Give all the same command."
            )
        opening = open_run(Path(self.config.run_dir), stored, self.MUTABLE_ON_RESUME)
        self.folder = Path(distributed.on_main_process(lambda: str(stack.enter_context(opening))))
        if not all(distributed.gather(self.folder.is_dir())):
            raise UserError(f"Not every machine sees {self.folder}. Put run_dir on a shared disk.")

    def _open_metrics(self, stack: ExitStack) -> None:
        log = self.config.log
        metrics = Metrics(
            self.folder,
            self.progress.update - bool(self._unscored),
            tensorboard=log.tensorboard,
            wandb_project=log.wandb_project if log.wandb else None,
            config=without_passwords(dataclasses.asdict(self.config)),
        )
        self.metrics = stack.enter_context(metrics)

    def _check_profile(self) -> None:
        if self.config.profile:
            new_files(Path(self.config.profile).expanduser(), [], "profile")

    def _start_profile(self, stack: ExitStack) -> None:
        """The trace is written when `stack` closes."""
        if not self.config.profile:
            return
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = 0  # Tracing each Python call would slow the host down.
        folder = Path(self.config.profile).expanduser()
        stack.enter_context(jax.profiler.trace(folder, profiler_options=options))

    def _restore(self) -> Tree:
        found = self.checkpoints.restore(self.restore_targets)
        if found is None:
            return None
        _, items, meta = found
        self.progress = Progress(**meta["progress"])
        self._unscored = meta.get("unscored")
        self._resume_schedules(meta)
        print(f"Resuming {self.config.run_dir} after update {self.progress.update}.")
        return self.resume(items)

    def _resume_schedules(self, meta: dict[str, Any]) -> None:
        progress = self.progress
        updates, seconds = self._length(meta["config"])
        if "paces" in meta:
            self.paces = [Pace(**pace) for pace in meta["paces"]]
        else:  # It was saved by a release whose schedules all followed the run.
            last = (progress.update - 0.5) / updates if updates else progress.seconds / seconds
            self.paces = [Pace(position=min(last, 1)) for _ in self.paces]
        if (updates, seconds) != (self.updates, self._seconds):
            self.paces = [pace.stretched(self.fraction, progress.update) for pace in self.paces]

    def _loop(self, state: Tree, signals: list[int]) -> list[int]:
        """Returns the signals that any process has received."""
        config, progress = self.config, self.progress
        earlier, began = progress.seconds, time.monotonic()
        cpu_origin = time.process_time() - progress.cpu_seconds
        pause = earlier + 60 * (config.max_minutes or math.inf)
        last_profiled = progress.update + PROFILED_UPDATES
        with _progress_bar(self.fraction) as bar, ExitStack() as profile:
            self._start_profile(profile)
            stop, score, heard = False, None, []
            while not stop:
                if not (row := self._unscored):
                    with jax.profiler.StepTraceAnnotation("update", step_num=progress.update + 1):
                        state, row = self._train_or_save(state, score)
                    clocks = earlier + time.monotonic() - began, time.process_time() - cpu_origin
                    seconds, cpu, received = zip(
                        *distributed.gather([*clocks, signals]), strict=True
                    )
                    row["seconds"] = progress.seconds = seconds[0]
                    row["cpu_seconds"] = progress.cpu_seconds = sum(cpu)
                    heard = [*itertools.chain(*received)]
                    if progress.update == last_profiled or self.fraction >= 1:
                        profile.close()
                    with self._saving_on_failure(state, None, row):
                        score = self.after_update(state, row)
                    if self.evaluation_due():
                        self._save(state, None, unscored=row)
                if self._unscored:
                    if heard:
                        break
                    with self._saving_on_failure(state, None, row):
                        state, score = self.evaluate(state, row)
                    heard = [*itertools.chain(*distributed.gather(signals))]
                with self._saving_on_failure(state, score):
                    self._log(row)
                stop = self.fraction >= 1 or bool(heard) or progress.seconds >= pause
                due = self.save_now or progress.update % config.checkpoint.every_updates == 0
                if stop or due or self._unscored:
                    self._save(state, score)
                words = [f"{row['steps_per_second']:,.0f} steps/s", *self.status(row)]
                bar.set_postfix_str(", ".join(words), refresh=False)
                bar.update(min(self.fraction, 1) - bar.n)
        return heard

    def _train_or_save(self, state: Tree, score: float | None) -> tuple[Tree, Row]:
        """An update that fails before it has touched the state leaves that sound."""
        update = self.progress.update
        try:
            return self.train(state)
        except Exception as error:
            leaves = jax.tree.leaves(self.checkpoint_items(state)[0])
            spent = any(isinstance(leaf, jax.Array) and leaf.is_deleted() for leaf in leaves)
            alone = jax.process_count() == 1  # Other processes may be waiting in the update.
            if spent or not alone or not 0 < update == self.progress.update:
                raise
            self._save_and_raise(state, score, error)

    def _log(self, row: Row) -> None:
        distributed.on_main_process(lambda: self.metrics.write(row))

    @contextmanager
    def _saving_on_failure(
        self, state: Tree, score: float | None, unwritten: Row | None = None
    ) -> Iterator[None]:
        try:
            with distributed.watching():
                yield
        except Exception as error:
            if unwritten:
                with suppress(Exception):  # The first error is the one to tell.
                    self._log(unwritten)
            self._save_and_raise(state, score, error)

    def _save_and_raise(self, state: Tree, score: float | None, error: Exception) -> NoReturn:
        self._save(state, score)
        saved = (
            f"Saved {self.config.run_dir} at update {self.progress.update}. "
            "The same command resumes it."
        )
        if isinstance(error, UserError):
            raise UserError(f"{error}\n{saved}") from error
        error.add_note(saved)
        raise error

    def _save(self, state: Tree, score: float | None, unscored: Row | None = None) -> None:
        """With `unscored`, the row that awaits an evaluation, the next save replaces this one."""
        (items, meta), self.save_now = self.checkpoint_items(state), False
        meta["progress"] = dataclasses.asdict(self.progress)
        meta["paces"] = [dataclasses.asdict(pace) for pace in self.paces]
        meta["unscored"] = unscored
        self.checkpoints.save(self.progress.update, items, meta, score, bool(self._unscored))
        self._unscored = unscored
        if distributed.is_main_process():
            self.report()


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
