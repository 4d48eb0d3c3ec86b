"""Two processes on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time

import chex
import psutil
import pytest
import toy_runs
from toy_runs import STEPS, figures

import rtsjax
from benchmarks.soak import workers
from rtsjax import train
from rtsjax.runtime import distributed
from rtsjax.store.metrics import read_metrics

from ..training import stub_loop

pytestmark = pytest.mark.usefixtures("toy_configs", "traced_once")

SMALL = [*toy_runs.SMALL, "model.depth=1"]  # With no cache, every process compiles for itself.
TRAIN = "-m", "rtsjax.train"
STUB = "-m", "tests.training.stub_loop"
ENDLESS = "total_steps=1e9", "checkpoint.every_updates=20"


@contextlib.contextmanager
def pair(arguments, slurm=False, second=(), devices=1, program=TRAIN):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    with contextlib.ExitStack() as stack:
        children = []
        for rank in range(2):
            own = {"coordinator": f"127.0.0.1:{port}", "processes": 2, "rank": rank}
            keys, env = [f"distributed.{key}={value}" for key, value in own.items()], {}
            if slurm:
                found = {"JOB_ID": 1, "STEP_NODELIST": "127.0.0.1", "NTASKS": 2, "PROCID": rank}
                keys, env = [], {f"SLURM_{key}": str(value) for key, value in found.items()}
                env |= {"SLURM_LOCALID": str(rank), "JAX_COORDINATOR_PORT": str(port)}
                env |= {"JAX_COORDINATOR_BIND_ADDRESS": own["coordinator"]}
            child = subprocess.Popen(
                [sys.executable, *program, *arguments, *keys, *second * rank],
                env=os.environ | env | {"JAX_NUM_CPU_DEVICES": str(devices)},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            children.append(stack.enter_context(child))
            stack.callback(child.kill)
        yield children


def ending(child, timeout=300):
    shown = child.communicate(timeout=timeout)[0]
    print(shown)
    return child.returncode, shown


def wait_for(children, path):
    deadline = time.monotonic() + 300
    while not any(path.parent.glob(path.name)):
        assert time.monotonic() < deadline
        assert all(child.poll() is None for child in children), children[0].stdout.read()
        time.sleep(0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    "bridged", [False, True], ids=["curriculum-explicit", "bridged-league-slurm"]
)
def test_two_processes_make_the_updates_of_one_with_two_devices(tmp_path, bridged):
    one, two = tmp_path / "one", tmp_path / "two"
    extra = ["env=toy_engine", f"env.folder={tmp_path}", "algo=impala", "eval.games=4"]
    extra += ["league=pfsp", "league.league_exploiters=0", "league.main_share=0.5"]
    extra += ["league.phase_updates=1", "league.min_games=1"]
    staged = ["env=ladder", "curriculum.stages.1.learning_rate=0.01"]
    arguments = [*SMALL, f"total_steps={4 * STEPS}", *(extra if bridged else staged)]
    assert train.main([*arguments, f"run_dir={one}", "devices=2"]) == 0
    if not bridged:  # The two take over its games in progress.
        assert train.main([*arguments, f"run_dir={two}", "devices=2", "max_minutes=1e-6"]) == 0
    with pair([*arguments, f"run_dir={two}"], slurm=bridged) as children:
        assert [ending(child)[0] for child in children] == [0, 0]
    assert train.main([*arguments, f"run_dir={two}"]) == 0  # One restores what two have saved.
    assert len(figures(one)) == 4
    if bridged:  # Two learners take turns, each on engines of its own.
        assert [row["league/members"] for row in figures(one)] == [5, 6, 7, 8]
        assert not any(row["games_lost"] for row in figures(one))
    chex.assert_trees_all_close(figures(two), figures(one), rtol=1e-4, atol=1e-7)
    chex.assert_trees_all_close(rtsjax.load(two).params, rtsjax.load(one).params, atol=1e-5)


@pytest.mark.slow
def test_when_one_dies_the_other_ends_and_one_process_resumes(tmp_path):
    arguments = [f"run_dir={tmp_path}", *ENDLESS]
    with pair([*arguments, "distributed.heartbeat=4"], program=STUB) as children:
        wait_for(children, tmp_path / "checkpoints" / "*0")
        children[0].kill()
        status, shown = ending(children[1])
    assert status != 0
    assert "Traceback" not in shown
    saved = max(int(path.name) for path in tmp_path.glob("checkpoints/*0"))
    assert stub_loop.command([*arguments, f"total_steps={(saved + 1) * stub_loop.STEPS}"]) is None
    assert [row["param_norm"] for row in read_metrics(tmp_path)] == list(range(1, saved + 2))


def test_an_error_that_tells_of_a_lost_process_is_explained(monkeypatch, capsys):
    monkeypatch.setattr("jax.distributed.is_initialized", lambda: True)
    monkeypatch.setattr(os, "_exit", sys.exit)
    with pytest.raises(SystemExit, match="2"), distributed.exit_on_lost_peer():
        raise ValueError("Gloo all-reduce failed: Connection closed by peer\nand so on")
    cause, advice = capsys.readouterr().err.splitlines()
    assert cause.endswith("closed by peer") and "another one died" in advice


# The victim dies while the other waits for its part of a checkpoint, fails or has just finished.
LAST_ACT = """
import os, sys, threading, jax
from rtsjax import UserError, cli, config
from rtsjax.runtime import distributed

