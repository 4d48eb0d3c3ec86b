import signal
import subprocess
import sys
import time

import psutil
import pytest

from benchmarks import soak
from rtsjax import train
from rtsjax.store.metrics import read_metrics

pytestmark = pytest.mark.usefixtures("toy_configs")


@pytest.fixture
def faults(tmp_path):
    (tmp_path / "faults").mkdir()
    return tmp_path / "faults"


@pytest.fixture
def arguments(tmp_path, faults):
    return [
        *("env=toy_engine", f"env.folder={faults}", "env.engines.timeout=1", "algo=impala"),
        *("algo.games=16", "algo.rollout=12", "algo.minibatches=2", "model.width=8", "devices=2"),
        *("algo.learning_rate.start=0.005", "eval.games=0", f"run_dir={tmp_path / 'run'}"),
        "model.depth=1",
    ]


@pytest.mark.slow
def test_training_outlasts_its_workers_and_none_outlasts_it(tmp_path, faults, arguments):
    run, command = tmp_path / "run", [sys.executable, "-m", "rtsjax.train", *arguments]
    command += ["total_steps=1e5", "checkpoint.every_updates=5"]
    (faults / "launches").touch()

    def wait_for(restarts, reward=0.0):
        while not (rows := read_metrics(run)[:-1]) or (
            sum(row["engine_restarts"] for row in rows[:-1]) < restarts
            or rows[-1]["reward/hit"] < reward
        ):
            assert child.poll() is None
            time.sleep(0.1)
        return rows

    with subprocess.Popen(command) as child:
        try:
            trainer = psutil.Process(child.pid)
            for restarts, fault in enumerate([signal.SIGKILL, signal.SIGSTOP, "nan"]):
                wait_for(restarts)
                if fault == "nan":
                    (faults / fault).touch()
                else:
                    soak.workers(trainer)[0].send_signal(fault)
            rows = wait_for(3, reward=0.16)  # Of at most 0.2.
            family, named = trainer.children(recursive=True), soak.segments(trainer)
            soak.workers(trainer)[0].suspend()
        finally:
            child.kill()
    assert len(family) == 2 * 2 + 16  # Workers, their reapers, and what the engines launched.
    assert not soak.alive(family, seconds=10)
    assert not named
    assert [sum(row[key] for row in rows) for key in ("engine_restarts", "games_lost")] == [3, 24]
    assert rows[0]["reward/hit"] < 0.08
    assert {row["lag"] for row in rows[1:]} == {1}
    assert {row["game_length"] for row in rows} == {5}  # Lost games are not among them.


@pytest.mark.slow
def test_repeated_failure_saves_and_stops_and_the_run_resumes(tmp_path, faults, arguments, capsys):
    run, length = tmp_path / "run", f"total_steps={16 * 12 * 5}"
    assert train.main([*arguments, length, "max_minutes=0.000001"]) == 0
    (faults / "always").touch()
    assert train.main([*arguments, length, "env.engines.max_failures=2"]) == 2
    error = capsys.readouterr().err.rpartition("error: ")[2]
    assert "The map server said no" in error
    assert "at update 2" in error
    assert (run / "checkpoints" / "2").is_dir()
    assert not soak.workers(psutil.Process())

    (faults / "always").unlink()
    assert train.main([*arguments, length, "env.engines.workers=0"]) == 0
    rows = read_metrics(run)
    assert [row["engine_restarts"] for row in rows] == [0, 4, 0, 0, 0]
    assert min(row["reward/hit"] for row in rows[2:]) > 0


@pytest.mark.slow
def test_a_second_ctrl_c_does_not_wait_for_an_engine_that_hangs(tmp_path, faults, arguments):
    command = [sys.executable, "-m", "rtsjax.train", *arguments]
    with subprocess.Popen([*command, "total_steps=1e5", "env.engines.timeout=600"]) as child:
        try:
            while child.poll() is None and not read_metrics(tmp_path / "run"):
                time.sleep(0.1)
            frozen = soak.workers(psutil.Process(child.pid))[0]
            frozen.suspend()
            for _ in range(60):
                time.sleep(0.5)
                child.send_signal(signal.SIGINT)
                if child.poll() is not None:
                    break
        finally:
            child.kill()
    assert child.returncode == -signal.SIGINT
    assert not soak.alive([frozen], seconds=10)


@pytest.mark.slow
def test_evaluation_during_a_run_leaves_its_games_alone(tmp_path, arguments):
    extra = "eval.games=4", "eval.every_updates=2", f"total_steps={16 * 12 * 5}"
    assert train.main([*arguments, *extra]) == 0
    rows = read_metrics(tmp_path / "run")
    assert ["win_rate/idle" in row for row in rows] == [False, True, False, True, True]
    assert not any(row["games_lost"] for row in rows)


@pytest.mark.slow
def test_the_soak_reports_its_signals(arguments, capfd):
    unsaved = "checkpoint.every_updates=1000000"  # In so short a run, the first looks like a leak.
    assert soak.main([*arguments, unsaved, "minutes=0.1", "every_seconds=2"]) == 0
    shown = capfd.readouterr().out
    assert "after the signals {'SIG" in shown
    assert "Left behind: 0 of" in shown
