"""The framework's commands on the real engine. Each game is a process, so there are few."""

import json
import shutil

import numpy as np
import pytest

import rtsjax
from benchmarks import openra_strength, throughput
from envs_bridged.openra import install
from rtsjax import evaluate, imitate, train
from rtsjax.adapters import gymnasium_env
from rtsjax.store.metrics import read_metrics

pytestmark = pytest.mark.usefixtures("openra")
SMALL = ["env=openra", "env.entities=16", "env.cell=8"]
TINY = ["algo.games=2", "algo.rollout=8", "algo.minibatches=1", "devices=1", "model.depth=1"]
TINY += ["model.width=8", "model.head_width=8", "model.grid_width=8"]


def test_a_run_with_a_goal_changes_stage_and_is_evaluated(tmp_path):
    run, out = tmp_path / "run", tmp_path / "out.json"
    first, second = "{opponents:[none],wealth:1}", "{opponents:[rush],maps:[ore-lord],minutes:0.1}"
    keys = [f"curriculum.stages=[{{env:{first}}},{{env:{second}}}]", "curriculum.window=2"]
    keys += ["goals.only=[powr]", "total_steps=48", f"run_dir={run}"]
    assert train.main([*SMALL, *TINY, *keys]) == 0
    rows = read_metrics(run)
    assert rows[-1]["stage"] == 1 and np.isfinite([row["loss"] for row in rows]).all()
    assert not any(row["engine_restarts"] or row["games_lost"] for row in rows)

    keys = [f"agents=[{run},normal]", "games=2", "env.minutes=0.1", f"out={out}"]
    keys.append(f"replays={tmp_path / 'games'}")
    assert evaluate.main(["env=openra", *keys]) == 0
    report = json.loads(out.read_text())
    assert [(each["games"], each["errors"]) for each in report["results"]] == [(2, 0)] * 2
    assert report["stats"]["games_lost"] == 0 < report["stats"]["orders"]
    assert [each["stats"]["orders"] > 0 for each in report["results"]] == [True, False]

    keys = [
        f"data={tmp_path / 'games'}",
        "workers=1",
        "env.maps=[singles,ore-lord]",
        "total_steps=16",
    ]
    assert imitate.main([*SMALL, *TINY, *keys, f"run_dir={tmp_path / 'clone'}"]) == 0
    assert json.loads((tmp_path / "clone" / "data.json").read_text())["moves"] > 0


def test_a_league_plays_in_macro_mode(tmp_path):
    keys = ["league=pfsp", "league.league_exploiters=0", "league.bots=[naval]", "env.macro=true"]
    keys += ["env.opponents=[policy]", "env.minutes=0.1", "total_steps=64", f"run_dir={tmp_path}"]
    assert train.main([*SMALL, *TINY, *keys]) == 0
    rows = read_metrics(tmp_path)
    assert sum(row["games"] for row in rows) > 2 and not any(row["games_lost"] for row in rows)


def test_strength_is_measured_against_the_opponent_that_is_named(tmp_path):
    keys = ["games=1", "at_once=1", "env.minutes=0.5", f"out={tmp_path / 'out'}"]
    assert openra_strength.main([*keys, "opponents=[nromal]"]) == 2
    assert openra_strength.main([*keys, "opponents=[naval]"]) == 0
    (row,) = json.loads((tmp_path / "out").read_text())
    assert (row["draws"], row["minutes"]) == (1, 0.5) and row["assets_final"] > 2500


@pytest.mark.parametrize("teacher", ["scripted", "normal"])
def test_a_bot_is_cloned(teacher, tmp_path):
    keys = [f"data={teacher}", "live.games=2", "workers=1", "env.minutes=0.5", "total_steps=480"]
    keys += ["held_out.share=0.5", "algo.learning_rate.start=0.02", f"run_dir={tmp_path / 'run'}"]
    assert imitate.main([*SMALL, *TINY, *keys]) == 0
    losses = [row["loss"] for row in read_metrics(tmp_path / "run")]
    assert np.mean(losses[-8:]) < np.mean(losses[:8])


def test_the_engine_keeps_the_contract():
    with rtsjax.make("openra", entities=16, cell=8, minutes=0.05, opponents=["policy"]) as env:
        rtsjax.check_env(env, games=2, max_steps=8)


def test_gymnasium_shows_a_game_in_three_forms():
    shown = {}
    with rtsjax.make("openra", cash=2500) as env:
        for form in ("readable", "vector", "image"):
            game = gymnasium_env(env, observation=form)
            game.reset(seed=0)
            shown[form] = game.step(np.zeros_like(game.action_space.sample()))[0]
            assert game.observation_space.contains(shown[form])
    readable = shown["readable"]
    assert [each["features"]["kind"] for each in readable["entities"][1:]] == ["mcv"]
    assert readable["slots"][0]["options"]["order"] == ["noop", "move", "deploy"]
    assert np.isclose(shown["vector"], readable["seats"][0]["features"]["cash"], 1e-5).any()
    assert shown["image"].shape == (13, 27, 3) and len(np.unique(shown["image"])) > 10


def test_throughput_is_timed_against_the_bare_engine(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.openra.traffic.OpenRATraffic.TURNS", 3)
    keys = ["games=2", "seconds=0.01", "warm_updates=1", "cached=true", f"out={tmp_path / 'out'}"]
    assert throughput.main([*SMALL, *TINY, *keys]) == 0
    report = json.loads((tmp_path / "out").read_text())
    for part in ("rules", "env", "train"):
        ratio = report[part]["steps_per_cpu_second"] / report["baseline"]["steps_per_cpu_second"]
        assert report[part]["times_baseline"] == pytest.approx(ratio)


def test_the_engine_runs_from_the_layout_of_the_macos_app(tmp_path, monkeypatch):
    """It alone keeps the assemblies apart from the mods."""
    found, app = install.find("ra"), tmp_path / "OpenRA - Red Alert.app"
    binaries = app / "Contents/MacOS/arm64"
    binaries.mkdir(parents=True)
    for path in found.binaries.glob("*.dll"):
        shutil.copy(path, binaries)
    for name in ("mods/ra", "mods/common", "glsl"):
        shutil.copytree(found.root / name, app / "Contents/Resources" / name)
    (binaries.parent / "x86_64").symlink_to(binaries)
    monkeypatch.setenv("OPENRA_DIR", str(app))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    keys = ["agents=[scripted,normal]", "games=1", "env.minutes=0.2", f"out={tmp_path / 'out'}"]
    assert evaluate.main([*SMALL, *keys]) == 0
    assert json.loads((tmp_path / "out").read_text())["stats"]["orders_obeyed"] > 0
