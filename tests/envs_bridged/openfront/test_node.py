import contextlib
import gzip
import io
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from envs_bridged.openfront import node, source
from envs_bridged.openfront.engine import OpenFrontBackend
from envs_bridged.openfront.simulation import (
    LobbySettings,
    SceneSizes,
    Simulation,
    scene_fields,
    start_info,
    username,
)
from envs_native.openfront.scene import BOT, HUMAN, NATION, NOBODY, ORDER
from rtsjax.base.errors import EngineError

# What went to the worker and what came back, in a game on our own map. The test of it on the
# engine leaves a new one in its temporary folder.
TRACE = Path(__file__).with_name("trace.json.gz")
SPAWN, EXPAND, WAIT = ("spawn", {"x": 84, "y": 44}), ("expand", {}), ("wait", {})


def same(first, second):
    return all(np.array_equal(first[name], second[name]) for name in first)


@pytest.fixture
def fake(tmp_path, monkeypatch):
    """A folder that passes for the checkout, and a script on the PATH that passes for Node."""
    for folder in ("src/core", "node_modules/esbuild", "node_modules/zod"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "node").write_text("#!/bin/sh\necho v20.1.0\n")
    (tmp_path / "node").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("OPENFRONT_DIR", str(tmp_path))
    return tmp_path


@pytest.fixture
def unused(islands, tmp_path, monkeypatch):
    """A checkout for which no Node is running yet."""
    for entry in islands.iterdir():
        (tmp_path / entry.name).symlink_to(entry)
    monkeypatch.setenv("OPENFRONT_DIR", str(tmp_path))
    return tmp_path


def test_the_checkout_is_named_by_the_environment(fake, monkeypatch):
    assert node.checkout() == fake
    for folder, message in [
        ("", f"Set OPENFRONT_DIR .* {source.PINNED}"),
        (fake / "nowhere", "nowhere is not a folder"),
        (fake / "src", "not a checkout of OpenFront"),
    ]:
        monkeypatch.setenv("OPENFRONT_DIR", str(folder))
        with pytest.raises(EngineError, match=message):
            node.checkout()


def test_missing_packages_are_named(fake):
    (fake / "node_modules/esbuild").rmdir()
    with pytest.raises(EngineError, match=r"packages are not installed.*npm ci"):
        node.checkout()


def test_an_old_or_missing_node_is_named(fake):
    (fake / "node").write_text("#!/bin/sh\necho v16.3.0\n")
    with pytest.raises(EngineError, match=r"too old: it is v16\.3\.0.* Node 20"):
        node.checkout()
    (fake / "node").unlink()
    with pytest.raises(EngineError, match="Node is not installed"):
        node.checkout()


def test_a_node_that_crashes_is_quoted(fake):
    script = '#!/bin/sh\n[ "$1" = --version ] && echo v22.0.0 && exit\necho No memory >&2\nexit 3\n'
    (fake / "node").write_text(script)
    with pytest.raises(EngineError, match=r"status 3\.\nNo memory"):
        node.connect()


def test_workers_need_no_jax():
    code = "import sys, envs_bridged.openfront.replays.records; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[3])


def test_start_info_follows_the_seats_and_has_no_null_timer():
    alone = start_info(LobbySettings(minutes=0), 1, [False, True], ["", "runs/é:1"])
    assert alone["players"] == [{"clientID": "seat0001", "username": "runs_e_1", "clanTag": None}]
    assert alone["config"]["gameType"] == "Singleplayer" and "maxTimerValue" not in alone["config"]
    pair = start_info(LobbySettings(minutes=5), 2, [True, True])
    assert (pair["config"]["gameType"], pair["config"]["maxTimerValue"]) == ("Private", 5)
    assert alone["gameID"] != pair["gameID"]
    assert [username(name) for name in ("", " a ", "x" * 40)] == ["___", "a__", "x" * 27]


def short_game(start, orders):
    backend = OpenFrontBackend(
        LobbySettings(bots=3, nations=1, minutes=1), SceneSizes(8, 4), ticks=20
    )
    backend = pickle.loads(pickle.dumps(backend))
    backend.start()
    frames = [backend.reset(start(humans=[True, False]))]
    frames += [backend.step(orders(each, WAIT)._asdict()) for each in (SPAWN, EXPAND, WAIT)]
    backend.close()
    return frames


def test_the_trace_is_what_the_worker_says(unused, monkeypatch, start, orders):
    if source.commit_of(unused) != source.PINNED:
        pytest.skip("The trace is of the pinned commit's rules.")
    trace, launch = {"sent": b"", "received": b""}, node._launch

    def tap(pipe, method, key):
        def call(data):
            count = getattr(pipe, method)(data)
            trace[key] += data
            return count

        return mock.Mock(wraps=pipe, **{method: call})

    def tapped(code):
        process = (child := launch(code)).process
        process.stdin = tap(process.stdin, "write", "sent")
        process.stdout = tap(process.stdout, "readinto", "received")
        return child

    monkeypatch.setattr(node, "_launch", tapped)
    short_game(start, orders)
    text = {key: data.decode("latin-1") for key, data in trace.items()}
    (unused / TRACE.name).write_bytes(gzip.compress(json.dumps(text).encode(), mtime=0))
    assert json.loads(gzip.decompress(TRACE.read_bytes())) == text


