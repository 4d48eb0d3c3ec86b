"""What needs no cluster, and the command that runs `on_two_nodes.py` where Ray may be started."""

import dataclasses
import importlib.util
import os
import socket
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

import rtsjax
from benchmarks.cluster import loopback
from envs_bridged.callback import _workers
from envs_bridged.engine import Engines
from envs_bridged.workers.actor import Changes
from envs_bridged.workers.process import InlineWorker
from rtsjax import train
from rtsjax.base import cluster
from rtsjax.base.errors import UserError
from rtsjax.policy import Policy
from rtsjax.training.presets import train_config

pytestmark = pytest.mark.usefixtures("toy_configs")
ADDRESS = "127.0.0.1:1"  # No test here gets as far as connecting.


@pytest.mark.slow
def test_on_two_nodes():
    try:
        isolating = loopback.isolating()
    except UserError as error:
        pytest.skip(str(error))
    if not importlib.util.find_spec("ray"):  # Where pip cannot install it, that skips already.
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Ray is not installed.")
    tests = Path(__file__).with_name("on_two_nodes.py")
    command = [*isolating, sys.executable, "-m", "pytest", "-x", "--durations=0", tests]
    subprocess.run(command, cwd=tests.parents[2], check=True, timeout=900)


@pytest.mark.parametrize("address", ["local", "auto", "ray://head:10001", "head", "head:0", ""])
def test_only_a_host_and_port_are_taken_so_ray_never_starts_a_cluster(address):
    with pytest.raises(UserError, match="must be the head node's HOST:PORT"):
        Engines(ray=address)


def test_engines_in_the_trainer_are_on_no_cluster():
    with pytest.raises(UserError, match=r"Leave out env\.engines\.ray"):
        Engines(workers=0, ray=ADDRESS)


def test_the_extra_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    assert train.main(["env=toy_engine", f"env.engines.ray={ADDRESS}", f"run_dir={tmp_path}"]) == 2
    assert "rtsjax[ray]" in capsys.readouterr().err
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"


@pytest.fixture
def nodes(monkeypatch):
    """What Ray lists, by name."""
    found = {}

    def listed():
        for name, (cpus, lives) in found.items():
            state = {"Alive": lives, "Resources": {"CPU": cpus} if cpus else {}}
            yield {"NodeID": name, "NodeManagerAddress": name, "NodeManagerHostname": name} | state

    monkeypatch.setattr(cluster, "join", lambda _: SimpleNamespace(nodes=listed))
    monkeypatch.setattr(cluster, "_actors", Counter())
    monkeypatch.setattr(cluster, "_lost_at", {})
    return found


def test_workers_go_to_nodes_by_their_cpus_and_not_to_one_just_lost(nodes):
    nodes.update(trainer=(0, True), small=(2, True), large=(6, True), dead=(64, False))
    assert _workers(Engines(ray=ADDRESS), games=64, sharing=2) == 4
    assert Counter(cluster._choose_node(ADDRESS)[1] for _ in range(8)) == {"small": 2, "large": 6}
    cluster._lost_at["large"] = time.monotonic()
    assert {cluster._choose_node(ADDRESS)[1] for _ in range(8)} == {"small"}


def test_groups_overlap_once_engines_are_on_another_machine(nodes):
    def groups(games):
        return rtsjax.make("toy_engine", engines={"ray": ADDRESS}).overlapping_groups(games)

    nodes[socket.gethostname()] = 4, True
    assert groups(8) == 1
    nodes["another"] = 4, True
    assert [groups(8), groups(7)] == [2, 1]


def test_too_few_cpus_are_a_warning_and_none_an_error(nodes, monkeypatch, caplog):
    env = rtsjax.make("toy_engine", engines={"ray": ADDRESS, "workers": 3})
    nodes.update(trainer=(0, True))
    with pytest.raises(UserError, match="has no node with a CPU"):
        env.check()
    nodes.update(small=(2, True))
    monkeypatch.setattr("envs_bridged.workers.pool.ActorWorker", InlineWorker)
    monkeypatch.setattr("toy_engine.Marks.close", lambda _: None)
    env.check()
    assert "workers=3, but the Ray cluster has 2 CPUs" in caplog.text


def test_only_the_words_that_changed_travel():
    theirs = np.arange(4 * 25, dtype=np.uint32).reshape(4, 25)
    ours, new = theirs.copy(), theirs.copy()
    new[[1, 3, 3], [0, 7, 24]] = 0, 2**32 - 1, 5
    changes = Changes.between(theirs[1::2], new[1::2])
    assert (len(changes.changed), len(changes.values)) == (7, 12)  # 50 bits, and three words.
    changes.apply(ours[1::2])
    np.testing.assert_array_equal(ours, new)


def test_a_stored_run_names_no_cluster_unless_the_command_does(tmp_path, monkeypatch):
    keys = [f"env.engines.{key}" for key in (f"ray={ADDRESS}", "workers=999", "timeout=7")]
    config, env = train_config(["env=toy_engine", *keys, f"run_dir={tmp_path}"])
    stored = dataclasses.asdict(config)
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(stored | {"format_version": 1}))
    monkeypatch.setattr("rtsjax.training.resuming.has_progress", lambda _: True)
    local = Engines(timeout=7)

    assert Policy("run", None, env.spec, stored).make_env().engines == local
    assert train_config([f"run_dir={tmp_path}"], resume=True)[1].engines == local
    assert train_config([f"config={tmp_path}"])[1].engines == local
    assert train_config([f"run_dir={tmp_path}", *keys], resume=True)[1].engines == env.engines
