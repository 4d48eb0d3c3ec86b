"""Store what this version writes, for later ones to open: `python tests/released/record.py N`.

Run it once for each release that changes a format. Never replace a released archive.
"""

import contextlib
import json
import sys
import tarfile
import tempfile
from pathlib import Path

import jax
import numpy as np

import rtsjax
from rtsjax import evaluate, export, imitate, train
from rtsjax.env import stack_levels, training_settings

GAME = ["env=orbitwars", "env.episode_steps=60", "env.fleet_capacity=4"]
SMALL = [*GAME, "algo.games=4", "algo.rollout=16", "algo.minibatches=2"]
RUN = [*SMALL, "eval.games=0", "levels.pool=4", "run_dir=run"]
CLONE = [*SMALL, "total_steps=64", "workers=1"]


def first_outputs(policy):
    """Its values and the log-probability of its greedy action, at the start of two games."""
    env = policy.make_env()
    settings = training_settings(stack_levels([env.level(0), env.level(1)]), 2)
    settings = settings._replace(level=np.int32([0, 1]), players=np.int32([2, 4]))
    view = jax.jit(env.reset)(jax.random.split(jax.random.key(0), 2), settings)[1]
    output = policy.act(view, jax.random.key(0), temperature=0)
    return [*output.value[view.seated[:, 0]].tolist(), *output.log_prob[view.acts].tolist()]


def record(archive):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        assert not train.main([*RUN, "total_steps=128"])
        assert not export.main(["run=run", "format=orbax", "out=export"])
        games = ["data=scripted", "live.games=1", "live.players=[2]", "cache=dataset"]
        assert not imitate.main([*CLONE, *games, "run_dir=clone"])
        assert not evaluate.main([*GAME, "agents=[run,scripted]", "games=1", "replays=games"])
        Path("opinion.json").write_text(json.dumps(first_outputs(rtsjax.load("run"))))
        with tarfile.open(archive, "x:xz") as tar:
            for name in ("run", "export", "dataset", "games", "opinion.json"):
                tar.add(name)


if __name__ == "__main__":
    record(Path(__file__).absolute().with_name(f"{sys.argv[1]}.tar.xz"))
