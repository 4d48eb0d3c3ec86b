"""Time `rtsjax.fit` against the command, in fresh processes that take turns.

    python -m benchmarks.fit env=orbitwars total_steps=200000 eval.games=0

It takes the keys of `rtsjax.train`. The caller of `fit` has already used JAX, as a notebook has.
"""

import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from rtsjax import cli
from rtsjax.base.errors import UserError
from rtsjax.base.fields import Positive
from rtsjax.store.metrics import read_metrics

from .options import json_report, split

CALLER = """
import sys, jax, rtsjax, rtsjax.config
jax.numpy.zeros(1)
keys = rtsjax.config.parse(sys.argv[1:])
rtsjax.fit(keys["env"], keys, callbacks=[lambda row: False])
"""
WAYS = {"command": ["-m", "rtsjax.train"], "fit": ["-c", CALLER]}


@dataclass
class FitOptions:
    rounds: Positive = 3  # Runs of each way.
    out: str | None = None  # A JSON file for the figures.


def _steps_per_second(way: str, keys: list[str]) -> float:
    """Of all that follows the first update, logging and saving included."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, *WAYS[way], *keys, f"run_dir={folder}"]
        done = subprocess.run(command, capture_output=True, text=True)
        rows = read_metrics(Path(folder))
    if done.returncode or len(rows) < 2:
        raise UserError(f"The run must make two or more updates. {done.stderr.strip()}")
    first, last = rows[0], rows[-1]
    return (last["env_steps"] - first["env_steps"]) / (last["seconds"] - first["seconds"])


def _fit(arguments: list[str]) -> None:
    options, keys = split(FitOptions, arguments)
    with json_report(options.out) as report:
        report |= {way: [] for way in WAYS}
        for number in range(options.rounds):
            for way in sorted(WAYS, reverse=bool(number % 2)):
                report[way].append(_steps_per_second(way, keys))
                print(f"{way}: {report[way][-1]:,.0f} steps/s", flush=True)
        report["ratio"] = statistics.median(report["fit"]) / statistics.median(report["command"])
        print(f"At the median, fit has {report['ratio']:.3f} of the command's speed.")


main = cli.Command(_fit, __doc__, FitOptions)

if __name__ == "__main__":
    raise SystemExit(main())
