"""Tests on a real Ray cluster. `test_cluster.py` runs them in a network namespace of their own."""

import contextlib
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import chex
import psutil
import pytest
import shows
from toy import ToyEngine

from benchmarks.cluster.loopback import ADDRESS, HEAD, LoopbackCluster
from benchmarks.soak import alive
from envs_bridged.engine import Engines
from rtsjax import train
from rtsjax.base import cluster
from rtsjax.base.errors import UserError
from rtsjax.imitation.collection import DemoCollector
from rtsjax.imitation.presets import imitate_config
from rtsjax.store.metrics import read_metrics
from tests.envs_bridged.test_bridge import Table

pytestmark = pytest.mark.usefixtures("toy_configs")
SECOND = "127.0.0.2"


@pytest.fixture(scope="module")
def nodes():
    with LoopbackCluster(head_cpus=1) as nodes:
        nodes.add_node(cpus=1)
        yield nodes


@pytest.fixture(autouse=True)
def no_node_is_shunned():
    cluster._lost_at.clear()


def actors(nodes, host):
    found = []
    for process in nodes.processes(host):
        with contextlib.suppress(psutil.Error):
            found += [process] * "".join(process.cmdline()).startswith("ray::Host")
    return found


def families(nodes):
    """Every actor, and all that it has started."""
    found = [actor for host in nodes.nodes for actor in actors(nodes, host)]
    return found + [child for actor in found for child in actor.children(recursive=True)]


def test_an_address_where_nothing_listens_is_one_error(nodes, tmp_path, capfd):
    keys = "env=toy_engine", f"env.engines.ray={HEAD}:1", f"run_dir={tmp_path / 'run'}"
    assert train.main([*keys]) == 2
    [line] = capfd.readouterr().err.splitlines()
    assert f"Cannot join a Ray cluster at env.engines.ray={HEAD}:1" in line
    assert "refused" in line


def test_an_address_that_never_answers_is_given_up_on(nodes, monkeypatch):
    monkeypatch.setattr(cluster, "JOIN_SECONDS", 2)
    before = set(psutil.Process().children())
    with socket.create_server((HEAD, 0)) as silent, pytest.raises(UserError, match="in 2 s"):
        ToyEngine(Engines(ray=f"{HEAD}:{silent.getsockname()[1]}")).check()
    assert set(psutil.Process().children()) == before


def test_actors_play_the_games_of_local_workers_and_leave_nothing(nodes, tmp_path):
    local = Table(tmp_path, workers=0).reset()
    expected = [(local.step(), local.view) for _ in range(8)]
    on_sigterm = signal.getsignal(signal.SIGTERM)
    (tmp_path / "launches").touch()
    cluster.join(ADDRESS)
    table = Table(tmp_path, ray=ADDRESS).reset()
    with table.env:
        chex.assert_trees_all_equal([(table.step(), table.view) for _ in range(8)], expected)
        assert [len(actors(nodes, host)) for host in (HEAD, SECOND)] == [1, 1]
        family = families(nodes)
    assert len(family) == 2 * 3 + 4  # Actors, workers, reapers, and what the engines launched.
    assert not alive(family, seconds=10)
    assert (tmp_path / "closed").read_text() == "...."
    assert signal.getsignal(signal.SIGTERM) is on_sigterm


def test_a_hung_engine_and_a_frozen_actor_are_replaced(nodes, tmp_path, caplog):
    caplog.set_level(logging.WARNING, "rtsjax")
    table = Table(tmp_path, ray=ADDRESS, timeout=1.5).reset()

    def recovers():
        lost = table.step().fault
        assert lost.tolist() in ([True, True, False, False], [False, False, True, True])
        table.step()
        assert table.step().valid[lost].all()

    with table.env:
        (tmp_path / "hang").touch()
        recovers()
        assert "toy_engine.py" in caplog.text  # Where it was stuck.
        assert "no answer in 1.5 s (env.engines.timeout)" in caplog.text
        [frozen] = actors(nodes, SECOND)
        family = [frozen, *frozen.children(recursive=True)]
        frozen.suspend()
        recovers()
        assert f"{SECOND} was silent for 1.5 s" in caplog.text
        assert not alive(family, seconds=20)