def command(arguments):
    values = config.plain(config.parse(arguments))
    keys = config.take_group(values, "distributed")
    with distributed.joined(distributed.Distributed(**keys)):
        dies = keys["rank"] == values["victim"]
        if values["act"] == "saving":
            from pathlib import Path
            import orbax.checkpoint as ocp
            from rtsjax.store.checkpoints import Checkpoints

            if dies:
                ocp.CompositeCheckpointHandler.finalize = lambda *_: threading.Event().wait()
            with Checkpoints(Path(values["run_dir"]), 2) as checkpoints:
                checkpoints.save(1, {}, {}, None)
                distributed.gather(None)
                if dies:
                    os._exit(9)
        if dies:
            os._exit(9)
        if values["act"] == "failing":
            raise UserError("No map.")

sys.exit(cli.Command(command, "")())
"""


@pytest.mark.slow
@pytest.mark.parametrize(("victim", "act"), [(0, "saving"), (1, "failing"), (1, "finished")])
def test_a_death_ends_the_other_whatever_it_was_doing(tmp_path, victim, act):
    arguments = f"victim={victim}", f"act={act}", f"run_dir={tmp_path}", "distributed.heartbeat=4"
    with pair(arguments, program=("-c", LAST_ACT)) as children:
        assert ending(children[victim])[0] == 9
        status, shown = ending(children[1 - victim], timeout=30)
    assert status != 0
    assert not any(text in shown for text in ("Traceback", "free space"))
    assert ("error: No map." in shown) == (act == "failing")


def test_two_resume_the_run_of_one_and_a_signal_to_either_saves_and_stops_both(tmp_path):
    arguments = [f"run_dir={tmp_path}", *ENDLESS]
    assert stub_loop.command([*arguments, f"total_steps={stub_loop.STEPS}"]) is None
    with pair(arguments, devices=2, program=STUB) as children:
        wait_for(children, tmp_path / "checkpoints" / "*0")
        children[1].terminate()
        for status, shown in map(ending, children):
            assert status == 128 + signal.SIGTERM
            assert "after update 1." in shown
            assert "4 x cpu" in shown
    assert (tmp_path / "checkpoints" / str(read_metrics(tmp_path)[-1]["update"])).is_dir()


@pytest.mark.slow
def test_an_engine_that_fails_in_one_saves_and_stops_both(tmp_path):
    run, bridged = tmp_path / "run", ["env=toy_engine", f"env.folder={tmp_path}", "algo=impala"]
    arguments = [*SMALL, *bridged, f"run_dir={run}", "total_steps=1e9"]
    arguments += ["checkpoint.every_updates=2"]
    with pair(arguments, second=["env.engines.max_failures=1"]) as children:
        wait_for(children, run / "curves.svg")
        workers(psutil.Process(children[1].pid))[0].kill()
        for status, shown in map(ending, children):
            assert status == 2
            assert "Killed" in shown.rpartition("error: ")[2]
    assert (run / "checkpoints" / str(read_metrics(run)[-1]["update"])).is_dir()


@pytest.mark.slow
def test_a_bug_in_the_first_ones_evaluation_saves_and_stops_both(tmp_path):
    arguments = f"run_dir={tmp_path}", "evaluate_every=2", "broken_evaluation=true"
    with pair(arguments, program=STUB) as children:
        for status, shown in map(ending, children):
            assert status != 0
            assert "KeyError" in shown and "at update 2." in shown
    assert (tmp_path / "checkpoints" / "2").is_dir()


@pytest.mark.parametrize(
    ("variables", "gpus"),
    [
        ("SLURM_GPUS_PER_TASK=1 CUDA_VISIBLE_DEVICES=3", [0]),
        ("SLURM_GPUS_PER_TASK=1", [0]),
        ("SLURM_GPUS_PER_TASK=a100:2 CUDA_VISIBLE_DEVICES=2,3", [0, 1]),
        ("CUDA_VISIBLE_DEVICES=GPU-1f2e", [0]),  # --gpu-bind=single:1
        ("ROCR_VISIBLE_DEVICES=1", [0]),
        ("CUDA_VISIBLE_DEVICES=0,1,2,3", [1]),  # --gpus-per-node=4
        ("SLURM_GPUS_PER_TASK=2 CUDA_VISIBLE_DEVICES=0,1,2,3", [2, 3]),  # --gpu-bind=none
        ("CUDA_VISIBLE_DEVICES=0 JAX_LOCAL_DEVICE_IDS=2", None),
        ("", None),
    ],
)
def test_the_second_task_of_a_node_takes_gpus_that_it_sees(variables, gpus):
    given = dict(each.split("=") for each in variables.split())
    assert distributed.task_gpus(given | {"SLURM_LOCALID": "1"}) == gpus


SHOW_GPUS = """
import jax
from rtsjax.runtime import distributed

