import json
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from envs_native.orbitwars.agent_files.process import BotProcess, Failure, locate
from envs_native.orbitwars.kaggle.episodes import write_episode
from envs_native.orbitwars.kaggle.verify import verify_replay
from envs_native.orbitwars.rules import Rules

ENGINE = "kaggle_environments.envs.orbit_wars.orbit_wars"
SEEN = {"player": 0, "planets": [[7, 0, 1.0, 2.0, 1.0, 10, 1]], "comets": [{"path_index": 4}]}


def start(folder, source, seed=0, overage=60.0):
    (folder / "main.py").write_text(source)
    with tempfile.TemporaryDirectory() as scratch:
        return closing(BotProcess(locate(folder, Path(scratch)), seed, overage, threading.Event()))


def ends(pid):
    """Whether a process is gone within a few seconds."""
    for _ in range(100):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False


@pytest.fixture
def no_extra(tmp_path_factory, monkeypatch):
    """A bot's process cannot import Kaggle's package."""
    folder = tmp_path_factory.mktemp("path")
    (folder / "kaggle_environments.py").write_text("raise ModuleNotFoundError")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


def test_a_bot_is_loaded_as_on_kaggle(tmp_path):
    (tmp_path / "sibling.py").write_text("SHIPS = 5")
    source = """
import copy, os, sys, numpy, sibling
from kaggle_environments.envs.orbit_wars.orbit_wars import Planet
print("loading")
def agent(obs): raise AssertionError
def last(obs, config):
    print("chatter", flush=True), os.write(1, b"more"), os.write(2, b"x" * 200_000)
    assert "__file__" not in globals() and os.path.dirname(config.__raw_path__) not in sys.path
    assert copy.deepcopy(obs).planets == obs.planets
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
        ("def agent(obs): return [7, 0.5, 1]", "INVALID", "[planet, angle, ships], not 7"),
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


HELPER = """
import os, subprocess, sys, time
command = [sys.executable, "-c", "import time; time.sleep(60)"]
helper = subprocess.Popen(command, start_new_session="DETACH" in os.environ)
def agent(obs):
    if obs.get("crash"):
        os._exit(1)
    return time.sleep(60) if obs.get("hang") else [[helper.pid, 0, os.getpid()]]
"""


@pytest.mark.parametrize(("order", "status"), [("hang", "TIMEOUT"), ("crash", "ERROR")])
def test_a_failed_bot_leaves_no_process_even_outside_its_group(
    tmp_path, monkeypatch, order, status
):
    monkeypatch.setenv("DETACH", "1")
    monkeypatch.delattr("select.select")  # On Windows it takes no pipes.
    with start(tmp_path, HELPER, overage=0) as bot:
        [[helper, _, own]] = bot.act(SEEN, {"actTimeout": 60})
        with pytest.raises(Failure) as caught:
            bot.act({order: True}, {"actTimeout": 0})
    assert caught.value.status == status
    assert ends(helper) and ends(own)


def test_a_hanging_bot_ends_when_the_command_is_killed(tmp_path, tmp_path_factory):
    (tmp_path / "main.py").write_text(HELPER)
    code = f"""
import os, pathlib, threading
from envs_native.orbitwars.agent_files.process import BotProcess
bot = BotProcess(pathlib.Path({str(tmp_path / "main.py")!r}), 0, 0, threading.Event())
print(bot.act({{}}, {{"actTimeout": 60}}), flush=True)
threading.Timer(0.1, os._exit, [0]).start()
bot.act({{"hang": True}}, {{"actTimeout": 60}})
"""
    temporary = tmp_path_factory.mktemp("temporary")
    options = {"cwd": Path(__file__).parents[4], "env": os.environ | {"TMPDIR": str(temporary)}}
    [[helper, _, own]] = json.loads(
        subprocess.check_output([sys.executable, "-c", code], **options)
    )
    assert ends(helper) and ends(own)


def test_a_bot_finds_its_files_as_on_the_ladder_and_changes_only_its_own_copy(tmp_path):
    (tmp_path / "size.txt").write_text("1")
    (tmp_path / "paths.json").write_text('{"size": "/kaggle_simulations/agent/size.txt"}')
    (tmp_path / "sibling.py").write_text("ROOT = '/kaggle_simulations'")
    source = """