def test_replays_are_decoded_with_no_shared_files_and_outlast_a_decoder(
    nodes, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # On the nodes, these relative paths lead nowhere.
    shows.write(Path("replays/a.json"), [2, 3], [[1, 2], [0, 1], [1, 0]], [[0, 2]])
    shows.write(Path("replays/b.json"), [3, 5], [[2, 4]] * 5, [[1, 1]] * 2)
    Path("replays/bad.json").write_text("{}")

    def collect(cache, key):
        keys = ["env=shows.FieldEngine", "data=replays", f"env.folder={tmp_path}", key]
        collector = DemoCollector(*imitate_config(keys))
        games = collector.collect(Path(cache))
        return {path.name: path.read_bytes() for path in Path(cache).iterdir()}, collector, games

    def kill_a_decoder():
        while not (found := [actor for actor in actors(nodes, SECOND) if scratch_of(actor)]):
            time.sleep(0.02)
        scratch.append(scratch_of(found[0]))
        found[0].kill()

    def scratch_of(actor):
        with contextlib.suppress(psutil.Error):
            words = [word for child in actor.children() for word in child.cmdline()]
            return next((Path(word) for word in words if "rtsjax-decoder-" in word), None)

    scratch = []
    expected, _, _ = collect("here", "workers=1")
    threading.Thread(target=kill_a_decoder, daemon=True).start()
    files, collector, games = collect("there", f"env.engines.ray={ADDRESS}")
    assert files == expected
    assert sorted(game.steps for game in games) == [3, 5]
    assert collector.skipped == [f"{Path('replays/bad.json')} lists no cells."]
    assert not alive(families(nodes), seconds=10)
    assert [folder.exists() for folder in scratch] == [False]


def test_a_run_loses_only_a_lost_nodes_games_and_no_actor_outlasts_it(nodes, tmp_path):
    run, faults = tmp_path / "run", tmp_path / "faults"
    faults.mkdir()
    (faults / "launches").touch()
    keys = ["env=toy_engine", f"env.folder={faults}", f"env.engines.ray={ADDRESS}", "algo=impala"]
    keys += ["algo.games=8", "algo.rollout=12", "algo.minibatches=2", "model.width=8", "devices=1"]
    keys += ["model.depth=1", "eval.games=0", "total_steps=1e7", "env.engines.groups=2"]
    keys += [f"run_dir={run}"]

    def rows_after(condition):
        while not condition(rows := read_metrics(run)[:-1]):
            assert trainer.poll() is None
            time.sleep(0.1)
        return rows

    with subprocess.Popen([sys.executable, "-m", "rtsjax.train", *keys]) as trainer:
        try:
            rows_after(len)
            nodes.nodes.pop(SECOND).close()
            rows = rows_after(lambda rows: any(row["games_lost"] for row in rows[:-5]))
            assert len(actors(nodes, HEAD)) == 2
            family = families(nodes)
        finally:
            trainer.kill()
    assert [sum(row[key] for row in rows) for key in ("engine_restarts", "games_lost")] == [1, 4]
    assert len(family) == 2 * 3 + 8
    assert not alive(family, seconds=20)
    assert not families(nodes)


def test_a_node_with_another_version_is_named(nodes, tmp_path):
    """Ray puts our working folder first on an actor's path, so its egg-info would hide another."""
    (tmp_path / "sitecustomize.py").write_text(
        "from importlib import metadata\n"
        "real = metadata.version\n"
        "metadata.version = lambda name: '9.9' if name == 'rtsjax' else real(name)\n"
    )
    paths = os.pathsep.join([str(tmp_path), os.environ["PYTHONPATH"]])
    host = nodes.add_node(cpus=100, environment={"PYTHONPATH": paths})
    deadline = time.monotonic() + 60
    while cluster.cpus(ADDRESS) < 100:  # `ray start` may return before the head lists the node.
        assert time.monotonic() < deadline, "The node has not joined."
        time.sleep(0.1)
    with pytest.raises(UserError, match=rf"The Ray node {host} has rtsjax 9\.9\. Install rtsjax"):
        ToyEngine(Engines(ray=ADDRESS)).check()
