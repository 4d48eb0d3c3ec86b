"""The client against a mock on loopback, which says what the real server once said."""

import contextlib
import json
import signal
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from websockets.frames import Opcode
from websockets.protocol import State
from websockets.server import ServerProtocol

from envs_bridged.openfront.env import OpenFrontEngine
from envs_bridged.openfront.live import player, server
from envs_native.openfront.scene import ORDERS
from envs_native.openfront.viewer.inspector import Inspection
from rtsjax import __main__, play

RECORDED = json.loads(Path(__file__).with_name("messages.json").read_text())
ALONE, TOGETHER = RECORDED["lobby_info"]
START, LOBBY = RECORDED["start"][0], ALONE["lobby"]
GAME = f"game={LOBBY['gameID']}"
SPAWN = {"type": "spawn", "tile": 788, "clientID": START["myClientID"]}


def turns(first, end, *intents):
    """The first of them has the intents."""
    return [
        {"type": "turn", "turn": {"turnNumber": n, "intents": intents * (n == first)}}
        for n in range(first, end)
    ]


OPENING = [ALONE, RECORDED["prestart"][0], START, *RECORDED["turn"], *turns(2, 200), "intent"]


class Mock(BaseHTTPRequestHandler):
    """In a script, a dict or bytes are sent, a type is waited for, and None hangs up."""

    def handle(self):
        if b"websocket" not in self.request.recv(4096, socket.MSG_PEEK):
            return super().handle()
        self.peer = ServerProtocol()
        events, heard = self.events(), self.server.heard
        self.peer.send_response(self.peer.accept(opening := next(events)))
        self.server.paths.append(opening.path)
        for step in ["join", *self.server.script, "the end"]:
            if isinstance(step, str):
                for frame in (frame for frame in events if frame.opcode is Opcode.TEXT):
                    heard.append(json.loads(frame.data))
                    if heard[-1]["type"] == step:
                        break
            elif step is None:
                self.peer.send_close(1002, "Lobby full")
            elif self.peer.state is State.OPEN:
                self.peer.send_text(step if isinstance(step, bytes) else json.dumps(step).encode())

    def events(self):
        """What was queued goes out whenever the mock listens."""
        self.request.settimeout(60)
        with contextlib.suppress(OSError):
            while True:
                yield from self.peer.events_received()
                self.request.sendall(b"".join(out := self.peer.data_to_send()))
                if b"" in out or not (data := self.request.recv(4096)):
                    return
                self.peer.receive_data(data)

    def do_GET(self):
        self.server.paths.append(self.path)
        status, body = self.server.answer
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_POST(self):
        self.server.created = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.token = self.headers["Authorization"].removeprefix("Bearer ")
        self.do_GET()

    def log_message(self, *_):
        pass


class JsonWire:
    """Stands in for a `Wire`, which needs the engine."""

    encode = staticmethod(json.dumps)
    decode = staticmethod(json.loads)

    def close(self):
        pass


@pytest.fixture
def remote(strip, monkeypatch):
    monkeypatch.setattr(server, "Wire", JsonWire)
    with HTTPServer(("127.0.0.1", 0), Mock) as remote:
        remote.heard, remote.paths, remote.script = [], [], []
        remote.answer = 200, LOBBY | {"workerIndex": 0}
        remote.url = f"ws://127.0.0.1:{remote.server_port}"
        threading.Thread(target=remote.serve_forever, args=[0.01], daemon=True).start()
        yield remote
        remote.shutdown()


@pytest.fixture
def run(remote, monkeypatch, capsys, orders):
    """Plays with a stand-in for the policy, which spawns and then attacks."""
    env = OpenFrontEngine(units=1)

    def act(scene):
        given = orders(("spawn", {"x": 20, "y": 12}) if scene.spawning else ("attack", {}))
        return Inspection(given, [0.0], [0.5], np.eye(len(ORDERS))[given.order], None, None)

    def go(script, **keys):
        remote.script = script
        keys = {"server": remote.url, "game": LOBBY["gameID"]} | keys
        status = play.cli.Command(lambda _: player.play_live(env, None, play.Play(**keys)), "")([])
        remote.shutdown()  # Waits until it has heard everything.
        return status, "".join(capsys.readouterr())

    monkeypatch.setattr(player, "PolicyInspector", lambda *_: mock.Mock(env=env, act=act))
    return go


def of_type(remote, kind):
    return [message for message in remote.heard if message["type"] == kind]


def test_a_policy_creates_a_lobby_and_plays(remote, untrained, tmp_path, capsys, monkeypatch):
    remote.script = [ALONE, TOGETHER, "intent", TOGETHER, *OPENING[1:], *turns(200, 400, SPAWN)]
    keys = "players=2 name=1e3 ticks=345 temperature=0 seed=1 env.maps=[onion,asia] env.bots=7"
    command = f"rtsjax play env=openfront_engine server={remote.url} {keys} env.nations=2".split()
    monkeypatch.setattr(sys, "argv", [*command, f"agent={untrained}", f"out={tmp_path}/a.json"])
    assert __main__.main() == 0
    remote.shutdown()
    said = capsys.readouterr().out
    assert f"server={remote.url}/w0 {GAME}" in said and "Left at turn 345, with 192 tiles" in said
    assert "value +0.25  win  75%  spawn 100%" in said and "-> spawn at 20, 12" in said
    assert remote.paths == ["/api/create_game", "/w0"]
    made = [remote.created[key] for key in ("gameMap", "bots", "nations", "gameType")]
    assert made == ["asia", 7, 2, "Private"]
    who = {"token": remote.token, "username": "1e3", "clanTag": None, "turnstileToken": None}
    assert remote.heard[0] == {"type": "join", "gameID": LOBBY["gameID"], **who}
    intents = [message["intent"] for message in of_type(remote, "intent")]
    assert intents == [{"type": "toggle_game_start_timer"}, {"type": "spawn", "tile": 788}]
    hashes = [(message["turnNumber"], message["hash"]) for message in of_type(remote, "hash")]
    assert hashes == [(turn, turn) for turn in range(0, 345, 10)]
    assert json.loads((tmp_path / "a.json").read_text()) == {"info": {"num_turns": 345}}


