import json
import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field

import numpy as np
import optax
import pytest
from own_parts import Guess, Scaled
from toy import Toy
from toy_runs import STEPS, figures, run

import rtsjax
from rtsjax import UserError, api
from rtsjax.config import settings_of
from rtsjax.env import as_env

pytestmark = pytest.mark.usefixtures("toy_configs", "traced_once")

KEYS = {
    "algo": {"games": np.int64(16), "rollout": 12, "minibatches": 2},
    "model.width": 8,
    "algo.learning_rate.start": np.float64(0.02),
    "eval.games": 0,
    "devices": 2,
    "total_steps": 3 * STEPS,
}


def test_fit_makes_the_commands_run(tmp_path):
    assert run(tmp_path / "command", f"total_steps={3 * STEPS}") == 0
    for name, env in {"named": "toy", "given": Toy(), "made": rtsjax.make("toy")}.items():
        result = rtsjax.fit(env, KEYS | {"run_dir": tmp_path / name})
        assert figures(result.run_dir) == figures(tmp_path / "command")
        assert [row["update"] for row in result.metrics] == [1, 2, 3]
        assert result.policy.update == 3 and result.policy.make_env() == Toy()


def test_a_callback_gets_each_row_and_stops_the_run_saved(tmp_path):
    keys, seen = KEYS | {"run_dir": tmp_path}, []
    stopped = rtsjax.fit("toy", keys, callbacks=[lambda row: row["update"] == 2, seen.append])
    assert seen == stopped.metrics and len(seen) == stopped.policy.update == 2
    assert len(rtsjax.fit("toy", keys).metrics) == 3


def test_a_callbacks_error_is_raised_after_a_save(tmp_path):
    with pytest.raises(ZeroDivisionError):
        rtsjax.fit("toy", KEYS | {"run_dir": tmp_path}, callbacks=[lambda row: 1 / 0])
    assert rtsjax.load(tmp_path).update == 1


def test_ctrl_c_saves_and_is_raised_even_if_it_comes_twice(tmp_path):
    def interrupt(row):
        for _ in range(2):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.05)

    with pytest.raises(KeyboardInterrupt):
        rtsjax.fit("toy", KEYS | {"run_dir": tmp_path}, callbacks=[interrupt])
    assert rtsjax.load(tmp_path).update == 2


@dataclass
class Tabled(Toy):
    table: np.ndarray = field(default_factory=lambda: np.zeros(2))


class Unrecorded(Guess):
    def __init__(self, turns=3, digits=3):
        self.turns, self.digits = turns, digits


