import dataclasses
from pathlib import Path

import pytest
import yaml
from toy_runs import STEPS, figures, run

from rtsjax import UserError, train
from rtsjax.learn.config import Algo
from rtsjax.training.presets import train_config

pytestmark = pytest.mark.usefixtures("toy_configs", "traced_once")


def keys(*arguments):
    return dataclasses.asdict(train_config(arguments)[0]) | {"given": None}


def test_a_runs_config_repeats_it_and_then_resumes_it(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    assert run(first, f"total_steps={2 * STEPS}", "seed=3") == 0
    assert train.main([f"config={first / 'config.yaml'}", f"run_dir={second}"]) == 0
    assert figures(second) == figures(first)
    assert train.main([f"config={first}", f"run_dir={second}", f"total_steps={3 * STEPS}"]) == 0
    assert (len(figures(first)), len(figures(second))) == (2, 3)


@pytest.mark.parametrize(
    "arguments",
    [
        ["env=orbitwars", "init=pretrained:orbitwars", "teacher=pretrained:orbitwars"],
        ["env=orbitwars", "league=pfsp", "algo=impala", "env.shares=[1]", "scale=gpu"],
        ["env=openfront", "algo.learning_rate.start=1e-5", "run_dir=007"],
        ["env=ladder", "env.size=4", "log.wandb_tags=[no,'1.10']"],
        [
            "env=own_parts.Guess",
            "model.encoder=own_parts.Convolved",
            "model.encoder_options.taps=1",
        ],
    ],
    ids=lambda arguments: arguments[0],
)
def test_what_cfg_prints_reads_back_as_the_same_config(tmp_path, capsys, arguments):
    assert train.main([*arguments, "--cfg"]) == 0
    (file := tmp_path / "saved.yaml").write_text(capsys.readouterr().out)
    assert keys(f"config={file}") == keys(*arguments)


def test_arguments_and_named_presets_win_over_the_file(tmp_path):
    saved = keys("env=toy", "seed=5", "algo.gamma=0.5", "model.width=8", "model.depth=1")
    (file := tmp_path / "saved.yaml").write_text(yaml.safe_dump(saved))
    changes = ["seed=6", "algo=impala", "model=transformer"]
    assert keys(f"config={file}", *changes) == keys("env=toy", "algo.gamma=0.5", *changes)
    file.write_text(yaml.safe_dump(keys("env=toy", "algo=impala", "seed=5")))
    assert keys(f"config={file}", "algo=ppo") == keys("env=toy", "seed=5")


def test_the_plain_example_takes_orbit_wars_tuning_back():
    plain = keys(f"config={Path(__file__).parents[2] / 'examples' / 'orbitwars_plain.yaml'}")
    general = dataclasses.asdict(Algo(entropy_heads={"size": 1}))
    unused = {"shaping": None, "ownership": None}
    assert plain["algo"] | unused == general | unused
    assert not (plain["algo"]["shaping"]["rewards"] or plain["model"]["ownership"])


def test_a_file_may_hold_some_keys_and_name_presets(tmp_path):
    (file := tmp_path / "mine.yaml").write_text("env: toy\nalgo: impala\nmodel.width: 8")
    assert keys(f"config={file}") == keys("env=toy", "algo=impala", "model.width=8")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "Cannot read"),
        ("seed: 1", "Name a game"),
        ("env: toy\nsed: 1", "Unknown key sed. Did you mean seed. See .*line 2"),
        ("format_version: 2\nenv: toy", "Upgrade rtsjax"),
        ("defaults: [toy]", "as a preset does"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    file = tmp_path / "mine.yaml"
    if text:
        file.write_text(text)
    with pytest.raises(UserError, match=message):
        keys(f"config={file}")


@pytest.mark.parametrize("text", ["shaping: {rewards: [prodution]}", "entropy_heads: {sise: 1}"])
def test_a_file_may_not_name_a_reward_or_a_head_that_the_game_lacks(tmp_path, capsys, text):
    (file := tmp_path / "mine.yaml").write_text(f"env: toy\nalgo: {{{text}}}")
    assert train.main([f"config={file}", f"run_dir={tmp_path / 'run'}"]) == 2
    assert "must be one of" in capsys.readouterr().err


def test_an_argument_may_not_name_a_head_that_a_setting_has_taken_away(tmp_path, capsys):
    keys = "env=orbitwars", "env.shares=[1]", "algo.entropy_heads.size=1"
    assert train.main([*keys, f"run_dir={tmp_path}"]) == 2
    assert "each of algo.entropy_heads must be one of target" in capsys.readouterr().err
