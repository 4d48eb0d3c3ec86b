import io
import os
import tarfile
import threading
from contextlib import closing

import pytest

from envs_native.orbitwars.bot_process import BotProcess, Failure, locate
from rtsjax import UserError

SEEN = {"planets": [[7, 0, 1.0, 2.0, 1.0, 10, 1]], "comets": [{"path_index": 4}]}


def start(folder, source, seed=0, overage=60.0):
    (folder / "main.py").write_text(source)
    return closing(BotProcess(locate(folder, folder / "unused"), seed, overage, threading.Event()))


def test_a_bot_is_loaded_as_on_kaggle(tmp_path):
    (tmp_path / "sibling.py").write_text("SHIPS = 5")
    source = f"""
import os, sys, numpy, sibling
from kaggle_environments.envs.orbit_wars.orbit_wars import Planet
print("loading")
def agent(obs): raise AssertionError
def last(obs, config):
    print("chatter", flush=True), os.write(1, b"more"), os.write(2, b"x" * 200_000)
    assert "__file__" not in globals() and {str(tmp_path)!r} not in sys.path
    assert obs.planets is obs["planets"] and config.actTimeout == 1
    return [(Planet(*obs.planets[0]).id, numpy.float32(obs.comets[0].path_index), sibling.SHIPS)]
"""
    with start(tmp_path, source) as bot:
        assert bot.act(SEEN, {"actTimeout": 1}) == [[7, 4.0, 5]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bot_saved_on_windows_plays(tmp_path, encoding):
    file = tmp_path / "my bot.py"
    file.write_bytes("def agent(obs):\r\n    return [[7, 0.5, len('é')]]\r\n".encode(encoding))
    with closing(BotProcess(locate(file, tmp_path / "unused"), 0, 60.0, threading.Event())) as bot:
        assert bot.act(SEEN, {"actTimeout": 1}) == [[7, 0.5, 1]]


def test_a_bot_is_seeded_and_starts_afresh(tmp_path):
    source = "import random, numpy\n"
    source += "agent = lambda obs: [[random.random(), numpy.random.rand(), hash('a')]]"
    moves = []
    for seed in (1, 1, 2):
        with start(tmp_path, source, seed) as bot:
            moves += bot.act(SEEN, {"actTimeout": 1})
    assert moves[0] == moves[1]
    assert not set(moves[0]) & set(moves[2])


@pytest.mark.parametrize(
    ("source", "status", "text"),
    [
        ("def agent(obs): return obs['moons']", "ERROR", "KeyError: 'moons' (main.py, line 1)"),
        ("def agent(obs) pass", "ERROR", "SyntaxError"),
        ("x = 1", "ERROR", "defines no function"),
        ("import sys\ndef agent(obs): sys.exit(3)", "ERROR", "SystemExit: 3"),
        ("import os\ndef agent(obs): os.write(2, b'oh'); os._exit(7)", "ERROR", "status 7. oh"),
        ("def agent(obs): return 'north'", "INVALID", "north"),
        ("def agent(obs): return [[0, 1]]", "INVALID", "[[0, 1]]"),
        ("def agent(obs): return [[0, float('inf'), 1]]", "INVALID", "inf"),
        ("def agent(obs): return [[0, 10**400, 1]]", "INVALID", "[[0, 1000"),
        ("def agent(obs): return [[0, 0, 1]] * 10_001", "INVALID", "the limit is 10,000"),
    ],
)
def test_failures_carry_the_bots_own_words(tmp_path, source, status, text):
    with start(tmp_path, source) as bot, pytest.raises(Failure) as caught:
        bot.act(SEEN, {"actTimeout": 1})
    assert caught.value.status == status
    assert text in str(caught.value)


def test_slow_turns_use_up_overage(tmp_path):
    source = "import time\ndef agent(obs):\n time.sleep(0.02)\n"
    source += " return [[0, obs.remainingOverageTime, 0]]"
    with start(tmp_path, source) as bot:
        first, second = (bot.act(SEEN, {"actTimeout": 0.01})[0][1] for _ in range(2))
    assert first == 60
    assert second <= 59.99


def test_a_hanging_bot_times_out_and_leaves_no_process(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    source = f"""
import os, time
def agent(obs):
    if not obs.get("hang"):
        os.open({str(pipe)!r}, os.O_WRONLY)
        return [] if os.fork() else time.sleep(1000)
    time.sleep(1000)
"""
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with start(tmp_path, source, overage=0) as bot:
        bot.act(SEEN, {"actTimeout": 60})
        with pytest.raises(Failure) as caught:
            bot.act({"hang": True}, {"actTimeout": 0})
    assert caught.value.status == "TIMEOUT"
    os.set_blocking(reader, True)
    assert os.read(reader, 1) == b""  # The pipe ends once the bot and its child are both gone.
    os.close(reader)


@pytest.mark.parametrize(
    ("name", "message"), [("../main.py", "Cannot unpack"), ("a.py", "no main")]
)
def test_bad_archives_are_refused(tmp_path, name, message):
    with tarfile.open(tmp_path / "bot.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    with pytest.raises(UserError, match=message):
        locate(tmp_path / "bot.tar.gz", tmp_path / "scratch")
    assert not (tmp_path / "main.py").exists()


def test_the_stand_in_for_the_engine_equals_the_engine(tmp_path):
    source = """
import sys
stand_in = sys.modules["kaggle_environments.envs.orbit_wars.orbit_wars"]
from kaggle_environments.envs.orbit_wars.orbit_wars import distance
def agent(obs):
    engine = sys.modules[stand_in.__name__]
    assert engine is not stand_in
    for name, own in vars(stand_in).items():
        if not name.startswith("__"):
            real = getattr(engine, name)
            assert getattr(own, "_fields", own) == getattr(real, "_fields", real), name
    return [[0, distance((0, 0), (3, 4)), 0]]
"""
    with start(tmp_path, source) as bot:
        assert bot.act(SEEN, {"actTimeout": 60}) == [[0, 5, 0]]
