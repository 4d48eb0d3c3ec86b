"""Lobbies on the engine's own server, which each test hosts on 127.0.0.1."""

import contextlib
import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import rtsjax
from envs_bridged.live import replay_path
from envs_bridged.openfront.live import player as openfront
from envs_bridged.openra.live import player
from envs_bridged.openra.lobby import Lobby
from envs_bridged.openra.replays.playback import verify_replay
from rtsjax import play, train
from rtsjax.adapters import gymnasium_env
from rtsjax.base.errors import UserError
from rtsjax.config import build

PEER = """
import json, sys
from unittest import mock
from envs_bridged.openra import lobby, runtime
from rtsjax import play

for line in sys.stdin:
    arguments, fault = json.loads(line)
    exec(fault)
    status = play.main(arguments)
    mock.patch.stopall()
    print("status", status, flush=True)
"""
EXTRA_DRAW = """
def advance(game, ticks, plain=lobby.LobbyGame.advance):
    if game.match.Tick == 97:
        game.match.World.SharedRandom.Next()
    plain(game, ticks)
mock.patch.object(lobby.LobbyGame, "advance", advance).start()
"""
FREEZE = "mock.patch('envs_bridged.openra.live.player._play', lambda *_, end: input()).start()"
SLOW_TO_MOVE = """
def dawdle(game, faction, plain=lobby.LobbyGame._await_start):
    import time
    for count in (1, 2):
        for _ in lobby.polling(60):
            game.client.Listen()
            if game.client.Players == count:
                break
        print("Seated in", game.client.Slot, flush=True)
    time.sleep(1)
    return plain(game, faction)
mock.patch.object(lobby.LobbyGame, "_await_start", dawdle).start()
"""
OUTDATED = """
def pause(game, wanted, plain=lobby.LobbyGame._slot):
    if game.client.Players == 2:
        mock.patch.stopall()
        input()
    return plain(game, wanted)
mock.patch.object(lobby.LobbyGame, "_slot", pause).start()
"""
RELEASE = """
runtime.bridge("ra")
import OpenRA
metadata = OpenRA.Game.ModData.Manifest.Metadata
metadata.GetType().GetField("Version").SetValue(metadata, "{}")
"""
ONE_MAP = """
import dataclasses
from envs_bridged.openra import catalogue
rules = catalogue.load("ra")
fewer = dataclasses.replace(rules, maps=[rules.maps[rules.map("singles")]])
mock.patch.object(catalogue, "load", lambda _: fewer).start()
"""


class Peer:
    """A process that runs `rtsjax.play` again and again, since an engine is slow to load."""

    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen([sys.executable, "-uc", PEER], text=True, **pipes)

    def start(self, keys, fault=""):
        self.said = ""
        arguments = f"env=openra agent=scripted wait_seconds=120 {keys}".split()
        print(json.dumps([arguments, fault]), file=self.process.stdin, flush=True)
        return self

    def until(self, start):
        for line in self.process.stdout:
            self.said += line
            if line.startswith((start, "status")):
                break
        print(self.said)
        assert line.startswith(start)
        return self.said

    def ends(self, status=0):
        return self.until(f"status {status}")

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture(scope="module")
def alive(openra):
    yield (kept := {})
    for peer in kept.values():
        peer.kill()


@pytest.fixture
def peers(alive, request):
    def get(name):
        if name not in alive or alive[name].process.poll() is not None:
            alive[name] = Peer()
        return alive[name]

    failed = request.session.testsfailed
    yield get
    while alive and request.session.testsfailed > failed:  # Their output would reach the next test.
        alive.popitem()[1].kill()


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture
def host(peers, port):
    serve = f"env.lobby.serve=true env.lobby.port={port}"
    return lambda keys="", fault="": peers("host").start(f"{serve} {keys}", fault)


