import numpy as np
import pytest

import rtsjax
from rtsjax.config import compose, parse
from rtsjax.exports import write_orbax
from rtsjax.policy import Policy
from rtsjax.store.run import METRICS, open_run


def test_names_that_look_like_numbers_stay_text():
    keys = ("run_dir", "agent", "fallback", "adapters.2", "goals.file", "env.replays")
    assert parse([f"{key}=1.10" for key in keys]) == dict.fromkeys(keys, "1.10")
    assert parse(["env.size=1.10", "total_steps=1e3"]) == {"env.size": 1.1, "total_steps": 1000}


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
    assert rtsjax.load(tmp_path / "out").config == {"env": {"name": "toy"}, "model": {}}
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert not [file for file in files if str(tmp_path).encode() in file.read_bytes()]


def test_an_unknown_pretrained_policy_is_named():
    with pytest.raises(rtsjax.UserError, match="There is no pretrained:chess"):
        rtsjax.load("pretrained:chess")
