import json
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from benchmarks import report, throughput
from benchmarks.orbitwars.traffic import OPENING, OrbitWarsTraffic
from envs_native.orbitwars import rules
from envs_native.orbitwars.constants import PLANETS
from envs_native.orbitwars.env import OrbitWars


@pytest.mark.slow
def test_the_report_has_the_promised_figures(tmp_path):
    small = ["games=4", "seconds=0.01", "warm_updates=1", "levels.pool=2"]
    tiny = ["algo.games=2", "algo.rollout=2", "algo.minibatches=1", "model.depth=1"]
    tiny += ["env.foresight=false", "model.ownership=false", "algo.optimizer=adam"]
    out = tmp_path / "speed.json"
    assert throughput.main(["env=orbitwars", f"out={out}", "cached=true", *small, *tiny]) == 0
    figures = json.loads(out.read_text())
    for part in ("baseline", "rules", "env", "train"):
        assert figures[part]["steps_per_second"] > 0
        assert figures[part]["times_baseline"] > 0
    assert figures["baseline"]["times_baseline"] == 1
    assert figures["traffic"]["fleets in flight"] > 5
    assert figures["traffic"]["fleet capacity"] == 512


@pytest.mark.parametrize(("backend", "speed"), [("cpu", 100), ("gpu", 25)])
def test_an_accelerator_is_timed_by_the_wall_clock(monkeypatch, backend, speed):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    assert throughput.speed(SimpleNamespace(steps=100, cpu=1, wall=4)) == speed


@pytest.mark.slow
def test_the_baseline_ends_in_the_same_planets_as_the_rules(monkeypatch):
    traffic = OrbitWarsTraffic(OrbitWars(), 4)
    traffic.record()

    def turn(board, orders):
        return rules.step(traffic.env.rules, board, traffic.start.hidden, orders)[0], None

    orders = jax.tree.map(lambda leaf: leaf[OPENING:], traffic.orders)
    end = jax.device_get(jax.lax.scan(turn, traffic.start.board, orders)[0])
    games = traffic.interpreted()
    assert set(traffic.players[traffic.running]) == {2, 4}
    # No timed turn may make comets.
    monkeypatch.delattr("kaggle_environments.envs.orbit_wars.orbit_wars.generate_comet_paths")
    for number, game in 2 * list(zip(traffic.running, games, strict=True)):
        game.rewind()
        assert game.play() == 89  # Turns 20 to 109, without 49.
        ours = np.stack([end.owner[number], end.ships[number]], axis=1)
        planets = end.sky.radius[number, :PLANETS] > 0  # The comets have left by now.
        assert [[row[1], row[5]] for row in game.planets] == ours[:PLANETS][planets].tolist()


@pytest.mark.parametrize("key", ["env.angle_bins=8", "env.episode_steps=100", "out=.", "seconds=0"])
def test_what_it_cannot_measure_is_refused(key, capsys):
    assert throughput.main(["env=orbitwars", key]) == 2
    assert key.partition("=")[0] in capsys.readouterr().err


@pytest.mark.slow
def test_a_bridged_env_is_timed_against_its_bare_engines(tmp_path, toy_configs):
    out, tiny = tmp_path / "speed.json", ["algo.games=16", "algo.rollout=12", "algo.minibatches=2"]
    arguments = ["env=toy_engine", f"env.folder={tmp_path}", "games=4", *tiny]
    arguments += ["model.width=8", "model.depth=1"]
    assert throughput.main([*arguments, "seconds=0.5", "cached=true", f"out={out}"]) == 0
    figures = json.loads(out.read_text())
    assert figures["bridge"]["of the bare loop's speed"] > 0
    assert figures["bridge"]["microseconds a callback"] > 0
    assert {"env", "train"} <= set(figures)


def test_the_whole_report_has_a_table_and_plot_for_each_axis_and_resumes(tmp_path, monkeypatch):
    commands = []

    def run(command, **_):  # Stands in for the runs that the tests above make.
        keys = dict(word.split("=") for word in command[3:])
        commands.append(keys)
        if keys["env"] == "openra":
            return SimpleNamespace(returncode=2, stderr="error: Set OPENRA_DIR.\n")
        row = {"steps_per_second": 1000 * int(keys.get("devices", 1)), "times_baseline": 2.5}
        parts = ["train"] if "train_only" in keys else ["rules", "env", "train"]
        made = dict.fromkeys(parts, row) | {"peak_megabytes": {"all": 1200}, "machine": "a box"}
        Path(keys["out"]).write_text(json.dumps(made))
        return SimpleNamespace(returncode=0)

    monkeypatch.setattr(report.subprocess, "run", run)
    keys = [f"out={tmp_path}", "envs=[orbitwars,openra]", "devices=[1,2]", "seed=3"]
    assert report.main(keys) == 0
    text = (tmp_path / "report.md").read_text()
    assert "| 2 | 2,000, 2.5x | 2,000, 2.5x | 2,000, 2.5x | all 1,200 |" in text
    assert "| transformer |  |  | 1,000, 2.5x |" in text
    assert "Not measured at env=openra: Set OPENRA_DIR." in text and "On a box." in text
    plots = {path.stem for path in tmp_path.glob("*.svg")}
    assert plots == {"games", "devices", "players", "model"}
    assert len(commands) == 12 and all(each["seed"] == "3" for each in commands)
    assert report.main(keys) == 0
    assert [each["env"] for each in commands[12:]] == ["openra"]
    assert report.main([f"out={tmp_path / 'cases'}"]) == 2