@pytest.mark.parametrize(
    ("env", "keys", "message"),
    [
        ("toy", {"algo.game": 1}, "Did you mean algo.games"),
        ("toy", {"seed": -1}, "seed must be from 0"),
        ("nothing", {}, "env must be one of"),
        ("toy.Nothing", {}, "there is no toy.Nothing"),
        ("rtsjax.nets.config.Model", {}, "neither an rtsjax.env.Env nor a SingleGame"),
        ("toy", {"algo.optimizer": optax.adam(1e-3)}, "Give an optimiser uncalled"),
        (Toy, {}, r"Call Toy\(\) to make one"),
        (Tabled(), {}, "cannot record the fields of Tabled"),
        (Unrecorded(digits=2), {}, "takes `digits`, which a run cannot record"),
        ("toy", {"algo.optimizer": lambda: 0, "algo.losses": [lambda: 1]}, "its own name"),
        ("toy", {"env.wrappers": ["own_parts.Scaled(print(1))"]}, "must be literals"),
        ("toy", {"env.wrappers": ["own_parts.Scaled(1"]}, "must be literals"),
        ("toy", {"env.wrappers": ["own_parts.Scaled(size=1)"]}, "argument 'size'"),
        ("toy", {"env.wrappers": ["own_parts.Scaled(...)"]}, "Pass the wrapped env itself"),
        (Toy(), {"env": "toy"}, "as the first argument"),
        ("toy", ["seed=1"], "keys must be a dict"),
    ],
)
def test_a_mistake_raises_and_writes_nothing(tmp_path, monkeypatch, env, keys, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        rtsjax.fit(env, keys)
    assert not [*tmp_path.iterdir()]


@pytest.mark.slow
def test_a_wrapper_is_recorded_and_made_again(tmp_path):
    keys = {"algo.games": 4, "algo.rollout": 4, "algo.minibatches": 1, "total_steps": 16}
    env = Scaled(as_env(Guess(turns=2)), 10)
    result = rtsjax.fit(env, keys | {"eval.games": 0, "run_dir": tmp_path})
    stored = {"name": "own_parts.Guess", "turns": 2, "wrappers": ["own_parts.Scaled(10)"]}
    assert result.policy.config["env"] == stored
    report = api.evaluate("own_parts.Guess", [tmp_path, "perfect"], {"games": 2})
    assert report["results"][1]["mean_return"] == 20
    with pytest.raises(UserError, match="wrappers: stored"):
        rtsjax.fit(Scaled(as_env(Guess(turns=2)), 5), {"run_dir": tmp_path})


@pytest.mark.parametrize(
    ("factor", "text"), [(-2.5, "-2.5"), ({"a": (1,)}, "{'a': (1,)}"), (np.ones(1), "...")]
)
def test_a_wrapper_keeps_its_arguments(factor, text):
    env = Scaled(Toy(), factor=factor)
    assert env.without_bots().factor is factor
    assert settings_of(env)["wrappers"] == [f"own_parts.Scaled(factor={text})"]
    assert text == "..." or rtsjax.make("toy", **settings_of(env)).factor == factor


def test_a_librarys_function_is_recorded_by_its_public_name():
    recorded = api._plain([optax.sgd, optax.contrib.momo])
    assert recorded == ["optax.sgd", "optax.contrib.momo"]


def test_a_run_does_not_resume_under_a_new_wrapper(tmp_path):
    rtsjax.fit(Toy(), KEYS | {"run_dir": tmp_path})
    with pytest.raises(UserError, match="wrappers: stored None"):
        rtsjax.fit(Scaled(Toy()), {"run_dir": tmp_path})


def test_evaluate_returns_its_report_and_export_its_path(tmp_path, toy_policy):
    greedy = rtsjax.load(toy_policy).at(0)
    keys = {"games": 2, "env.turns": 3, "out": tmp_path / "report.json"}
    report = api.evaluate("toy", [greedy, toy_policy], keys)
    assert report == json.loads(keys["out"].read_text())
    assert [row["temperature"] for row in report["results"]] == [0, 1]
    assert rtsjax.load(api.export(greedy, "orbax", tmp_path / "copy")).temperature == 0
    with pytest.raises(UserError, match="format must be one of"):
        api.export(toy_policy, "onnx", tmp_path / "other")


FRESH = """
import os, jax, rtsjax
from rtsjax.runtime import setup
from toy import Toy

class Mine(Toy):
    pass

setup.cores = lambda: 2
jax.numpy.ones(1)
before = dict(jax.config.values), jax.devices(), dict(os.environ)
keys = {"algo.games": 4, "algo.rollout": 6, "algo.minibatches": 1, "eval.games": 2, "run_dir": "r"}
for steps in (24, 48):
    run = rtsjax.fit(Mine(), keys | {"total_steps": steps})
assert len(run.metrics) == 2
rtsjax.api.evaluate(Mine(), [run.policy, "idle"], {"games": 2})
rtsjax.api.export(run.policy, "stablehlo", "policy.hlo")
assert (dict(jax.config.values), jax.devices(), dict(os.environ)) == before
assert len(before[1]) == 1
"""


@pytest.mark.slow
def test_a_notebook_uses_every_core_and_keeps_its_settings(tmp_path):
    variables = {key: value for key, value in os.environ.items() if key != "JAX_NUM_CPU_DEVICES"}
    python = {"cwd": tmp_path, "env": variables, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-c", FRESH], **python)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Compiling for 2 x cpu") == 2
    later = subprocess.run([sys.executable, "-m", "rtsjax.train", "run_dir=r"], **python)
    assert "__main__.Mine was defined in a notebook" in later.stderr


def test_a_script_that_trains_as_it_is_imported_is_told_so(tmp_path, monkeypatch):
    (tmp_path / "unguarded.py").write_text("import rtsjax\nrtsjax.fit('toy')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match="unguarded calls fit as it is imported"):
        rtsjax.make("unguarded.Game")
