from dataclasses import asdict
from pathlib import Path

import jax
import numpy as np
import pytest

import rtsjax
from rtsjax.config import compose, flatten
from rtsjax.exporting.formats import write_orbax
from rtsjax.policy import Policy
from rtsjax.store.run import METRICS, open_run
from rtsjax.training.presets import imitate_config, train_config


def test_an_algorithm_leaves_what_an_env_has_tuned():
    tuned, plain = (
        compose({"env": env, "algo": "impala"})["algo"] for env in ("openra", "orbitwars")
    )
    assert (tuned["learning_rate"]["start"], plain["learning_rate"]["start"]) == (2e-4, 1e-3)
    assert tuned["surrogate"] == plain["surrogate"] == "weighted"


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
    }
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert not [file for file in files if str(tmp_path).encode() in file.read_bytes()]


def test_an_unknown_pretrained_policy_is_named():
    with pytest.raises(rtsjax.UserError, match="There is no pretrained:chess"):
        rtsjax.load("pretrained:chess")


BRIDGED = ("openfront_engine", "openra", "orbitwars_kaggle", "starcraft2")


@pytest.mark.parametrize("scale", ["gpu", "tpu"])
@pytest.mark.parametrize("env", BRIDGED)
def test_an_accelerator_changes_only_the_model_of_a_bridged_game(env, scale):
    small, large = (
        flatten(asdict(train_config([f"env={env}", f"scale={name}"])[0])) for name in ("cpu", scale)
    )
    assert (large["model.encoder"], large["model.depth"]) == ("transformer", 4)
    changed = {key: value for key, value in large.items() if value != small[key]}
    assert {key for key in changed if not key.startswith("model.")} == {"algo.precision", "given"}


def test_no_bridged_game_is_left_out_of_that():
    files = (Path(__file__).parents[2] / "configs" / "env").glob("*.yaml")
    assert {file.stem for file in files if "envs_bridged" in file.read_text()} == set(BRIDGED)


def test_cloning_on_a_gpu_keeps_a_bridged_games_batch():
    config, _ = imitate_config(["env=openra", "data=scripted", "scale=gpu"])
    assert (config.algo.games, config.algo.precision) == (64, "bfloat16")


@pytest.mark.parametrize(
    ("arguments", "games", "encoder", "grid_width"),
    [
        (["env=openfront"], 1024, "transformer", 32),
        (["env=openfront", "model=pooled", "algo.games=64"], 64, "pooled", 32),
        (["env=openfront", "model=distar_small"], 1024, "transformer", 16),
        (["env=openfront", "scale=cpu"], 32, "pooled", 8),
        (["env=orbitwars"], 2048, "transformer", 8),
        (["env=openra"], 8, "pooled", 16),
    ],
)
def test_native_games_follow_the_device(arguments, games, encoder, grid_width, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    config, _ = train_config(arguments)
    assert (config.algo.games, config.model.encoder) == (games, encoder)
    assert config.model.grid_width == grid_width
