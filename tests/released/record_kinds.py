"""Store one of each kind that `record.py` leaves out: `python -m tests.released.record_kinds N`.

Run it once for each release that changes a format. Never replace a released archive.

No real engine runs. The policies for OpenRA and StarCraft II have random weights. OpenRA's rules
and observations come from the tests' recorded game, and StarCraft II's tables and observations
are made up. The policy for OpenFront's engine has the native run's weights.
"""

import contextlib
import dataclasses
import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import jax
import numpy as np

import rtsjax
from benchmarks import throughput
from envs_bridged.openra.layout import RawObservation
from envs_bridged.starcraft2.features import FeatureSizes
from envs_native.orbitwars.kaggle.game import Game
from rtsjax import evaluate, export, pretrain, train
from rtsjax.autoencoder.scoring import NETWORK
from rtsjax.env import stack_levels, training_settings
from rtsjax.exporting.formats import named_weights, write_orbax
from rtsjax.goals import strategies
from rtsjax.goals.config import Goals
from rtsjax.goals.wrapper import with_goals
from rtsjax.policy import Policy
from rtsjax.portable.quantize import save_weights
from rtsjax.store.catalog import find_checkpoint, numbered
from rtsjax.training.presets import train_config

from ..envs_bridged.openra import recorder
from . import kinds
from .kinds import FORMATS, MAPPED, ORBIT_WARS, POLICIES, RUNS, TINY

TOY_GAMES = Path(__file__).absolute().parents[1] / "toy"


def record(archive):
    os.environ["RTSJAX_CONFIGS"] = str(TOY_GAMES)
    sys.path.append(str(TOY_GAMES))
    jax.config.update("jax_traceback_in_locations_limit", 0)  # StableHLO would hold our paths.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in RUNS:
            _run(name)
        for step in (_exports, _native_views, _untrained_policies, _reports, _answers):
            step()
        _pack(archive)


def _run(name):
    """A run that finished, which scores it, and was then continued for an update and paused."""
    if name == "openfront":
        cities = strategies.entry(["City", "City"], steps=100)
        strategies.write(Path("goals.json"), "openfront", {"cities": cities})
    if name == "lora":
        base = [*MAPPED, *TINY, "autoencoder=autoencoder", "algo.freeze=[autoencoder]"]
        assert not train.main([*base, "total_steps=192", "devices=1", "run_dir=base"])
    with _sparse_autoencoder():
        assert not kinds.train_until(name, RUNS[name].updates - 1)
    assert not kinds.train_until(name, 1000, "max_minutes=1e-6")


def _sparse_autoencoder():
    """Its size is fixed. Most units start at zero, so they stay there and take no room."""
    initial_params = type(NETWORK).initial_params

    def thin(leaf):
        kept = [np.isin(np.arange(size), [0, 1, 2, 32, 33, 34]) for size in leaf.shape]
        return np.where(np.outer(*kept), leaf, np.float32(0)) if leaf.ndim == 2 else leaf

    def sparse(*arguments):
        return jax.tree.map(thin, initial_params(*arguments))

    return mock.patch.object(type(NETWORK), "initial_params", sparse)


def _exports():
    Path("exports").mkdir()
    matrix = np.random.default_rng(0).standard_normal((25, 41), np.float32)
    for bits in FORMATS:
        keys = [f"quantize={bits}", f"out=exports/{bits}"]
        assert not export.main(["run=base", "format=orbax", *keys])
        # Only a submission keeps weights packed. This is the file that it keeps them in.
        save_weights(f"exports/{bits}.weights.npz", {"matrix": matrix}, bits)
    assert not export.main(["run=lora", "format=stablehlo", "out=exports/policy.hlo"])
    keys = ["quantize=nf4", "temperature=5", "out=exports/submission.tar.gz"]  # So it launches.
    assert not export.main(["run=league", "format=kaggle", *keys])


def _native_views():
    Path("views").mkdir()
    _play("orbitwars", "league", steps=24)
    _play("openfront", "openfront", steps=24)
    _play("toy", "curriculum", steps=2)
    _play("marksman", "clone", steps=2)
    _play("mapped", "lora", steps=2)
    with jax.enable_x64(True):
        observations = [Game(seed).observation(seed % 2) for seed in range(6)]
    seen = {"observations": observations, "configuration": {"actTimeout": 1}}
    Path("views/kaggle.json").write_text(json.dumps(seen))


def _play(name, run, steps):
    """Store the last two observations of a run's policy, after so many steps of two games."""
    policy = rtsjax.load(run)
    env = policy.make_env()
    wanted = Goals(policy.config.get("goals", {}).get("file"))
    env = with_goals(env, [*strategies.read(wanted, env.spec).values()], wanted)
    settings = training_settings(stack_levels([env.level(0)]), 2)
    first, *later = jax.random.split(jax.random.key(0), (1 + steps, 2))
    state, view = jax.jit(env.reset)(first, settings)
    step = jax.jit(env.step)
    seen = []
    for keys in later:
        state, view, _ = step(state, policy.act(view, keys[0]).action, keys, settings)
        seen.append(view)
    _store_views(name, seen[-2:])


