"""Short training runs on the toy game."""

import subprocess
import sys
import time

from rtsjax import train
from rtsjax.store.metrics import read_metrics

SMALL = [
    *("env=toy", "algo.games=16", "algo.rollout=12", "algo.minibatches=2", "model.width=8"),
    *("algo.learning_rate.start=0.02", "eval.games=0"),
]
STEPS = 16 * 12


def run(folder, *extra):
    return train.main([*SMALL, "devices=2", f"run_dir={folder}", *extra])


def interrupt(arguments, folder, updates, number):
    """Run the real command, and signal it once it has logged so many updates."""
    command = [sys.executable, "-m", "rtsjax.train", *arguments, f"run_dir={folder}"]
    log = folder / "metrics.jsonl"
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            while not log.exists() or log.read_text().count("\n") < updates:
                assert process.poll() is None, process.stdout.read().decode()
                time.sleep(0.005)
        finally:
            process.send_signal(number)
        return process.communicate(timeout=120)[0].decode(), process.returncode


def figures(folder):
    return [{k: v for k, v in row.items() if "second" not in k} for row in read_metrics(folder)]


def saved(folder):
    names = (path.name for path in (folder / "checkpoints").iterdir())
    return sorted(int(name) for name in names if name.isdigit())