@pytest.fixture
def guest(peers, port):
    return lambda keys="", fault="": peers("guest").start(f"server=127.0.0.1:{port} {keys}", fault)


def last_hash(said):
    return re.search(r"The last hash is (\w{8})", said)[1]


def sockets(pid):
    """Each one's kind and local address, as the kernel writes them."""
    own = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            own.add(str(link.readlink()))
    tables = (Path(f"/proc/{pid}/net/{kind}") for kind in ("tcp", "tcp6", "udp", "udp6"))
    rows = ((t.name, r.split()) for t in tables if t.exists() for r in t.read_text().splitlines())
    return {(kind, row[1].split(":")[0]) for kind, row in rows if f"socket:[{row[9]}]" in own}


def test_two_clients_stay_in_sync_for_5000_ticks(host, guest, tmp_path):
    # The guest comes first, and knows nothing of the host's map, cash or slot.
    second = guest(f"ticks=5000 slot=0 name=Bo env.lobby.password=a#b out={tmp_path}/b.orarep")
    second.until("No lobby answers")
    keys = "env.maps=[ore-lord] env.cash=7000 env.lobby.password=a#b env.lobby.slot=1 seed=3"
    first = host(f"ticks=5000 {keys} out={tmp_path}/a.orarep")
    reports = first.ends(), second.ends()
    for said, slot in zip(reports, (1, 0), strict=True):
        assert f"slot {slot} on ore-lord" in said and re.search(r"tick +1  cash +7000", said)
        assert "Left at tick 5,000" in said and "stayed in sync with 1 other client." in said
        army, obeyed = re.search(r"tick +5000 .* army +(\d+) +(\d+) of", said).groups()
        assert int(army) > 0 and int(obeyed) > 20
    assert last_hash(reports[0]) == last_hash(reports[1])
    assert b"Name: Bo" in (tmp_path / "a.orarep").read_bytes()
    assert all(b"Password: ***" in file.read_bytes() for file in tmp_path.glob("*.orarep"))
    for name in "ab":
        assert "hashes match over 5000 ticks" in verify_replay(tmp_path / f"{name}.orarep")


def test_a_guest_gets_the_slot_that_the_host_is_about_to_leave(host, guest):
    server = host("slot=1 ticks=20", SLOW_TO_MOVE)
    server.until("Seated in Multi0")
    assert "Waiting in slot 0" in guest("slot=0 ticks=20").ends()
    assert "Waiting in slot 1" in server.ends()


def test_a_guest_that_only_looks_in_does_not_start_the_game(host, guest):
    server = host("ticks=20", OUTDATED)
    server.until("Waiting")
    assert "slot 0 taken" in guest("slot=0").ends(2)
    print("", file=server.process.stdin, flush=True)  # The host acts on having seen two players.
    assert "stayed in sync" in guest("ticks=20 wait_seconds=20").ends()
    server.ends()


def test_one_extra_random_number_is_a_desync_for_both(host, guest, tmp_path):
    out = tmp_path / "a.orarep"
    keys = f"ticks=1000 slot=3 env.factions=[germany,Random] out={out}"
    for peer in (host("ticks=1000 env.maps=[doubles]"), guest(keys, EXTRA_DRAW)):
        assert re.search(r"out of sync by tick 1\d\d\.", peer.ends(2))
    assert "slot 3 on doubles" in peer.said and b"DisplayFactionId: germany" in out.read_bytes()


def test_a_host_plays_a_bot_with_its_own_settings(host, tmp_path):
    keys = "env.lobby.bot=rush env.lobby.speed=fastest env.factions=[france,ukraine] env.fog=false"
    said = host(f"agent=passive {keys} out={tmp_path}/a.orarep").ends()
    assert "We have lost" in said and "No other client" in said
    replay = (tmp_path / "a.orarep").read_bytes()
    for text in (b"FactionId: france", b"FactionId: ukraine", b"Bot: rush", b"Value: fastest"):
        assert text in replay
    assert re.search(rb"\tfog:\s+Value: False", replay)


