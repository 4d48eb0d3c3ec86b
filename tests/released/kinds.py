"""What `N-kinds.tar.xz` holds, and the questions that every release must answer alike.

Paths are relative to the unpacked archive. `record_kinds.py` makes it.
"""

import json
import threading
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import NamedTuple
from unittest import mock

import jax
import numpy as np

from envs_bridged.openra import catalogue
from envs_native.orbitwars.agent_files.process import BotProcess, locate
from rtsjax import imitate, load, pretrain, train
from rtsjax.env import Observation, action_shape
from rtsjax.exporting.formats import named_weights, read_stablehlo
from rtsjax.portable.quantize import load_weights
from rtsjax.store.catalog import numbered

from ..envs_bridged.openra import recorder


class Run(NamedTuple):
    command: ModuleType
    steps_per_update: int
    updates: int  # When it was stored.
    keys: list[str]


# In the last fifth of a run the weights hardly move, so an update shows where they started.
FINAL_RATE = 1e-5
SCHEDULE = f"algo.learning_rate={{start:0.02,end:{FINAL_RATE},warmup:0,until:0.8}}"
# An update is one gradient step of a known length, so it shows where the moments started.
GRADIENT_NORM = 1e-3
ONE_STEP = ["algo.minibatches=1", f"algo.max_grad_norm={GRADIENT_NORM}", SCHEDULE]

TINY = ["model.width=8", "model.depth=1", "model.head_width=4", "model.grid_width=2"]
TRANSFORMER = ["model.encoder=transformer", "model.attention_heads=2"]
NATIVE = ["algo.games=2", "algo.rollout=16", "eval.games=0", "levels.pool=2", *ONE_STEP]
TOY = ["algo.games=16", "algo.rollout=12", "levels.pool=2", *ONE_STEP]
ORBIT_WARS = ["env=orbitwars", "env.episode_steps=40", "env.fleet_capacity=16"]
MAPPED = ["env=mapped", "env.tiles=true", "eval.games=0", *TOY]

RUNS = {
    "league": Run(
        train,
        steps_per_update=32,
        updates=5,
        keys=[
            *ORBIT_WARS,
            *("league=pfsp", "league.bots=[]", "league.phase_updates=3", "league.loaded=3"),
            *("league.league_exploiters=0", "league.main_share=0.8", "league.min_games=1"),
            *("algo=impala", "model.core=lstm", "algo.optimizer=muon"),
            *NATIVE,
            *TINY,
        ],
    ),
    "openfront": Run(
        train,
        steps_per_update=32,
        updates=2,
        keys=[
            *("env=openfront", "env.side=64", "env.bots=2", "env.rivals=2"),
            *("env.structures=2", "env.units=2", "curriculum=none", "goals.file=goals.json"),
            *NATIVE,
            *TINY,
        ],
    ),
    "curriculum": Run(
        train,
        steps_per_update=192,
        updates=3,
        keys=[
            *("env=toy", "eval.games=2", "algo.last_best.threshold=0", "curriculum.threshold=0"),
            "curriculum.stages=[{opponent:idle},{opponent:idle,env:{turns:3}}]",
            *("curriculum.window=4", "algo.optimizer=adamw", "algo.precision=bfloat16"),
            *("model.core=transformer", "model.history=2"),
            *TRANSFORMER,
            *TOY,
            *TINY,
        ],
    ),
    "autoencoder": Run(
        pretrain,
        steps_per_update=16,
        updates=2,
        keys=[
            *("env=mapped", "games=2", "snapshots=1", "held_out.games=1", "pool=64"),
            *("algo.batch=16", "algo.gradient_steps=1", SCHEDULE),
        ],
    ),
    "lora": Run(
        train,
        steps_per_update=192,
        updates=2,
        keys=[*MAPPED, "init=base", "teacher=base", "lora.rank=2", "lora.quantize=nf4"],
    ),
    "clone": Run(
        imitate,
        steps_per_update=16,
        updates=2,
        keys=[
            *("env=marksman", "data=idle", "live.games=3", "workers=1"),
            *("algo.games=4", "algo.rollout=4"),
            *ONE_STEP,
            *TINY,
        ],
    ),
}
EXPLOITER = "league/policies/main_exploiter_0"
FORMATS = ("fp16", "int8", "fp8", "fp4", "nf5", "nf4", "nf3")
# Each policy, and the file in `views/` that it is shown.
POLICIES = {
    "league": "orbitwars",
    "league/policies/start": "orbitwars",
    "league/policies/main_0-3": "orbitwars",
    EXPLOITER: "orbitwars",
    "transformer": "orbitwars",
    "openfront": "openfront",
    "openfront_engine": "openfront",
    "openra": "openra",
    "starcraft2": "starcraft2",
    "curriculum": "toy",
    "clone": "marksman",
    "lora": "mapped",
    "lora/policies/teacher": "mapped",
    **{f"exports/{bits}": "mapped" for bits in FORMATS},
}
EVALUATE = ["env=marksman", "agents=[clone,idle]", "games=2"]
SCORE = ["env=mapped", "run=autoencoder", "games=1", "snapshots=1"]


