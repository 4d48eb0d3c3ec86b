from dataclasses import asdict

import jax
import numpy as np
import pytest

import rtsjax
from envs_bridged.callback import Bridged
from rtsjax.config import env_class, flatten, options
from rtsjax.exporting.formats import write_orbax
from rtsjax.imitation.presets import imitate_config
from rtsjax.policy import Policy
from rtsjax.store.run import METRICS, open_run
from rtsjax.training.presets import train_config


@pytest.mark.parametrize("text", ["_target_: nowhere.Game", "_target_: json.Game", "size: 1"])
def test_a_game_that_cannot_be_imported_is_named(tmp_path, monkeypatch, text):
    (tmp_path / "env").mkdir()
    (tmp_path / "env" / "mine.yaml").write_text(text)
    monkeypatch.setenv("RTSJAX_CONFIGS", str(tmp_path))
    with pytest.raises(rtsjax.UserError, match=r"_target_ of env=mine.*PYTHONPATH"):
        rtsjax.make("mine")


def test_a_resume_refuses_a_new_entry_of_a_mapping_but_not_a_new_key(tmp_path):
    with open_run(tmp_path, {"algo": {"cloning": {}}}, ()):
        (tmp_path / METRICS).write_text("{}\n")
    changed = open_run(tmp_path, {"algo": {"cloning": {"go": 2}}}, ())
    with pytest.raises(rtsjax.UserError, match=r"algo\.cloning: stored"), changed:
        pass
    with open_run(tmp_path, {"algo": {"cloning": {}, "later": 1}}, ()) as run:
        assert run == tmp_path


def test_an_export_holds_no_path_or_address_of_its_run(tmp_path, toy_configs):
    config = {"run_dir": "/home/me", "model": {}, "env": {"name": "toy", "lobby": {"host": "a"}}}
    write_orbax(
        tmp_path / "out", Policy("it", {"w": np.ones(1, "f")}, rtsjax.make("toy").spec, config)
    )
    assert rtsjax.load(tmp_path / "out").config == {
        "env": {"name": "toy"},
        "model": {},
        "temperature": 1,
        "search": {"depth": 0, "actions": 4, "prior": 0.003, "players": None},
    }
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert not [file for file in files if str(tmp_path).encode() in file.read_bytes()]


def test_an_unknown_pretrained_policy_is_named():
    with pytest.raises(rtsjax.UserError, match="There is no pretrained:chess"):
        rtsjax.load("pretrained:chess")


BRIDGED = [name for name in options("env") if issubclass(env_class(name), Bridged)]


@pytest.mark.parametrize("scale", ["gpu", "tpu"])
@pytest.mark.parametrize("env", BRIDGED)
def test_an_accelerator_changes_only_the_model_of_a_bridged_game(env, scale):
    small, large = (
        flatten(asdict(train_config([f"env={env}", f"scale={name}"])[0])) for name in ("cpu", scale)
    )
    assert large["model.encoder"] == "transformer"
    changed = {key: value for key, value in large.items() if value != small[key]}
    assert {key for key in changed if not key.startswith("model.")} == {"algo.precision", "given"}


def test_cloning_on_a_gpu_keeps_a_bridged_games_batch():
    small, large = (
        imitate_config(["env=openra", "data=scripted", f"scale={name}"])[0].algo
        for name in ("cpu", "gpu")
    )
    assert large.games == small.games
    assert large.precision != small.precision


def keys_of(*arguments):
    return flatten(asdict(train_config(arguments)[0])) | {"given": None}


def test_an_algorithm_leaves_what_an_env_has_tuned():
    rate = "algo.learning_rate.start"
    untuned = "env=orbitwars_kaggle"
    assert keys_of(untuned, "algo=impala")[rate] != keys_of(untuned)[rate]
    impala, ppo = keys_of("env=openra", "algo=impala"), keys_of("env=openra")
    assert impala[rate] == ppo[rate]
    assert impala["algo.surrogate"] != ppo["algo.surrogate"]


@pytest.mark.parametrize(
    ("env", "scale"), [("orbitwars", "gpu"), ("openfront", "gpu"), ("openra", "cpu")]
)
def test_only_native_games_follow_the_device(env, scale, monkeypatch):
    named = {name: keys_of(f"env={env}", f"scale={name}") for name in ("cpu", "gpu")}
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert named["cpu"] != named["gpu"]
    assert keys_of(f"env={env}") == named[scale]
    assert keys_of(f"env={env}", "scale=cpu") == named["cpu"]


def test_what_is_named_wins_over_an_envs_settings_for_an_accelerator():
    usual = keys_of("env=openfront", "scale=gpu")
    pooled = keys_of("env=openfront", "scale=gpu", "model=pooled", "algo.games=64")
    assert (pooled["model.encoder"], pooled["algo.games"]) == ("pooled", 64)
    assert pooled["model.grid_width"] == usual["model.grid_width"]  # That preset leaves it alone.
    small = keys_of("env=openfront", "scale=gpu", "model=distar_small")
    assert small["model.grid_width"] != usual["model.grid_width"]