def _store_views(name, seen):
    assert all(view.acts.any() for view in seen)
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *seen)
    np.savez(f"views/{name}.npz", **named_weights(stacked))


def _untrained_policies():
    config, env = train_config([*ORBIT_WARS, *kinds.TRANSFORMER, *TINY])
    _untrained("transformer", config, env)

    config, _ = train_config(["env=openfront_engine", *TINY])
    policy = dataclasses.replace(rtsjax.load("openfront"), config=dataclasses.asdict(config))
    write_orbax(Path("openfront_engine"), policy)

    with kinds.recorded_openra():
        _openra()
    _starcraft2()


def _openra():
    keys = ["env=openra", f"env.entities={recorder.ENTITIES}", "curriculum=none"]
    config, env = train_config([*keys, *TINY])
    sights = recorder.load().sights[10:12]
    frames = [
        {name: getattr(s, name)[None, None] for name in RawObservation._fields} for s in sights
    ]
    _store_views("openra", [env.observe(frame, np.array([False])) for frame in frames])
    _untrained("openra", config, env)


def _starcraft2():
    config, env = train_config(["env=starcraft2", "env.entities=6", *TINY])
    tables = {
        "units": ["none", "SCV", "Marine"],
        "commands": ["none", "Stop@stop.0", "Attack@attack.0:point", "Attack@attack.0:unit"],
        "upgrades": ["none", "Stimpack"],
        "buffs": ["none", "Stimpack"],
        "effects": ["none", "ScannerSweep"],
    }
    config.env |= env.settle({"tables": tables})
    env.sizes = FeatureSizes(6, 1, (8, 8))
    rng = np.random.default_rng(0)

    def made_up(name, field):
        shape = (1, *field.shape)
        dtype = np.dtype(field.dtype)
        if dtype == np.float32:
            return rng.random(shape, np.float32)
        if dtype == np.uint8:
            return rng.integers(1, 256, shape, np.uint8)
        usual = dtype.kind == "b" and name != "waiting"
        return np.full(shape, usual if field.default is None else field.default, dtype)

    frames = [{name: made_up(name, field) for name, field in env.frame().items()} for _ in range(2)]
    _store_views("starcraft2", [env.observe(frame, np.array([False])) for frame in frames])
    _untrained("starcraft2", config, env)


def _untrained(name, config, env):
    blank = Policy(name, None, env.spec, dataclasses.asdict(config))
    normal = np.random.default_rng(0).standard_normal

    def draw(leaf):
        fan_in = np.float32(np.prod(leaf.shape[:-1]))
        return normal(leaf.shape, np.float32) / np.sqrt(fan_in + 4)

    view, _ = kinds.views(POLICIES[name])
    params = jax.tree.map(draw, blank.network.initial_params(0, view))
    write_orbax(Path(name), dataclasses.replace(blank, stored=params))


def _reports():
    assert not evaluate.main([*kinds.EVALUATE, "out=evaluate.json"])
    assert not pretrain.main([*kinds.SCORE, "out=scores.json"])
    brief = ["games=4", "seconds=0.01", "warm_updates=1", "cached=true", "devices=1"]
    keys = ["env=orbitwars", *kinds.NATIVE, *TINY, *brief]
    assert not throughput.main([*keys, "out=throughput.json"])


def _answers():
    policies = {name: rtsjax.load(name) for name in POLICIES}
    answers = {
        "decisions": {name: kinds.decisions(policies[name], POLICIES[name]) for name in POLICIES},
        "weights": {name: kinds.sum_of_squares(policies[name].stored) for name in POLICIES},
        "stablehlo": kinds.stablehlo_actions(),
        "submission": kinds.submission_moves(),
    }
    assert answers["submission"]
    Path("answers.json").write_text(json.dumps(answers))
    np.savez("unpacked.npz", **{bits: kinds.unpacked(bits) for bits in FORMATS})


def _pack(archive):
    shutil.rmtree("base")  # A run has its own copy of what it began from.
    for name in RUNS:
        needed = {kinds.latest(name).name, find_checkpoint(Path(name)).name}
        for checkpoint in numbered(Path(name, "checkpoints")):
            if checkpoint.name not in needed:
                shutil.rmtree(checkpoint)

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(archive, "x:xz") as tar:
        for path in sorted(Path().iterdir()):
            tar.add(path, filter=anonymous)


if __name__ == "__main__":
    record(Path(__file__).absolute().with_name(f"{sys.argv[1]}-kinds.tar.xz"))