with distributed.joined(distributed.Distributed()):
    print("JAX may use GPUs", [jax.config.values["jax_cuda_visible_devices"]])
"""


@pytest.mark.slow
def test_with_one_gpu_per_task_jax_is_given_that_gpu(monkeypatch):
    monkeypatch.setenv("SLURM_GPUS_PER_TASK", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    with pair([], slurm=True, program=("-c", SHOW_GPUS)) as children:
        for status, shown in map(ending, children):
            assert status == 0
            assert "JAX may use GPUs ['0']" in shown


@pytest.mark.slow
def test_a_port_in_use_and_a_process_that_never_comes_are_named(tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        keys = f"coordinator={address} processes=2 rank=0 timeout=1".split()
        arguments = [*SMALL, f"run_dir={tmp_path}", *(f"distributed.{key}" for key in keys)]
        assert train.main(arguments) == 2
        assert f"cannot listen at distributed.coordinator={address}" in capsys.readouterr().err
    command = [sys.executable, "-m", "rtsjax.train", *arguments]
    alone = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert alone.returncode
    assert f"other processes at {address}, for up to distributed.timeout=1 " in alone.stdout


@pytest.mark.slow
@pytest.mark.parametrize(("second", "named"), [(["seed=1"], "differ in seed"), ([], "not empty")])
def test_a_mistake_in_one_stops_both(tmp_path, second, named):
    (tmp_path / "thesis.txt").touch()
    with pair([f"run_dir={tmp_path}"], second=second, program=STUB) as children:
        for status, shown in map(ending, children):
            assert status == 2
            assert named in shown.splitlines()[-1]


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ("rank=1", "distributed.coordinator"),
        ("rank=2 processes=2 coordinator=127.0.0.1:1", "distributed.rank"),
        ("rank=0 processes=2 coordinator=127.0.0.1", "HOST:PORT"),
        ("rank=0 processes=2 coordinator=127.0.0.1:99999", "port"),
        ("timeout=0", "distributed.timeout"),
        ("heartbeat=0", "distributed.heartbeat"),
    ],
)
def test_a_bad_address_or_rank_is_refused_before_any_waiting(keys, named, capsys):
    assert train.main([*SMALL, *(f"distributed.{key}" for key in keys.split())]) == 2
    assert named in capsys.readouterr().err
