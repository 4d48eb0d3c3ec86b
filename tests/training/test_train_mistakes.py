"""What `rtsjax.train` says before it compiles anything."""

import numpy as np
import pytest
import yaml
from toy import Toy
from toy_runs import run

from rtsjax import train
from rtsjax.store.run import open_run

pytestmark = pytest.mark.usefixtures("toy_configs")


@pytest.mark.parametrize(
    ("argument", "named"),
    [
        ("env=chess", "orbitwars"),
        ("model=huge", "transformer_200m"),
        ("algo.gama=1", "Did you mean algo.gamma?"),
        ("env.fleets=1", "env.fleets"),
        ("env.cut.nothing=1", "env.cut.nothing"),
        ("seed=abc", "seed"),
        ("seed=-1", "seed"),
        ("seed.x=1", "seed"),
        ("total_steps=1.5", "total_steps"),
        ("total_steps=0", "total_steps"),
        ("max_minutes=nan", "max_minutes"),
        ("env.shares=half", "env.shares"),
        ("env.shares=[2]", "env.shares"),
        ("algo.learning_rate=0.1", "algo.learning_rate.start"),
        ("algo.max_grad_norm=0", "algo.max_grad_norm"),
        ("algo.optimizer=sgd", "muon"),
        ("algo.critic=winner", "algo.reward=win"),
        ("algo.minibatches=5", "algo.rollout"),
        ("algo.sequence=5", "algo.rollout"),
        ("algo.lag=-1", "algo.lag"),
        ("model.core=gru", "lstm"),
        ("algo.accumulation=7", "algo.accumulation"),
        ("algo.games=63", "devices=2"),
        ("devices=99", "devices=99"),
        ("eval.bots=[nobody]", "starter"),
        ("run_dir=", "run_dir"),
        ("fast", "key=value"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(tmp_path, capsys, monkeypatch, argument, named):
    monkeypatch.chdir(tmp_path)
    assert train.main(["env=orbitwars", "devices=2", argument]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert named in line
    assert not any(tmp_path.iterdir())


def test_a_folder_that_holds_something_else_or_is_in_use_is_left_alone(tmp_path, capsys):
    (tmp_path / "thesis.txt").write_text("mine")
    assert run(tmp_path) == 2
    assert str(tmp_path) in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]
    with open_run(tmp_path / "run", {}, ()):
        assert run(tmp_path / "run") == 2
    assert "in use" in capsys.readouterr().err


def test_the_config_can_be_printed(capsys):
    assert train.main(["env=orbitwars", "--cfg", "scale=gpu", "model=pooled", "run_dir=1.10"]) == 0
    config = yaml.safe_load(capsys.readouterr().out)
    assert (config["model"]["encoder"], config["algo"]["precision"]) == ("pooled", "bfloat16")
    assert config["env"]["fleet_capacity"] >= 512
    assert config["run_dir"] == "1.10"


def test_running_out_of_memory_is_one_message(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(Toy, "level", lambda *_: np.zeros(2**56))
    assert run(tmp_path) == 2
    assert "algo.accumulation" in capsys.readouterr().err


def test_a_teacher_that_could_never_improve_is_refused(tmp_path, capsys):
    assert run(tmp_path, "teacher=last_best") == 2
    assert "eval.games" in capsys.readouterr().err
