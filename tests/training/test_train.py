import dataclasses
import json
import os
import shutil
import signal
import time
from types import SimpleNamespace
from xml.etree import ElementTree

import chex
import jax
import numpy as np
import pytest
import yaml
from toy import Toy
from toy_runs import SMALL, STEPS, figures, run, saved

import rtsjax
from benchmarks import strength
from rtsjax import replay, train
from rtsjax.store.checkpoints import read_item
from rtsjax.store.metrics import read_metrics
from rtsjax.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("toy_configs", "traced_once")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_learns_is_tracked_and_loads(tmp_path, capsys):
    folder = tmp_path / "my run (1)"
    extra = "eval.games=16", "eval.every_updates=10", "log.tensorboard=true"
    assert run(folder, f"total_steps={40 * STEPS}", *extra) == 0
    shown = capsys.readouterr()
    assert "rtsjax.evaluate" in shown.out
    assert "steps/s, 100% v idle" in shown.err
    rows = read_metrics(folder)
    assert [(row["update"], row["env_steps"]) for row in rows] == [
        (n, n * STEPS) for n in range(1, 41)
    ]
    assert {"loss", "kl", "entropy/target", "action/style/b", "reward/hit", "hits"} <= set(rows[0])
    assert rows[9]["win_rate/last_best"] >= 0.7
    assert rows[9]["promotions"] == 1
    assert rows[39]["promotions"] < 4  # A policy that is already right cannot be beaten again.
    best = max((row["merit"], row["update"]) for row in rows if "merit" in row)[1]
    assert saved(folder) == sorted({best, 30, 40})
    assert (folder / "curves.svg").exists()
    assert any((folder / "tensorboard").iterdir())

    policy, env = rtsjax.load(folder), rtsjax.make("toy", turns=3)
    state, view = env.reset(jax.random.split(jax.random.key(0), 8), None)
    action = policy.act(view, jax.random.key(0), temperature=0).action
    np.testing.assert_array_equal(action[:, :, 0, 0], state.mark + 1)

    before = contents(folder)
    assert run(folder, f"total_steps={40 * STEPS}", *extra) == 0
    assert contents(folder) == before


@pytest.mark.slow
def test_a_lagging_recurrent_run_resumes_bit_for_bit(tmp_path):
    arguments = "algo=impala", "algo.lag=2", "model.core=lstm", "model.depth=1", "env.turns=6"
    arguments += (f"total_steps={6 * STEPS}",)
    run(tmp_path / "whole", *arguments)
    for _ in range(3):  # Each pause leaves games half played, with a memory.
        run(tmp_path / "paused", *arguments, "max_minutes=0.000001")
    run(tmp_path / "paused", *arguments)
    assert figures(tmp_path / "paused") == figures(tmp_path / "whole")
    assert [row["lag"] for row in figures(tmp_path / "whole")] == [0, 1, 2, 2, 2, 2]


