"""Train on real engines while killing and freezing their workers at random, and watch for leaks.

    python -m benchmarks.soak env=orbitwars_kaggle run_dir=DIR [KEY=VALUE ...]

Other keys are those of `rtsjax.train`. At the end the trainer itself gets SIGKILL. The exit status
is 1 if it stopped early, replaced no worker, grew by a tenth after the first third, or left
anything behind.
"""

import contextlib
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import psutil

from rtsjax import cli
from rtsjax.base.errors import UserError
from rtsjax.base.fields import Range
from rtsjax.store.metrics import read_metrics

from .options import split

PARTS = 6


@dataclass
class SoakOptions:
    run_dir: str = "runs/soak"  # A new folder for the run.
    minutes: Annotated[float, Range(0.01)] = 30.0  # How long to train, from the first update.
    every_seconds: Annotated[float, Range(0.01)] = 15.0  # The mean time between two signals.


def workers(trainer: psutil.Process) -> list[psutil.Process]:
    found = []
    for child in trainer.children():
        with contextlib.suppress(psutil.Error):
            found += [child] * ("envs_bridged.workers.worker" in child.cmdline())
    return found


def alive(processes: Iterable[psutil.Process], seconds: float = 0) -> list[psutil.Process]:
    """Those that still run after so long."""
    deadline = time.monotonic() + seconds
    left = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                if time.monotonic() >= deadline:
                    left.append(process)
                    break
                time.sleep(0.02)
    return left


def segments(process: psutil.Process) -> set[Path]:
    """The shared memory that it maps by name, which would not end with it."""
    paths = (Path(part.path) for part in process.memory_maps())
    return {path for path in paths if path.is_relative_to("/dev/shm") and path.exists()}


def _soak(arguments: list[str]) -> int:
    options, rest = split(SoakOptions, arguments)
    run = Path(options.run_dir)
    if run.exists():
        raise UserError(f"run_dir={run} must be a new folder.")
    # Few games last from one signal to the next, and an evaluation has to finish all of its own.
    endless = "total_steps=1e12", "env.engines.max_failures=1000000", "eval.games=0"
    command = [sys.executable, "-m", "rtsjax.train", *endless, f"run_dir={run}", *rest]
    seen: set[psutil.Process] = set()
    named: set[Path] = set()
    rng = random.Random(0)
    signals = Counter[str]()
    samples = []
    with subprocess.Popen(command) as child:
        try:
            trainer = psutil.Process(child.pid)
            while child.poll() is None and not read_metrics(run):
                time.sleep(0.2)
            began = time.monotonic()
            span = 60 * options.minutes
            due = 0.0
            while child.poll() is None and (now := time.monotonic() - began) < span:
                with contextlib.suppress(psutil.Error):
                    seen.update(trainer.children(recursive=True))
                    engines = workers(trainer)
                    sizes = trainer.memory_info().rss, sum(w.memory_info().rss for w in engines)
                    samples.append((int(PARTS * now / span), *sizes, trainer.num_fds()))
                    if engines and now >= due:
                        named |= segments(trainer)
                        chosen = rng.choice([signal.SIGKILL] * 3 + [signal.SIGSTOP])
                        rng.choice(engines).send_signal(chosen)
                        signals[chosen.name] += 1
                        due = now + rng.expovariate(1 / options.every_seconds)
                time.sleep(min(1, span / 60))
            early = child.poll() is not None
        finally:
            child.kill()

    rows = read_metrics(run)
    left = alive(seen, seconds=10)
    named = {path for path in named if path.exists()}
    sizes_by_part = []
    print(f"\n{'Medians':10}{'trainer MB':>12}{'workers MB':>12}{'open files':>12}")
    for part in sorted({sample[0] for sample in samples}):
        main, others, files = np.median([s[1:] for s in samples if s[0] == part], axis=0)
        sizes_by_part.append(main)
        print(f"Part {part + 1}/{PARTS}  {main / 2**20:12.0f}{others / 2**20:12.0f}{files:12.0f}")
    restarts = sum(row.get("engine_restarts", 0) for row in rows)
    print(f"{len(rows)} updates, {restarts} engine restarts, after the signals {dict(signals)}.")
    print(f"Left behind: {len(left)} of {len(seen)} processes, {len(named)} memory segments.")
    grew = samples and sizes_by_part[-1] > 1.1 * sizes_by_part[len(sizes_by_part) // 3]
    return int(bool(early or grew or left or named or not restarts))


main = cli.Command(_soak, __doc__, SoakOptions)

if __name__ == "__main__":
    raise SystemExit(main())