def test_a_recorded_trace_plays_without_node(fake, monkeypatch, start, orders):
    trace = json.loads(gzip.decompress(TRACE.read_bytes()))
    sent, received = (trace[key].encode("latin-1") for key in ("sent", "received"))
    process = mock.Mock(stdout=io.BytesIO(received))
    child = mock.Mock(process=process, status=lambda: 0 if child.close.called else None)
    monkeypatch.setattr(node, "_launch", lambda _: contextlib.closing(child))
    frames = short_game(start, orders)
    assert b"".join(call.args[0] for call in process.stdin.write.call_args_list) == sent
    child.close.assert_called_once()
    for each in frames:
        for name, field in scene_fields(2, 8, 4, (24, 48)).items():
            assert (each[name].shape, each[name].dtype) == (field.shape, field.dtype)
    assert [(f["spawning"], f["tick"]) for f in frames] == [(1, 0), (0, 0), (0, 20), (0, 40)]
    placed, spawned, expanded, _ = frames
    assert placed["kind"].tolist() == [NOBODY, HUMAN, NOBODY, NATION, BOT, BOT, BOT, NOBODY]
    assert placed["may"][:, 0].tolist() == [1 << ORDER["spawn"], 1 << ORDER["wait"]]
    assert placed["tiles"].tolist() == [0, 0, 0, 52, 52, 52, 52, 0]
    assert spawned["tiles"][1] == 52 < expanded["tiles"][1] and spawned["owner"][11, 21] == 1


def test_games_in_one_process_share_no_map_and_repeat_exactly(checkout, orders):
    def play(attack_seed):
        info = start_info(LobbySettings(bots=4, nations=3), 7, [True])
        with Simulation(info, ["seat0000"], attack_seed=attack_seed) as game:
            assert not game.tiles().any()
            game.place()
            game.spawn(orders(SPAWN))
            for _ in range(5):
                scene = game.step(orders(EXPAND), 20)
            return scene._asdict() | {"all": game.tiles()}

    with ThreadPoolExecutor(4) as threads:
        first, reseeded, again, own_seed = threads.map(play, [None, 5, None, 123])
    assert same(first, again) and same(first, own_seed) and not same(first, reseeded)


@pytest.mark.parametrize("humans", [[True], [True, True, True], [False], []])
@pytest.mark.parametrize("order", [SPAWN, ("spawn", {"x": 124, "y": 44}), WAIT])
def test_every_seat_spawns_whatever_it_orders(backend, start, orders, humans, order):
    placed = backend.reset(start(humans=humans))
    assert placed["spawning"] and np.count_nonzero(placed["tiles"]) == 4
    scene = backend.step(orders(*[order] * len(humans))._asdict())
    assert (scene["spawning"], scene["tick"]) == (False, 0)
    assert (scene["tiles"][1 : 1 + len(humans)] > 26).tolist() == humans


def test_a_step_stops_at_the_win(backend, start, orders):
    backend.ticks = 5000
    backend.reset(start())
    backend.step(orders(SPAWN)._asdict())
    scene = backend.step(orders(WAIT)._asdict())
    assert 600 <= scene["tick"] < 610 and scene["winner"] == scene["tiles"].argmax()


def test_humans_without_a_seat_follow_the_seats(islands):
    info = start_info(LobbySettings(bots=1, nations=1), 0, [True] * 3, ["Ann", "Bob", "Cyd"])
    with Simulation(info, [None, "seat0001"]) as game:
        hashes = game.play([[]] * 11)
        assert [turn for turn, value in enumerate(hashes) if value is not None] == [0, 10]
        named = [(player.row, player.name) for player in game.players()]
        assert named[:4] == [(2, "Bob"), (3, "Ann"), (4, "Cyd"), (5, "Côte")]
        assert game.scene().kind.tolist() == [NOBODY, NOBODY, HUMAN, HUMAN, HUMAN, NATION, BOT]
        assert game.time_ticks([[]] * 50) >= 0 and game.record()["info"]["num_turns"] == 61


@pytest.mark.parametrize(
    "setup, sizes, message",
    [
        (LobbySettings("atlantis"), None, r'no map "atlantis"\. It has .*onion'),
        (LobbySettings("world"), None, r"map4x\.bin has 100 bytes, but its manifest says 192x96"),
        (LobbySettings("asia"), None, r"Cannot read .*manifest\.json"),
        (LobbySettings(difficulty="Gentle"), None, r"config\.difficulty.*Easy"),
        (LobbySettings(), SceneSizes(rows=5), "needs 12 rows"),
        (LobbySettings(), SceneSizes(cells=(24, 24)), "at least 24x48 cells"),
    ],
)
def test_a_game_that_cannot_start_says_why(islands, setup, sizes, message):
    with pytest.raises(EngineError, match=message):
        Simulation(start_info(setup, 0, [True]), ["seat0000"], sizes)


def test_an_engine_error_is_reported_and_spares_other_games(islands):
    info = start_info(LobbySettings(bots=1), 0, [True])
    with Simulation(info, []) as broken, Simulation(info, []) as other:
        with pytest.raises(EngineError, match="The engine failed"):
            broken.play([[{"type": "dance", "clientID": "seat0000"}]])
        assert other.play([[]]) == [other.record()["turns"][0]["hash"]]


def test_node_ends_with_its_last_game_or_its_pipe_and_starts_again(unused):
    info = start_info(LobbySettings(bots=1), 0, [True])
    with Simulation(info, []) as first:
        worker = node.connect()
        worker.release()
        assert os.getpgid(worker.child.process.pid) != os.getpgrp()  # Ctrl-C is for its parent.
        assert len(first.play([[]])) == 1
        worker.child.process.stdin.close()
        assert worker.child.status(10) == 0
        with pytest.raises(EngineError, match="Node ended"):
            first.scene()
        with Simulation(info, []):
            worker = node.connect()
            worker.release()
            assert worker.child.status() is None
        assert worker.child.status() is not None
