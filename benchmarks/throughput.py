"""Time the rules, the env and training against the game's own engine, in one run.

    python -m benchmarks.throughput env=orbitwars [out=FILE.json] [seconds=8] [batches=[16,256]]

Other keys are those of `rtsjax.train`. See docs/performance.md for the method.
"""

import dataclasses
import importlib.util
import json
import os
import platform
import resource
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

from envs_bridged.callback import Bridged
from rtsjax import cli
from rtsjax.env import Env
from rtsjax.errors import UserError, check
from rtsjax.runs import Train, train_config
from rtsjax.trainer import Trainer

from .options import split
from .timing import Job


@dataclass
class Options:
    out: str | None = None
    seconds: float = 8.0  # Of timing, for each figure.
    games: int = 64  # The batch for `rules` and `env`.
    batches: list[int] = field(default_factory=lambda: [16, 256])  # More of them, for scaling.
    cached: bool = False  # Reuse compiled programs, so that compile times mean nothing.
    warm_updates: int = 4  # Training is timed once the games have left their openings.


def training(trainer: Trainer, warm_updates: int) -> tuple[Job, list[float]]:
    """The trainer's own update, with its levels. Also the time that making those took."""
    began = time.perf_counter()
    state = trainer.start()
    seconds, generating = time.perf_counter() - began, []

    def run() -> int:
        nonlocal state
        state, row = trainer.train(state)
        generating.append(row["level_seconds"])
        return trainer.steps_per_update

    for _ in range(warm_updates):
        run()
    generating.clear()
    return Job(run, seconds), generating


def measure(options: Options, config: Train, env: Env) -> dict[str, Any]:
    modules = [
        f"benchmarks.{config.env['name']}",
        *["benchmarks.bridged"] * isinstance(env, Bridged),
    ]
    if not (found := next(filter(importlib.util.find_spec, modules), None)):
        raise UserError(f"There is no benchmark for env={config.env['name']}.")
    game = importlib.import_module(found)
    trainer, traffic = Trainer(config, env), game.Traffic(env, options.games)
    with env, closing(traffic), closing(trainer.learner):
        train, generating = training(trainer, options.warm_updates)
        train_memory = _peak_megabytes()
        traffic.record()
        jobs = {
            name: job for name, job in [("baseline", traffic.baseline()), ("train", train)] if job
        }
        jobs |= traffic.jobs(options.games, config.devices)
        for games in options.batches:
            jobs |= {f"{k}@{games}": job for k, job in traffic.jobs(games, config.devices).items()}
        for _ in range(8):  # In turns, so that a change in the machine's speed touches all alike.
            for job in jobs.values():
                job.work(options.seconds / 8)
        report: dict[str, Any] = {"scaling": {}, **traffic.findings(jobs)}

    baseline = jobs["baseline"].steps / jobs["baseline"].cpu if "baseline" in jobs else None
    for name, job in jobs.items():
        (report["scaling"] if "@" in name else report)[name] = {
            "steps_per_second": job.steps / job.wall,
            "steps_per_cpu_second": job.steps / job.cpu,
            "times_baseline": baseline and job.steps / job.cpu / baseline,
            "compile_seconds": job.compile_seconds,
        }
    report["train"]["level_share"] = sum(generating) / train.wall
    return report | {
        "peak_megabytes": {"train": train_memory, "all": _peak_megabytes()},
        "options": dataclasses.asdict(options),
        "machine": f"{os.cpu_count()} cores of {platform.machine()}, "
        f"{jax.devices()[0].device_kind}, jax {jax.__version__}",
    }


def _peak_megabytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak // (2**20 if sys.platform == "darwin" else 2**10)


def show(report: dict[str, Any]) -> None:
    print(f"{'':12}{'steps/s':>12}{'per CPU-s':>12}{'x baseline':>12}{'compile s':>12}")
    rows = {name: report[name] for name in ("baseline", "rules", "env", "train") if name in report}
    for name, row in (rows | report["scaling"]).items():
        print(
            f"{name:12}{row['steps_per_second']:12,.0f}{row['steps_per_cpu_second']:12,.0f}"
            f"{row['times_baseline'] or np.nan:12.2f}{row['compile_seconds']:12.1f}"
        )
    for part in report.keys() & {"traffic", "bridge"}:
        figures = (f"{np.round(value, 2)} {name}" for name, value in report[part].items())
        print(f"{part.title()}: {', '.join(figures)}")
    print(f"Making levels: {report['train']['level_share']:.1%} of training time")
    memory = report["peak_megabytes"]
    print(f"Peak host memory: {memory['train']:,} MB after training, {memory['all']:,} MB in all")
    print(report["machine"])


def _throughput(arguments: list[str]) -> None:
    options, rest = split(Options, arguments)
    check("seconds", options.seconds, 0.01)
    if options.out and (Path(options.out).exists() or not Path(options.out).parent.is_dir()):
        raise UserError(f"out={options.out} must be a new file in a folder that exists.")
    chosen = any(argument.startswith("curriculum") for argument in rest)
    config, env = train_config(rest + ["curriculum=none"] * (not chosen))
    if isinstance(env, Bridged) and env.engines.own_process:  # Each game costs several processes.
        options = split(Options, arguments, games=4, batches=[])[0]
    for games in (options.games, *options.batches):
        check("a batch", games, 1 if isinstance(env, Bridged) else 4)
    if any(games % (config.devices or 1) for games in (options.games, *options.batches)):
        raise UserError(f"games= and batches= must be multiples of devices={config.devices}.")
    jax.config.update("jax_enable_compilation_cache", options.cached)
    report = measure(options, config, env)
    show(report)
    if options.out:
        Path(options.out).write_text(json.dumps(report, indent=2) + "\n")


def main(arguments: Sequence[str]) -> int:
    return cli.run(_throughput, __doc__, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