def test_a_lobby_turns_away_those_who_do_not_fit(host, guest, openra, port):
    server = host("env.lobby.password=word env.maps=[ore-lord] ticks=50")
    server.until("Waiting in slot 0")
    if sys.platform == "linux":
        assert sockets(server.process.pid) == {("tcp", "0100007F")}
    knows = "env.lobby.password=word"
    for keys, fault, message in [
        ("", "", "wants a password"),
        ("env.lobby.password=sword", "", "has refused the password"),
        (knows, RELEASE.format("release-0"), "runs another release"),
        (f"{knows} slot=0", RELEASE.format(openra.version), "slot 0 taken. Set slot to one of: 1."),
        (f"{knows} slot=2", "", "has no slot 2"),
        (f"{knows} players=3", "", "has 2 slots"),
        (knows, ONE_MAP, "a map that this install lacks"),
        (f"{knows} agent=rush", "", "one of random, passive, scripted"),
        (f"server= env.lobby.serve=true env.lobby.port={port}", "", "Cannot host at 127.0.0.1"),
        ("server= env.lobby.serve=true env.lobby.speed=warp", "", "speed must be one of slowest"),
        ("server= env.lobby.serve=true env.lobby.bot=random", "", "bot must be one of"),
    ]:
        assert message in guest(keys, fault).ends(2)
    assert "Every enemy has left" in guest(f"{knows} agent=random").ends()
    assert "Left at tick 50" in server.ends()


def test_waiting_ends(host, guest):
    assert "the connection is refused" in guest("wait_seconds=0").ends(2)
    assert "has not started its game for 1 s" in host("wait_seconds=1").ends(2)


