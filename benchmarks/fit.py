"""Time `rtsjax.fit` against the command.

    python -m benchmarks.fit env=orbitwars eval.games=0

It takes the keys of `rtsjax.train`. The caller of `fit` has imported rtsjax, and then used JAX.
The two processes take turns of a second, so that a slow spell affects both alike.
Each compiles its own programs.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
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
    seconds: Positive = 45  # For each way. The runs must last longer.
    out: str | None = None  # A JSON file for the figures.


class Training:
    """A process that is held still after its first updates, but for its turns."""

    def __init__(self, arguments: list[str], stack: ExitStack) -> None:
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        command = [sys.executable, *arguments, f"run_dir={self._folder}"]
        cache = {"JAX_COMPILATION_CACHE_DIR": stack.enter_context(tempfile.TemporaryDirectory())}
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | cache)
        self._process = stack.enter_context(process)
        stack.callback(self._process.kill)
        while len(read_metrics(self._folder)) < 3:
            self.take_turn()
        self._first = read_metrics(self._folder)[-1]["env_steps"]

    def take_turn(self) -> None:
        self._process.send_signal(signal.SIGCONT)
        time.sleep(1)
        self._process.send_signal(signal.SIGSTOP)
        if self._process.poll() is not None:
            raise UserError("A run ended early. Mend its error, or raise total_steps.")

    def steps(self) -> int:
        return read_metrics(self._folder)[-1]["env_steps"] - self._first


def _fit(arguments: list[str]) -> None:
    options, keys = split(FitOptions, arguments)
    with json_report(options.out) as report, ExitStack() as stack:
        runs = {way: Training([*words, *keys], stack) for way, words in WAYS.items()}
        for run in [*runs.values()] * options.seconds:
            run.take_turn()
        for way, run in runs.items():
            report[way] = run.steps() / options.seconds
            print(f"{way}: {report[way]:,.0f} steps/s")
        report["ratio"] = report["fit"] / report["command"]
        print(f"fit has {report['ratio']:.3f} of the command's speed.")


main = cli.Command(_fit, __doc__, FitOptions)

if __name__ == "__main__":
    raise SystemExit(main())