@pytest.mark.slow
def test_a_paused_run_resumes_bit_for_bit_and_on_other_devices(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    whole, paused, moved = (tmp_path / name for name in ("whole", "paused", "moved"))
    length = f"total_steps={4 * STEPS}"
    run(whole, length)
    run(paused, length, "max_minutes=0.000001", "log.wandb=true")
    assert saved(paused) == [1]
    run(paused, length, "log.wandb=true")
    assert figures(paused) == figures(whole)
    # offline-run-TIME-ID, and then -1 for a second start in the same second.
    starts = [path.name.split("-")[3] for path in paused.rglob("offline-run-*")]
    assert set(starts) == {(paused / "wandb_id").read_text().strip()}

    run(moved, length, "max_minutes=0.000001")
    run(moved, length, "devices=1")
    for row, expected in zip(figures(moved), figures(whole), strict=True):
        assert row == pytest.approx(expected, rel=1e-3, abs=1e-5)


@pytest.mark.slow
def test_a_run_starts_from_a_policy_that_fits_and_resumes_without_it(tmp_path, capsys, monkeypatch):
    first, second = tmp_path / "first", tmp_path / "second"
    run(first, f"total_steps={STEPS}")
    weights, init = rtsjax.load(first).params, f"init={first}"
    assert run(second, init, "model.width=16") == 2
    assert "was trained with model.width=8." in capsys.readouterr().err
    assert run(second, init, "env=ladder", "curriculum=none", "env.cue=true") == 2
    assert "trained with other heads" in capsys.readouterr().err
    assert run(second, "init=nowhere") == 2
    assert "nowhere does not exist" in capsys.readouterr().err
    assert not second.exists()

    arguments = [argument for argument in SMALL if not argument.startswith("model")]
    arguments += [init, f"run_dir={second}", "algo.entropy.start=0.012"]
    assert train.main([*arguments, f"total_steps={STEPS}"]) == 0
    # Two steps of Adam at a rate of 0.01 have been taken.
    chex.assert_trees_all_close(rtsjax.load(second).params, weights, atol=0.025)
    state = read_item(second / "checkpoints" / "1", "state")
    chex.assert_trees_all_equal(state["last_best"], weights)
    shutil.rmtree(first)
    competing = {"play_agent_files": print, "write_submission": print}
    for more, offered in [({}, "orbax"), (competing, "kaggle")]:
        monkeypatch.setattr(Toy, "tools", lambda _, m=more: SimpleNamespace(SUFFIX="", **m))
        assert train.main([*arguments, f"total_steps={2 * STEPS}"]) == 0
        assert f"format={offered}" in capsys.readouterr().out.splitlines()[-1]
    assert saved(second) == [1, 2]
    assert train.main([*arguments, "init=other"]) == 2
    assert "did not begin from init=other" in capsys.readouterr().err
    assert run(second, f"total_steps={STEPS}") == 0
    assert yaml.safe_load((second / "config.yaml").read_text())["init"] == str(first)


def traced_updates(folder):
    [file] = folder.rglob("*.xplane.pb")
    planes = jax.profiler.ProfileData.from_file(str(file)).planes
    events = [event for plane in planes for line in plane.lines for event in line.events]
    assert any("hlo_op" in dict(event.stats) for event in events)
    return [dict(event.stats)["step_num"] for event in events if event.name == "update"]


@pytest.mark.slow
def test_any_start_can_be_profiled_or_deterministic(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("run", f"total_steps={STEPS}", "profile=1.10") == 0
    assert traced_updates(tmp_path / "1.10") == [1]
    assert run("run", f"total_steps={6 * STEPS}", "profile=run/trace", "deterministic=true") == 0
    assert traced_updates(tmp_path / "run" / "trace") == [2, 3, 4]
    assert run("run", f"total_steps={7 * STEPS}", "profile=run/config.yaml") == 2
    assert "Choose another profile=" in capsys.readouterr().err


def test_minutes_alone_set_the_length_and_the_schedule(tmp_path, capsys, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(Toy, "check", lambda _: now.append(now[-1] + 15))  # After each update.
    clock = SimpleNamespace(
        monotonic=lambda: now[-1] + time.monotonic() * 1e-6, process_time=time.process_time
    )
    monkeypatch.setattr("rtsjax.training.pace.time", clock)
    assert run(tmp_path, "max_minutes=0.9") == 0
    assert "is finished" in capsys.readouterr().out
    rows = read_metrics(tmp_path)
    assert [round(row["seconds"]) for row in rows] == [0, 15, 30, 45, 60]
    # An update reads its schedule at the time when the one before it ended, of 54 seconds.
    rates = [row["learning_rate"] for row in rows[2:]]
    assert rates == pytest.approx([0.02 * left / 54 / 0.99 for left in (39, 24, 9)], rel=1e-3)


def test_a_signal_saves_first_and_the_run_resumes_bit_for_bit(tmp_path, monkeypatch):
    whole, stopped = tmp_path / "whole", tmp_path / "stopped"
    length = f"total_steps={4 * STEPS}"
    assert run(whole, length) == 0
    update = Trainer.update

    def terminated(self, state):
        if self.progress.update == 1:
            os.kill(os.getpid(), signal.SIGTERM)
        return update(self, state)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "update", terminated)
        assert run(stopped, length) == 128 + signal.SIGTERM
    assert saved(stopped) == [read_metrics(stopped)[-1]["update"]] < [4]
    assert run(stopped, length) == 0
    assert figures(stopped) == figures(whole)


@pytest.mark.slow
def test_orbit_wars_resumes_from_an_earlier_checkpoint_to_the_same_losses(tmp_path):
    arguments = [
        *("env=orbitwars", "algo.games=4", "algo.rollout=16", "algo.minibatches=2"),
        *("env.episode_steps=60", "env.fleet_capacity=4", "eval.games=2", "levels.pool=4"),
        *(f"total_steps={12 * 64}", "checkpoint.every_updates=7"),
    ]
    alone, killed = tmp_path / "alone", tmp_path / "killed"
    assert train.main([*arguments, f"run_dir={alone}"]) == 0
    shutil.copytree(alone, killed, ignore=shutil.ignore_patterns("12", "replays"))
    assert saved(killed) == [7]
    assert train.main([*arguments, f"run_dir={killed}"]) == 0
    rows = figures(killed)
    assert rows == figures(alone)
    assert [row["update"] for row in rows] == list(range(1, 13))
    for name in ("games", "launches", "captures", "fleet_overflow"):
        assert sum(row[name] for row in rows) > 0
    assert "ships_lost_to_sun" in rows[0]
    assert {"win_rate/starter", "win_rate/scripted"} <= set(rows[-1])
    games = sorted((killed / "replays").iterdir())
    assert [json.loads(game.read_text())["statuses"] for game in games] == [["DONE"] * 2] * 2
    assert replay.main(["verify", *map(str, games)]) == 0


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(
    tmp_path, capsys, monkeypatch
):
    first_state = Trainer.first_state

    def poisoned_after_40_steps(self):
        state = first_state(self)
        games = state.games.state._replace(clock=state.games.state.clock + Toy.poison_after - 40)
        return state._replace(games=state.games._replace(state=games))

    monkeypatch.setattr(Trainer, "first_state", poisoned_after_40_steps)
    assert run(tmp_path, "checkpoint.every_updates=1") == 2
    assert "finite in update 4" in capsys.readouterr().err
    assert saved(tmp_path) == [2, 3]
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(rtsjax.load(tmp_path).params))


def test_a_damaged_newest_checkpoint_falls_back_and_a_changed_config_is_refused(
    tmp_path, capsys, monkeypatch
):
    arguments = f"total_steps={3 * STEPS}", "checkpoint.every_updates=1"
    run(tmp_path, *arguments)
    expected, before = figures(tmp_path), contents(tmp_path)
    assert run(tmp_path, *arguments, "model.width=16") == 2
    assert "model.width" in capsys.readouterr().err
    assert contents(tmp_path) == before

    with monkeypatch.context() as newer:
        newer.setattr(Toy, "spec", dataclasses.replace(Toy.spec, version=2))
        assert run(tmp_path, *arguments) == 2
    assert "spec version 1" in capsys.readouterr().err

    largest = max(contents(tmp_path / "checkpoints" / "3"), key=lambda path: path.stat().st_size)
    largest.write_bytes(b"")
    assert run(tmp_path, *arguments) == 0
    shown = capsys.readouterr()
    assert "warning" in shown.err
    assert "after update 2" in shown.out
    assert figures(tmp_path) == expected


@pytest.mark.slow
def test_the_strength_benchmark_draws_a_runs_checkpoints(tmp_path):
    run(tmp_path / "run", f"total_steps={4 * STEPS}", "checkpoint.every_updates=2")
    chart = tmp_path / "strength.svg"
    assert (
        strength.main([f"run={chart.parent}/run", f"out={chart}", "opponents=[idle]", "games=24"])
        == 0
    )
    labels = {element.text for element in ElementTree.parse(chart).iter()}
    assert {"policy", "idle", "CPU-minutes"} <= labels