def test_a_policy_trains_through_lobbies_and_then_plays(host, guest, port, tmp_path):
    server = host("ticks=241")
    for _ in range(2):  # They wait their turn in its input. The run ends in the third game.
        host("ticks=241")
    sizes = "algo.games=1 algo.rollout=8 algo.minibatches=1 env.entities=8 env.cell=16"
    keys = f"env.lobby.port={port} env.lobby.slot=1 env.minutes=0.16 model.core=lstm"
    command = f"env=openra curriculum=none total_steps=24 {sizes} {keys} run_dir={tmp_path}/run"
    assert train.main(command.split()) == 0
    rows = [json.loads(row) for row in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    assert len(rows) == 3 and not any(row["engine_restarts"] for row in rows)
    for ending in ("Left at tick 241", "Left at tick 241", "Every enemy has left"):
        server.said = ""
        assert ending in server.ends() and "stayed in sync" in server.said

    def game(keys):  # In slot 0, since the run's lobby is forgotten.
        first = host("slot=1 ticks=300")
        said = guest(f"agent={tmp_path}/run ticks=300 {keys}").ends()
        assert re.search(r"value [+-]\d\.\d\d  win \d+%", said)
        assert last_hash(said) == last_hash(first.ends())
        return last_hash(said)

    assert game("seed=1") != game("seed=2")
    assert game("seed=1 temperature=0") == game("seed=2 temperature=0")


def test_gymnasium_hosts_one_game_after_another(guest, port):
    pytest.importorskip("gymnasium")
    lobby = {"serve": True, "port": port, "wait_seconds": 120}
    with gymnasium_env(rtsjax.make("openra", lobby=lobby, entities=8, cell=16)) as env:
        for seed in range(2):
            client = guest("ticks=100")
            env.reset(seed=seed)
            steps = [env.step(0 * env.action_space.nvec) for _ in range(4)]
            assert not any(step[3] for step in steps)  # At tick 97, the guest is still there.
            *_, truncated, info = env.step(0 * env.action_space.nvec)
            assert truncated and not info["fault"]
            assert "Left at tick 100" in client.ends()


@pytest.mark.parametrize(
    ("keys", "message"),
    [("env.lobby.serve=true", "Set algo.games=1"), ("env.lobby.slot=1", "need env.lobby.host")],
)
def test_training_refuses_what_it_cannot_seat(openra, keys, message, tmp_path, capsys):
    assert train.main(f"env=openra curriculum=none {keys} run_dir={tmp_path}/run".split()) == 2
    assert message in capsys.readouterr().err


def test_a_frozen_or_killed_host_is_reported(host, guest):
    server = host("", FREEZE)
    server.until("Waiting")
    assert "has stood still at tick" in guest("wait_seconds=8").ends(2)
    print("", file=server.process.stdin, flush=True)
    server.ends()
    server, client = host("", FREEZE), guest()
    client.until("The game has started")
    server.kill()
    assert "was lost at tick" in client.ends(2)


def test_the_command_keys_stand_for_the_envs():
    config = play.Play(server="[::1]:99", slot=1, players=3, name="Bo", wait_seconds=5)
    lobby = player.settings(Lobby(password="word"), config)
    assert lobby == Lobby(False, "::1", 99, 1, "word", "Bo", 3, 5) and lobby.address == "[::1]:99"
    hosting = Lobby(serve=True, name="Al", wait_seconds=7)
    assert player.settings(hosting, play.Play()) == hosting and hosting.address == "127.0.0.1:1234"


@pytest.mark.parametrize(
    ("lobby", "keys", "message"),
    [
        ({}, {"server": "ws://127.0.0.1:1234"}, "must look like 127.0.0.1:1234"),
        ({}, {"server": "127.0.0.1"}, "must look like"),
        ({}, {"server": "127.0.0.1:99999"}, "must look like"),
        ({}, {"server": "127.0.0.1:1", "game": "abc"}, "Leave out game="),
        ({"serve": True}, {"server": "127.0.0.1:1"}, "Leave out env.lobby.serve"),
        ({"password": "word"}, {}, "or host with env.lobby.serve=true"),
        ({"port": 0}, {}, "env.lobby.port must be from 1"),
        ({"port": 1}, {"slot": -1}, "slot must be from 0"),
        ({"port": 1}, {"players": 1}, "players must be from 2"),
        ({"port": 1}, {"name": "a\nb"}, "one line of text"),
        ({"host": "127.0.0.1:1"}, {}, "with no port"),
        ({"host": "localhost", "serve": True}, {}, "one of this machine's addresses"),
        ({"port": 1, "bot": "rush"}, {}, "need env.lobby.serve=true"),
    ],
)
def test_a_mistake_gets_a_message(lobby, keys, message):
    with pytest.raises(UserError, match=message):
        player.settings(build(Lobby, lobby, prefix="env.lobby."), play.Play(**keys))


def test_the_pool_allows_for_the_wait_and_a_match_needs_no_lobby():
    env = rtsjax.make("openra", lobby={"serve": True, "wait_seconds": 100})
    assert env.engines.timeout == 160
    assert env.seating(1).lobby.used and not env.seating(2).lobby.used
    with pytest.raises(UserError, match="curriculum=none"):
        rtsjax.make("openra", lobby={"serve": True}, wealth=1)


def test_a_replay_is_a_new_orarep_file(tmp_path):
    (tmp_path / "a.orarep").touch()
    for name, message in (("a.orarep", "already exists"), ("a.json", "must end in .orarep")):
        with pytest.raises(UserError, match=message):
            replay_path(str(tmp_path / name), ".orarep")


def test_the_command_refuses_what_a_game_cannot_do(capsys):
    assert play.main(["env=openra", "agent=scripted"]) == 2
    assert "or host with env.lobby.serve=true" in capsys.readouterr().err
    for agent, slot, message in (("random", None, "Only a policy"), (None, 1, "has no slots")):
        with pytest.raises(UserError, match=message):
            openfront.play_live(None, agent, play.Play(slot=slot))