def train_until(name, updates, *extra):
    """Start or resume a run whose length is so many updates. Returns the exit status."""
    run = RUNS[name]
    length = f"total_steps={updates * run.steps_per_update}"
    return run.command.main([*run.keys, "devices=1", f"run_dir={name}", length, *extra])


def latest(run):
    return numbered(Path(run, "checkpoints"))[-1]


def recorded_openra():
    """In this context OpenRA's env needs no engine."""
    return mock.patch.object(catalogue, "load", lambda mod: recorder.load().catalogue)


def views(name):
    """Two observations, one after the other."""
    with np.load(f"views/{name}.npz") as file:
        for step in range(2):
            fields = {key: file[key][step] for key in file}
            heads = [key.removeprefix("masks/") for key in fields if key.startswith("masks/")]
            masks = {head: fields.pop(f"masks/{head}") for head in heads}
            yield Observation(**fields, masks=masks)


def sum_of_squares(tree):
    """It notices the weights that no recorded decision depends on, in any layout."""
    leaves = named_weights(tree).values()
    return float(sum(np.square(leaf, dtype=np.float64).sum() for leaf in leaves))


def decisions(policy, name):
    """Its greedy actions, their log-probabilities and its values, over two views in a row."""
    first, second = views(name)
    memory = policy.network.blank_memory(first)
    found = []
    for view in (first, second):
        output = policy.act(view, jax.random.key(0), temperature=0, memory=memory)
        output = jax.device_get(output)
        memory = output.memory
        seated = view.seated.reshape(output.value.shape)
        found += [output.action[view.acts], output.log_prob[view.acts]]
        found += [output.value[seated], output.win_logit[seated]]
    return np.concatenate(found, axis=None).tolist()


def stablehlo_actions():
    decide, heads = read_stablehlo(Path("exports/policy.hlo")), load("exports/fp16").spec.heads

    def greedy(view):
        noise = np.zeros(action_shape(heads, view), np.float32)
        return np.asarray(decide(view, noise, np.float32(0), None)[0])

    return [greedy(view)[view.acts].tolist() for view in views("mapped")]


def submission_moves():
    """What the submission's own code launches, in a process of its own."""
    seen = json.loads(Path("views/kaggle.json").read_text())
    with TemporaryDirectory() as scratch:
        main = locate(Path("exports/submission.tar.gz"), Path(scratch))
        with closing(BotProcess(main, 0, 600, threading.Event())) as bot:
            moves = [bot.act(each, seen["configuration"]) for each in seen["observations"]]
    return [number for turn in moves for move in turn for number in move]


def unpacked(bits):
    return dict(load_weights(f"exports/{bits}.weights.npz"))["matrix"]