def test_a_client_that_is_behind_catches_up_before_it_acts(run, remote, strip):
    strip.wins_at = 720
    late = START | {"turns": [each["turn"] for each in turns(0, 702, SPAWN)]}
    status, said = run([late, "intent", *turns(702, 722)])
    assert status == 0 and "Caught up at turn 700" in said and "Zoë' has won, by turn 722" in said
    assert (len(of_type(remote, "intent")), len(of_type(remote, "hash"))) == (1, 73)


def test_ctrl_c_finishes_the_turn_and_saves(run, strip, tmp_path):
    strip.intents = lambda *_: signal.raise_signal(signal.SIGINT) or []
    status, said = run(OPENING, out=str(tmp_path / "a.json"))
    assert status == 130 and "Left at turn 200" in said
    assert json.loads((tmp_path / "a.json").read_text()) == {"info": {"num_turns": 200}}


def test_a_spawn_that_gains_nothing_is_tried_again(run):
    status, said = run([*OPENING, *turns(200, 220), "intent", *turns(220, 330)])
    assert status == 2 and said.count("-> spawn") >= 2 and "spawn phase passed us by" in said


def test_intents_beyond_the_limit_are_dropped_and_shown(run, remote, strip):
    strip.dies_at, strip.intents = 340, lambda *_: [{"type": "cancel_attack"}] * 12
    late = START | {"turns": [each["turn"] for each in turns(0, 322, SPAWN)]}
    status, said = run([late, "intent", *turns(322, 342)])
    assert status == 0 and "We have been eliminated, by turn 342" in said
    assert (len(of_type(remote, "intent")), said.count("[rate limit]")) == (10, 2)


def test_the_limiter_allows_10_a_second_and_150_a_minute(monkeypatch):
    times = np.arange(0, 130, 0.01)
    monkeypatch.setattr(server, "time", mock.Mock(monotonic=iter(times).__next__))
    link = server.GameConnection(None, websocket := mock.Mock(), JsonWire())
    sent = times[[link.send_intent(SPAWN) for _ in times]]
    assert websocket.send.call_count == len(sent)
    assert (sent[10:] - sent[:-10]).min() > 1 and (sent[150:] - sent[:-150]).min() > 60
    assert (sent < 1).sum() == 10 and (sent < 60).sum() == 150 and (sent < 120).sum() == 300


def test_pings_go_on_while_nothing_else_happens(run, monkeypatch):
    monkeypatch.setattr(server, "PING_SECONDS", 0.01)
    assert run([START, "ping", "ping", *turns(0, 1)], ticks=1)[0] == 0


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ([*OPENING, RECORDED["desync"][0]], "a desync at turn"),
        ([*OPENING, None], "has ended: 'Lobby full'"),
        ([*OPENING, *turns(201, 202)], "not in OpenFront's protocol"),
        ([*OPENING, b"<html>"], "not in OpenFront's protocol"),
        ([*OPENING, {"type": "error", "error": "kick_reason.admin"}], "'kick_reason.admin'"),
    ],
)
def test_a_game_that_breaks_off_is_reported_and_saved(run, tmp_path, script, message):
    status, said = run(script, out=str(tmp_path / "a.json"))
    assert status == 2 and message in said and (tmp_path / "a.json").exists()


@pytest.mark.parametrize(
    ("script", "keys", "message"),
    [
        ([START | {"myClientID": "latecome"}], {}, "began without us"),
        ([{"type": "start"}], {}, "not in OpenFront's protocol"),
        ([ALONE], {"wait_seconds": 0}, "not started within wait_seconds=0"),
        ([], {"game": "../../x"}, "letters and digits"),
        ([], {"server": "127.0.0.1:3001"}, "server must look like"),
        ([], {"server": "ws://127.0.0.1:99999"}, "server must look like"),
        ([], {"out": __file__}, "already exists"),
    ],
)
def test_a_game_that_never_begins_is_reported(run, script, keys, message):
    status, said = run(script, **keys)
    assert status == 2 and message in said


@pytest.mark.parametrize(
    ("answer", "message"),
    [((404, {}), "Check game="), ((401, {}), "development server"), ((200, []), "protocol")],
)
def test_a_refusal_over_http_is_explained(run, remote, answer, message):
    remote.answer = answer
    assert message in run([])[1]


def test_a_silent_or_absent_server_is_named(run, monkeypatch):
    monkeypatch.setattr(server, "ANSWER_SECONDS", 0.5)
    assert "has been silent" in run([])[1]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "Cannot reach" in run([], server=f"ws://127.0.0.1:{closed.getsockname()[1]}")[1]


def test_a_missing_library_names_the_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "websockets.sync.client", None)
    assert "`openfront` extra" in run([])[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("env=orbitwars", "env=orbitwars has no live play"),
        ("env=openfront_engine", "Name the policy"),
        ("env=openfront_engine agent=a", "Name a server"),
        ("env=openfront_engine game=1234e567 players=2", "either it or game="),
    ],
)
def test_a_mistake_gets_a_message(capsys, arguments, message):
    assert play.main(arguments.split()) == 2
    assert message in capsys.readouterr().err


def test_the_help_names_every_key(capsys):
    assert play.main(["--help"]) == 0
    usage = capsys.readouterr().out
    assert all(f"{key}=" in usage for key in vars(play.Play()))
