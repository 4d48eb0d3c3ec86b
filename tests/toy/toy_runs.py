"""Short training runs on the toy game."""

from rtsjax import train
from rtsjax.store.metrics import read_metrics

SMALL = [
    *("env=toy", "algo.games=16", "algo.rollout=12", "algo.minibatches=2", "model.width=8"),
    *("algo.learning_rate.start=0.02", "eval.games=0"),
]
STEPS = 16 * 12


def run(folder, *extra):
    return train.main([*SMALL, "devices=2", f"run_dir={folder}", *extra])


def figures(folder):
    return [{k: v for k, v in row.items() if "second" not in k} for row in read_metrics(folder)]


def saved(folder):
    names = (path.name for path in (folder / "checkpoints").iterdir())
    return sorted(int(name) for name in names if name.isdigit())
