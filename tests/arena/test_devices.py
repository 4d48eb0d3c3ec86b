"""Where the commands compute. An accelerator is pretended: JAX's default back end is renamed."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import pytest

from envs_native.orbitwars.kaggle import match_runner
from rtsjax import UserError, evaluate
from rtsjax.arena import tournament
from rtsjax.arena.match import local_mesh
from rtsjax.runtime import ops, setup

pytestmark = pytest.mark.usefixtures("toy_configs")

ORBIT_WARS = ["env=orbitwars", "env.episode_steps=60"]


class Stop(Exception):
    """Ends a command once it has shown where it would play."""


@pytest.fixture
def accelerator(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


def setting():
    return "accelerator" if ops.accelerated() else "cpu", jnp.zeros(1, float).dtype.name


def where(monkeypatch, *keys):
    """The device, the precision and the batch that `evaluate` would play with."""

    def arena(env, mesh, batch):
        raise Stop(*setting(), batch)

    monkeypatch.setattr(tournament, "Arena", arena)
    with pytest.raises(Stop) as stopped:
        evaluate.main(keys)
    return stopped.value.args


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("games=50", ("accelerator", "float32", 50)),
        ("games=1000", ("accelerator", "float32", 128)),
        ("games=50 replays=games", ("cpu", "float64", 16)),
    ],
)
def test_only_replays_keep_games_off_an_accelerator(
    accelerator, monkeypatch, tmp_path, keys, expected
):
    monkeypatch.chdir(tmp_path)
    assert where(monkeypatch, *ORBIT_WARS, "agents=[starter,random]", *keys.split()) == expected
    assert setting() == ("accelerator", "float32")


def test_with_no_accelerator_games_are_in_float64(monkeypatch):
    assert where(monkeypatch, *ORBIT_WARS, "agents=[starter,random]") == ("cpu", "float64", 16)


def test_an_accelerator_starts_no_more_engines(accelerator, monkeypatch, tmp_path):
    keys = "env=toy_engine", f"env.folder={tmp_path}", "agents=[idle,idle]", "games=100"
    assert where(monkeypatch, *keys) == ("accelerator", "float32", 16)


def test_the_threads_that_play_agent_files_are_on_the_cpu(accelerator, monkeypatch, tmp_path):
    def game(*_, **__):
        raise Stop(*setting())

    monkeypatch.setattr(match_runner, "Game", game)
    (bot := tmp_path / "bot.py").write_text("def agent(obs):\n    return []")
    with pytest.raises(Stop) as stopped:
        evaluate.main([*ORBIT_WARS, f"agents=[{bot},starter]", "games=1"])
    assert stopped.value.args == ("cpu", "float64")


def test_an_accelerators_batch_plays_the_same_games(monkeypatch, tmp_path):
    def played(name):
        out = tmp_path / name
        assert evaluate.main(["env=marksman", "agents=[idle,idle]", "games=19", f"out={out}"]) == 0
        return json.loads(out.read_text())

    usual = played("usual.json")
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert played("accelerated.json") == usual


def test_a_mesh_follows_the_default_device(accelerator, monkeypatch):
    first, second = jax.devices()[:2]
    by_backend = {"cpu": [first], None: [second]}
    monkeypatch.setattr(jax, "local_devices", lambda backend=None: by_backend[backend])
    assert local_mesh(4).devices.tolist() == [second]
    with setup.on_cpu():
        assert local_mesh(4).devices.tolist() == [first]


def test_the_callers_default_device_returns_in_every_thread():
    def defaults():
        with ThreadPoolExecutor(1) as thread:
            other = thread.submit(lambda: jax.config.jax_default_device).result()
        return jax.config.jax_default_device, other

    first, second = jax.devices()[:2]
    with jax.default_device(second):
        with pytest.raises(Stop), setup.on_cpu():
            assert defaults() == (first, first)
            raise Stop
        assert defaults() == (second, None)


def test_platforms_without_the_cpu_get_one_message(monkeypatch):
    def unknown(backend):
        raise RuntimeError(f"Unknown backend {backend}.")

    monkeypatch.setattr(jax, "local_devices", unknown)
    with pytest.raises(UserError, match="Add cpu to JAX_PLATFORMS"), setup.on_cpu():
        pass


# JAX starts every back end that is registered. This one notes what a GPU's would read, and fails.
CALLER = """
import os, sys, importlib, jax, jax.extend

def card():
    print("Preallocation:", os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE"))
    raise RuntimeError

jax.extend.backend.register_backend_factory("card", card)
status = importlib.import_module(f"rtsjax.{sys.argv[1]}").main(sys.argv[2:])
print("Left:", status, jax.config.jax_platforms, jax.config.jax_default_device)
assert "XLA_PYTHON_CLIENT_PREALLOCATE" not in os.environ
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("evaluate env=marksman agents=[idle,idle] games=1", 0),
        ("evaluate env=marksman agents=[idle,idle] replays=games", 2),  # It has no replays.
        ("export run=pretrained:orbitwars format=orbax out=policy", 0),
        ("replay verify missing.json env=orbitwars", 1),
        ("play env=marksman", 2),
    ],
)
def test_a_command_leaves_the_platforms_alone_and_spares_a_gpus_memory(tmp_path, line, status):
    chosen = ("JAX_PLATFORMS", setup.PREALLOCATE)
    variables = {name: value for name, value in os.environ.items() if name not in chosen}
    command = [sys.executable, "-c", CALLER, *line.split()]
    shown = subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)
    assert "Preallocation: false" in shown
    assert f"Left: {status} None None" in shown
