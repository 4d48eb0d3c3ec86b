"""Time the rules, the env and training against the game's own engine, in one run.

    python -m benchmarks.throughput env=orbitwars [out=FILE.json]

It also takes the keys of `rtsjax.train`. See docs/performance.md for the method.
"""

import os
import platform
import resource
import sys
import time
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import jax
import numpy as np

from envs_bridged.callback import Bridged
from rtsjax import cli
from rtsjax.base.errors import UserError, check
from rtsjax.base.fields import Range
from rtsjax.env import Env
from rtsjax.runtime.ops import accelerated
from rtsjax.training.config import Train
from rtsjax.training.presets import train_config
from rtsjax.training.trainer import Trainer

from . import bridged
from .openfront.engine_traffic import OpenFrontEngineTraffic
from .openfront.traffic import NativeTraffic
from .openra.traffic import OpenRATraffic
from .options import json_report, split
from .orbitwars.traffic import OrbitWarsTraffic
from .timing import Job

PARTS = ("rules", "env", "train")
# What records an env's games, and plays them again in each layer.
TRAFFIC: dict[str, Any] = {
    "orbitwars": OrbitWarsTraffic,
    "openfront": NativeTraffic,
    "openfront_engine": OpenFrontEngineTraffic,
    "openra": OpenRATraffic,
}
RECORDED = 64  # A larger batch repeats so many games.


@dataclass
class ThroughputOptions:
    out: str | None = None  # A JSON file for the report.
    seconds: Annotated[float, Range(0.01)] = 8.0  # How long each figure is timed.
    games: int = 64  # The batch for `rules` and `env`.
    train_only: bool = False  # Leave out the rules and the env.
    cached: bool = False  # Reuse compiled programs, so that compile times mean nothing.
    warm_updates: int = 4  # Training is timed once the games have left their openings.


class TrainingJob(Job):
    """The trainer's own update, with its levels."""

    def __init__(self, trainer: Trainer, warm_updates: int) -> None:
        began = time.perf_counter()
        self._trainer = trainer
        self._state = trainer.start()
        super().__init__(self._update, compile_seconds=time.perf_counter() - began)
        for _ in range(warm_updates):
            self._state, _ = trainer.train(self._state)
        trainer.learner.wait()
        self.level_seconds = 0.0  # Spent on making levels.

    def work(self, seconds: float) -> None:
        """An update begins the next one's rollout. Each turn of work pays for the one that it
        leaves playing, which would otherwise run during another job's turn."""
        super().work(seconds)
        wall, cpu = time.perf_counter(), time.process_time()
        self._trainer.learner.wait()
        self.wall += time.perf_counter() - wall
        self.cpu += time.process_time() - cpu

    def _update(self) -> int:
        self._state, row = self._trainer.train(self._state)
        self.level_seconds += row["level_seconds"]
        return self._trainer.steps_per_update


def measure(options: ThroughputOptions, config: Train, env: Env) -> dict[str, Any]:
    name = config.env["name"]
    if name not in TRAFFIC and not isinstance(env, Bridged):
        raise UserError(f"There is no benchmark for env={name}.")
    traffic = TRAFFIC.get(name, bridged.BridgedTraffic)(env, min(options.games, RECORDED))
    trainer = Trainer(config, env)
    with env, closing(traffic), closing(trainer.learner):
        train = TrainingJob(trainer, options.warm_updates)
        jobs: dict[str, Job] = {"train": train}
        memory = {"train": _peak_megabytes()}
        traffic.record()
        if baseline := traffic.baseline():
            jobs["baseline"] = baseline
        if not options.train_only:
            jobs |= traffic.jobs(options.games, config.devices)
        for _ in range(8):  # In turns, so that a change in the machine's speed touches all alike.
            for job in jobs.values():
                job.work(options.seconds / 8)
        report: dict[str, Any] = {} if options.train_only else traffic.findings(jobs)

    for name, job in jobs.items():
        report[name] = {
            "steps_per_second": job.steps / job.wall,
            "steps_per_cpu_second": job.steps / job.cpu,
            "times_baseline": baseline and speed(job) / speed(baseline),
            "compile_seconds": job.compile_seconds,
        }
    report["train"]["level_share"] = train.level_seconds / train.wall
    if stats := jax.local_devices()[0].memory_stats():  # An accelerator's own memory.
        memory["device"] = stats.get("peak_bytes_in_use", 0) >> 20
    return report | {
        "peak_megabytes": memory | {"all": _peak_megabytes()},
        "format_version": 1,
        "options": asdict(options),
        "machine": f"{os.cpu_count()} cores of {platform.machine()}, "
        f"{jax.devices()[0].device_kind}, jax {jax.__version__}",
    }


def speed(job: Job) -> float:
    """Steps per CPU-second, or per second with an accelerator, whose work takes no CPU time."""
    return job.steps / (job.wall if accelerated() else job.cpu)


def _peak_megabytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak // (2**20 if sys.platform == "darwin" else 2**10)


def show(report: dict[str, Any]) -> None:
    print(f"{'':12}{'steps/s':>12}{'per CPU-s':>12}{'x baseline':>12}{'compile s':>12}")
    for name, row in ((name, report[name]) for name in ("baseline", *PARTS) if name in report):
        print(
            f"{name:12}{row['steps_per_second']:12,.0f}{row['steps_per_cpu_second']:12,.0f}"
            f"{row['times_baseline'] or np.nan:12.2f}{row['compile_seconds']:12.1f}"
        )
    for part in report.keys() & {"traffic", "bridge"}:
        figures = (f"{np.round(value, 2)} {name}" for name, value in report[part].items())
        print(f"{part.title()}: {', '.join(figures)}")
    print(f"Making levels: {report['train']['level_share']:.1%} of training time")
    print("Peak MB:", ", ".join(f"{k} {size:,}" for k, size in report["peak_megabytes"].items()))
    print(report["machine"])


def _throughput(arguments: list[str]) -> None:
    options, rest = split(ThroughputOptions, arguments)
    chosen = any(argument.startswith("curriculum") for argument in rest)
    config, env = train_config(rest + ["curriculum=none"] * (not chosen))
    if isinstance(env, Bridged) and env.engines.own_process:  # Each game costs several processes.
        options = split(ThroughputOptions, arguments, games=4)[0]
    check("games", options.games, 1 if isinstance(env, Bridged) else 4)
    if options.games % (config.devices or 1):
        raise UserError(f"games= must be a multiple of devices={config.devices}.")
    jax.config.update("jax_enable_compilation_cache", options.cached)
    with json_report(options.out) as report:
        report |= measure(options, config, env)
        show(report)


main = cli.Command(_throughput, __doc__, ThroughputOptions)

if __name__ == "__main__":
    raise SystemExit(main())