import json, os, pathlib, subprocess, sys, sibling
def agent(obs, config):
    places = [
        "size.txt",
        "/kaggle_simulations/agent/size.txt",
        f"{sibling.ROOT}/agent/size.txt",
        os.path.join(os.sep, "kaggle_simulations", "agent", "size.txt"),
        json.load(open("paths.json"))["size"],
        pathlib.Path(config.__raw_path__).with_name("size.txt"),
    ]
    total = sum(int(open(place).read()) for place in places)
    child = [sys.executable, "-c", "print(open('/kaggle_simulations/agent/size.txt').read())"]
    total += int(subprocess.check_output(child))
    if obs.get("fail"):
        open("/kaggle_simulations/agent/absent")
    for name in ("size.txt", "/kaggle_simulations/agent/log.txt"):
        pathlib.Path(name).write_text("100")
    return [[7, 0, total]]
"""
    (tmp_path / "main.py").write_text(source)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with tempfile.TemporaryDirectory() as scratch:
        script = locate(tmp_path, Path(scratch))
        for _ in range(2):
            with closing(BotProcess(script, 0, 60, threading.Event())) as bot:
                assert bot.act(SEEN, {"actTimeout": 1}) == [[7, 0, 7]]
                with pytest.raises(Failure, match="'/kaggle_simulations/agent/absent'"):
                    bot.act({"fail": True}, {"actTimeout": 1})
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_odd_moves_are_saved_in_a_replay_that_verifies(tmp_path):
    source = "def agent(obs): return [[0, float('nan'), '3'], (0, 1, 2.5), [0, 0, 1, 7], {}]"
    with start(tmp_path, source) as bot:
        moves = bot.act(SEEN, {"actTimeout": 1})
    write_episode(file := tmp_path / "game.json", Rules(), 42, "ab", [[moves, []]])
    assert "all 2 steps match" in verify_replay(file)
    last = json.loads(file.read_text())["steps"][1][0]["observation"]
    assert (last["next_fleet_id"], last["planets"][0][5]) == (2, 10 - 3 - 2 + 3)


IMPORTS = f"""
import copy, importlib, importlib.util, kaggle_environments
import {ENGINE}
import {ENGINE} as game
from kaggle_environments import make, utils
from kaggle_environments.envs import orbit_wars as folder
from kaggle_environments.envs.orbit_wars import orbit_wars
from {ENGINE} import *
assert game is orbit_wars is folder.orbit_wars is {ENGINE} is importlib.import_module("{ENGINE}")
assert importlib.util.find_spec("{ENGINE}") and kaggle_environments.__version__ == "1.33.2"
def agent(obs):
    assert isinstance(obs, utils.Struct) and copy.deepcopy(obs).planets == obs["planets"]
    try:
        if obs.get("make"):
            return [[0, 0, len(make("orbit_wars").state)]]
    except Exception:
        return []
    return [[Planet(*obs.planets[0]).id, math.pi, distance((0, 0), (3, 4))]]
"""


def test_every_form_of_import_works_without_the_extra(tmp_path, no_extra):
    with start(tmp_path, IMPORTS) as bot:
        assert bot.act(SEEN, {"actTimeout": 60}) == [[7, math.pi, 5]]
        with pytest.raises(Failure, match=r"calls Kaggle's own make.*rtsjax\[kaggle\]"):
            bot.act(SEEN | {"make": True}, {"actTimeout": 60})


def test_an_import_that_the_stand_in_lacks_names_the_extra(tmp_path, no_extra):
    source = "import kaggle_environments.core"
    with start(tmp_path, source) as bot, pytest.raises(Failure, match=r"rtsjax\[kaggle\]"):
        bot.act(SEEN, {"actTimeout": 60})


def test_with_the_extra_a_bot_gets_the_package_itself(tmp_path, kaggle):
    with start(tmp_path, IMPORTS) as bot:
        assert bot.act(SEEN, {"actTimeout": 60}) == [[7, math.pi, 5]]
        assert bot.act(SEEN | {"make": True}, {"actTimeout": 60}) == [[0, 0, 2]]
