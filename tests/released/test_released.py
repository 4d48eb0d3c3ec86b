"""What each release stored still opens, whole, and means the same."""

import json
import tarfile
from pathlib import Path

import pytest

import rtsjax
from rtsjax import imitate, replay, train
from rtsjax.env import observation_shapes
from rtsjax.store.metrics import read_metrics
from rtsjax.training.presets import train_config

from .record import CLONE, RUN, first_outputs


@pytest.fixture(autouse=True, params=["1"])
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as tar:
        tar.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def test_a_run_and_its_export_decide_as_they_did():
    then = json.loads(Path("opinion.json").read_text())
    for name in ("run", "export"):
        assert first_outputs(rtsjax.load(name)) == pytest.approx(then, abs=1e-4)


@pytest.mark.slow
@pytest.mark.usefixtures("traced_once")
def test_a_run_resumes(capsys):
    before = read_metrics(Path("run"))
    assert train.main([*RUN, "total_steps=192"]) == 0
    assert "Resuming run after update 2" in capsys.readouterr().out
    *earlier, last = read_metrics(Path("run"))
    assert earlier == before and last["update"] == 3
    assert "games_lost" not in last
    # It had ended at three quarters of its schedule. The middle of one more update halves the rest.
    assert last["learning_rate"] == pytest.approx(before[-1]["learning_rate"] / 2)


def test_a_policy_says_which_env_it_needs():
    view = observation_shapes(rtsjax.make("orbitwars"))
    with pytest.raises(rtsjax.UserError, match=r"reads 35 features .* `policy.make_env\(\)`"):
        rtsjax.load("run").act(view, None)


def test_a_run_keeps_its_features_when_it_is_resumed_or_repeated():
    features = rtsjax.load("run").spec.entity_features
    for arguments in (["run_dir=run"], ["config=run", "run_dir=again"]):
        assert train_config(arguments, resume=True)[1].spec.entity_features == features
    assert train_config(["env=orbitwars", "init=run"])[1].spec.entity_features > features
    assert not train_config(["env=orbitwars", "init=run", "lora.rank=2"])[1].foresight
    again, _ = train_config(["config=run", "run_dir=again"])
    assert (again.algo.shaping.rewards, again.model.ownership, again.search.depth) == ([], False, 0)


@pytest.mark.parametrize("key", ["env.foresight", "model.ownership"])
def test_a_resume_with_a_newer_setting_is_refused_and_changes_nothing(key, capsys):
    before = Path("run/config.yaml").read_bytes()
    assert train.main(["run_dir=run", f"{key}=true"]) == 2
    assert f"{key}: stored False, now True" in capsys.readouterr().err
    assert Path("run/config.yaml").read_bytes() == before


@pytest.mark.slow
def test_a_dataset_is_learned_from(capsys):
    assert imitate.main([*CLONE, "data=dataset", "run_dir=clone"]) == 0
    assert "Skipped" not in capsys.readouterr().err
    assert read_metrics(Path("clone"))[0]["loss/cloning"] > 0


def test_a_replay_verifies(capsys):
    assert replay.main(["verify", "games"]) == 0
    assert "all 60 steps match" in capsys.readouterr().out
