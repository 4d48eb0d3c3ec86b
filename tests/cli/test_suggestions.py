"""The commands that a finished run suggests work when they are pasted."""

import dataclasses
import shlex

import pytest
import toy_runs
from toy_runs import STEPS

import rtsjax
from envs_bridged.openra.env import OpenRA
from rtsjax import evaluate, export, imitate, replay, train
from rtsjax.cli import suggestions
from rtsjax.config import parse
from rtsjax.env import observation_shapes
from rtsjax.policy import Policy
from rtsjax.training import warm_start
from rtsjax.training.presets import train_config

COMMANDS = {module.__name__: module for module in (evaluate, export, imitate, replay, train)}
MODIFIED = """
from dataclasses import dataclass, replace
from envs_native.orbitwars.env import OrbitWars

@dataclass(eq=False)
class Brief(OrbitWars):
    episode_steps: int = 6
    fleet_capacity: int = 8
    targets: int = 3

    @property
    def spec(self):
        usual = OrbitWars.spec.func(self)
        return replace(usual, entity_features=("renamed", *usual.entity_features[1:]))
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch, toy_configs, traced_once):
    monkeypatch.chdir(tmp_path)


def suggested(capsys):
    lines = capsys.readouterr().out.partition("Next:\n")[2].splitlines()
    return [(COMMANDS[words[2]], words[3:]) for words in map(shlex.split, lines)]


@pytest.mark.parametrize(
    "name",
    ["a, b's [run]", *(pytest.param(name, marks=pytest.mark.slow) for name in ("1.10", "idle"))],
)
def test_after_any_run_dir_and_again_after_more_training(name, capsys):
    for updates in (1, 2):
        assert toy_runs.run(f'"{name}"', f"total_steps={updates * STEPS}") == 0
        commands = suggested(capsys)
        assert [command.main(arguments) for command, arguments in commands] == [0, 0]
        assert f"checkpoints/{updates}, at temperature 1" in capsys.readouterr().out


@pytest.mark.slow
def test_after_cloning_a_game_with_other_settings(capsys):
    keys = "env=marksman", "env.turns=3", "data=idle", "live.games=2", "total_steps=16"
    small = "algo.games=4", "algo.rollout=4", "algo.minibatches=2", "model.width=8"
    assert imitate.main([*keys, *small, "run_dir=a,b"]) == 0
    capsys.readouterr()
    assert imitate.main(["run_dir=a,b"]) == 0
    (_, measuring), (_, training) = suggested(capsys)
    assert evaluate.main(measuring) == 0
    config, env = train_config(training)
    assert (config.init, config.teacher, config.run_dir, env.turns) == (
        "a,b",
        "a,b",
        "a,b_tuned",
        3,
    )


@pytest.mark.slow
def test_after_training_on_a_modified_game(tmp_path, monkeypatch, capsys):
    (tmp_path / "env").mkdir()
    (tmp_path / "env" / "brief.yaml").write_text("_target_: brief.Brief")
    (tmp_path / "brief.py").write_text(MODIFIED)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("RTSJAX_CONFIGS", str(tmp_path))
    small = "model.width=8", "model.depth=1", "env.foresight=false"
    config, env = train_config(["env=brief", *small])
    blank = Policy("", None, env.spec, dataclasses.asdict(config))
    params = blank.network.initial_params(0, observation_shapes(env))
    warm_start.save_policy(tmp_path, "run", dataclasses.replace(blank, stored=params))

    for _ in range(2):
        suggestions.show("", *suggestions.after_training("policies/run", "brief", env))
        (_, measuring), (_, viewing), _ = suggested(capsys)
        assert evaluate.main([*measuring, "games=2"]) == 0
        assert replay.main(viewing) == 0
        assert "checkpoints/0, at temperature 1" in capsys.readouterr().out


def test_openras_page_is_asked_for_the_policy(monkeypatch):
    env = rtsjax.make("openra")
    monkeypatch.setattr(OpenRA, "spec", rtsjax.make("toy").spec)
    _, viewing, _ = suggestions.after_training("run", "openra", env)
    assert viewing[:2] == ["replay", "view"]
    assert parse(viewing[3:]).keys() == {"env", "agent", "out"}


@pytest.mark.parametrize(
    ("own_temperature", "settings", "policy"),
    [
        (0.5, {}, {"agent": "a run", "temperature": "0.5"}),
        (None, {}, {"follow": "a run"}),
        (0.5, {"wrappers": ["own_parts.Scaled"]}, {"follow": "a run"}),
    ],
    ids=["policy", "bot", "wrapped"],
)
def test_after_an_evaluation_its_lost_games_are_watched(own_temperature, settings, policy):
    report = {
        "env": "orbitwars",
        "env_settings": settings,
        "results": [{"agent": "a run", "temperature": own_temperature, "lost": [0, 2]}],
        "played": [{"game": number, "replay": f"my games/{number}.json"} for number in range(3)],
    }
    [viewing] = suggestions.after_evaluation(report)
    assert viewing[:4] == ["replay", "view", "my games/0.json", "my games/2.json"]
    assert parse(viewing[4:]) == {"env": "orbitwars", "out": "my games/lost.html", **policy}
    report["results"] *= 2
    assert parse(suggestions.after_evaluation(report)[0][4:])["follow"] == "a run #0"
    report["results"][0]["lost"] = []
    assert not suggestions.after_evaluation(report)


def test_a_wrapped_game_is_not_sent_to_kaggle():
    env = rtsjax.make("orbitwars", wrappers=["own_parts.Scaled"])
    _, viewing, exporting = suggestions.after_training("run", "orbitwars", env)
    assert "agent=run" not in viewing and "format=orbax" in exporting
