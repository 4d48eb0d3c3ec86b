"""Train on local workers, and then on the same cores through a Ray cluster of two nodes.

    python -m benchmarks.cluster env=orbitwars_kaggle algo=impala [KEY=VALUE ...]

Other keys are those of `rtsjax.train`. It makes a network namespace that has only loopback, and
so needs Linux. The local run has the machine to itself: the cluster starts after it.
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
    updates: Positive = 20  # The timed updates of each run.
    delay: Annotated[float, Range(0, 1000)] = 5.0  # Milliseconds that are added to a round trip.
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
    if not os.environ.get(INSIDE):
        command = [*loopback.isolating(), sys.executable, "-m", __package__, *arguments]
        os.execvpe(command[0], command, {**os.environ, INSIDE: "1"})
    loopback.settle_in()
    steps = (WARM_UP + options.updates) * algo.games * algo.rollout
    keys += [f"total_steps={steps}", "eval.games=0"]
    on_ray = [*keys, f"env.engines.ray={loopback.ADDRESS}"]
    slow = delay.delaying(options.delay)
    runs = {
        "Ray": (on_ray, {}),
        f"Ray + {options.delay:g} ms": (on_ray, slow),
        f"Ray + {options.delay:g} ms, one group": ([*on_ray, "env.engines.groups=1"], slow),
    }
    cores = setup.cores()
    with json_report(options.out) as report:
        print(f"{'Workers':28}{'Steps/s':>9}{'Of local':>10}{'Empty call, ms':>16}")
        local = _steps_per_second(keys, {})
        report["local"] = {"steps_per_second": local}
        print(f"{'Local':28}{local:9,.0f}{1:10.2f}", flush=True)
        with loopback.LoopbackCluster(head_cpus=cores // 2) as nodes:
            nodes.add_node(cpus=cores - cores // 2)
            for name, (own_keys, environment) in runs.items():
                call = float(_python(delay.__name__, environment=environment))
                speed = _steps_per_second(own_keys, environment)
                report[name] = {"steps_per_second": speed, "call_milliseconds": call}
                print(f"{name:28}{speed:9,.0f}{speed / local:10.2f}{call:16.1f}", flush=True)
    return 0


main = cli.Command(_measure, __doc__, ClusterOptions)

if __name__ == "__main__":
    raise SystemExit(main())
