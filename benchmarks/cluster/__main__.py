"""Train on local workers, and then on the same cores through a Ray cluster of two nodes.

    python -m benchmarks.cluster env=orbitwars_kaggle algo=impala [KEY=VALUE ...]

Other keys are those of `rtsjax.train`. It makes a network namespace that has only loopback, and
so needs Linux. The local run has the machine to itself: the cluster starts after it.

With apart=true the trainer has one half of the cores and the nodes the other, as if on two
machines, and it compares one group of games with two that overlap.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from benchmarks.options import json_report, split
from rtsjax import cli
from rtsjax.base.errors import UserError
from rtsjax.base.fields import Positive, Range
from rtsjax.runtime import setup
from rtsjax.store.metrics import read_metrics
from rtsjax.training.presets import train_config

from . import delay, loopback

WARM_UP = 2  # Updates that are not timed.
INSIDE = "RTSJAX_IN_NAMESPACE"  # Set once the command has moved there.


@dataclass
class ClusterOptions:
    updates: Positive = 16  # The timed updates of each run.
    delay: Annotated[float, Range(0, 1000)] = 5.0  # Milliseconds that are added to a round trip.
    apart: bool = False  # Measure overlapping groups instead, on separate cores.
    out: str | None = None  # A new JSON file for the figures.


def _python(*words: str, environment: Mapping[str, str]) -> str:
    command = [sys.executable, "-m", *words]
    done = subprocess.run(command, env={**os.environ, **environment}, capture_output=True)
    if done.returncode:
        raise UserError(f"{words[0]} failed.\n{done.stderr.decode()[-3000:]}")
    return done.stdout.decode()


def _steps_per_second(keys: list[str], environment: Mapping[str, str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        _python("rtsjax.train", *keys, f"run_dir={folder}/run", environment=environment)
        rows = read_metrics(Path(folder, "run"))
    if any(row["games_lost"] for row in rows):
        raise UserError("Games were lost, so the speed says nothing.")
    first, last = rows[WARM_UP - 1], rows[-1]
    return (last["env_steps"] - first["env_steps"]) / (last["seconds"] - first["seconds"])


def _measure(arguments: list[str]) -> int:
    options, keys = split(ClusterOptions, arguments)
    algo = train_config(keys)[0].algo
    if setup.cores() < 2:
        raise UserError("Two nodes need two cores.")
    if not os.environ.get(INSIDE):
        command = [*loopback.isolating(), sys.executable, "-m", __package__, *arguments]
        os.execvpe(command[0], command, {**os.environ, INSIDE: "1"})
    loopback.settle_in()
    steps = (WARM_UP + options.updates) * algo.games * algo.rollout
    keys += [f"total_steps={steps}", "eval.games=0"]
    on_ray = [*keys, f"env.engines.ray={loopback.ADDRESS}"]
    slow = delay.delaying(options.delay)
    delayed = f"Ray + {options.delay:g} ms"
    cores = sorted(os.sched_getaffinity(0))[: setup.cores()]
    half = len(cores) // 2
    with json_report(options.out) as report:

        def measure(name: str, keys: list[str], environment: Mapping[str, str]) -> None:
            speed = _steps_per_second(keys, environment)
            report[name] = {"steps_per_second": speed}
            first = next(iter(report.values()))["steps_per_second"]
            print(f"{name:24}{speed:9,.0f}{speed / first:14.2f}", flush=True)

        print(f"{'Workers':24}{'Steps/s':>9}{'Of the first':>14}")
        if options.apart:
            os.sched_setaffinity(0, cores[half:])
            head_cpus = 0
        else:
            measure("Local", keys, {})
            head_cpus = half
        with loopback.LoopbackCluster(head_cpus) as nodes:
            nodes.add_node(cpus=len(cores) - half)
            if options.apart:
                os.sched_setaffinity(0, cores[:half])
                for groups in (1, 2):
                    grouped = [*on_ray, f"env.engines.groups={groups}"]
                    measure(f"{delayed}, groups={groups}", grouped, slow)
            else:
                measure("Ray", on_ray, {})
                measure(delayed, on_ray, slow)
            plain, late = (float(_python(delay.__name__, environment=each)) for each in ({}, slow))
        report["empty_call_milliseconds"] = {"plain": plain, "delayed": late}
        print(f"An empty call takes {plain:.1f} ms, and {late:.1f} ms with the delay.")
    return 0


main = cli.Command(_measure, __doc__, ClusterOptions)

if __name__ == "__main__":
    raise SystemExit(main())
