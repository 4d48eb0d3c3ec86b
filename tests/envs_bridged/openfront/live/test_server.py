"""Live play on the engine's own server, in a network namespace that has nothing but loopback."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from envs_bridged.openfront import node
from envs_bridged.openfront.replays import records

# What the server sent to a lobby's creator, and the desync. The test of a desync leaves a new
# recording in its temporary folder.
MESSAGES = Path(__file__).with_name("messages.json")
URL = "ws://127.0.0.1:3001"
SETTINGS = {"GAME_ENV": "dev", "NUM_WORKERS": "1", "DOMAIN": "localhost", "GIT_COMMIT": "DEV"}
SETTINGS |= {"TURNSTILE_SITE_KEY": "none", "OTEL_SDK_DISABLED": "true", "TSX_DISABLE_CACHE": "1"}

CHEAT = """
import contextlib, json, sys
from envs_bridged.openfront.live.lockstep import Lockstep
from envs_bridged.openfront.live.server import GameServer
from envs_bridged.openfront.simulation import LobbySettings, Simulation, start_info
from rtsjax.base.errors import UserError

def tap(link):
    heard, recv = [], link._socket.recv
    link._socket.recv = lambda seconds: heard.append(recv(seconds)) or heard[-1]
    return heard

servers = GameServer(sys.argv[1]), GameServer(sys.argv[1])
game = servers[0].create(start_info(LobbySettings("Onion", bots=2), 0, [True, True])["config"])
with contextlib.ExitStack() as stack:
    stack.enter_context(Simulation(start_info(LobbySettings(), 0, [True]), []))  # Starts Node.
    links = [stack.enter_context(each.join(game, "Ann")) for each in servers]
    heard, steps = [tap(link) for link in links], []
    for link, players in zip(links, (2, None)):
        start = link.await_start(players, 60)
        copy = stack.enter_context(Simulation(start["gameStartInfo"], []))
        steps.append(Lockstep(link, copy, start["turns"]))
    play = copy.play
    copy.play = lambda turns: [h and h + (steps[1].turn >= 50) for h in play(turns)]
    try:
        while steps[0].turn < 200:
            for each in steps:
                each.advance()
    except UserError as error:
        kinds = {}
        for message in map(json.loads, heard[0] + heard[1]):
            kinds.setdefault(message["type"], []).append(message)
        print(json.dumps([str(error), steps.index(each), {k: v[:2] for k, v in kinds.items()}]))
"""


def listening(pid):
    """Every listening TCP address in the namespace of a process, in the kernel's hexadecimal."""
    tables = [Path(f"/proc/{pid}/net/{name}") for name in ("tcp", "tcp6")]
    rows = [line.split() for t in tables if t.exists() for line in t.read_text().splitlines()]
    return {row[1] for row in rows if row[3] == "0A"}


@pytest.fixture(scope="module")
def inside(checkout, tmp_path_factory):
    """Starts the server. Gives a function that starts Python beside it."""
    tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
    if not tools or subprocess.run(["unshare", "-rn", "true"], capture_output=True).returncode:
        pytest.skip("The server runs only in a network namespace, and none can be made here.")
    folder = tmp_path_factory.mktemp("server")
    preload = Path(node.__file__).with_name("loopback.mjs").as_uri()
    script = 'ip link set lo up && exec node --import "$0" --import tsx src/server/Server.ts'
    with (folder / "log").open("wb") as log:
        server = subprocess.Popen(
            ["unshare", "-rn", "sh", "-c", script, preload],
            cwd=checkout,
            env=SETTINGS | {"PATH": os.environ["PATH"], "TMPDIR": str(folder)},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    clients = []

    def start(*arguments):
        enter = ["nsenter", "-t", str(server.pid), "-U", "-n", "--preserve-credentials"]
        command, root = [*enter, sys.executable, *arguments], Path(__file__).parents[4]
        clients.append(subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True))
        return clients[-1]

    try:
        deadline = time.monotonic() + 120
        while "All workers ready" not in (said := (folder / "log").read_text()):
            assert server.poll() is None and time.monotonic() < deadline, said
            time.sleep(0.5)
        assert Path(f"/proc/{server.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink()
        assert listening(server.pid) == {f"0100007F:{port:04X}" for port in (3000, 3001)}
        yield start
        said = (folder / "log").read_text()
        assert "loopback.mjs allows no outgoing connections" in said
        assert not re.search("rate limit exceeded|kicking|intent rejected", said)
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        for process in (server, *clients):
            process.kill()
            process.wait()


def test_a_client_with_a_wrong_hash_is_told_of_its_desync(inside, tmp_path):
    error, client, messages = json.loads(inside("-c", CHEAT, URL).communicate(timeout=180)[0])
    assert client == 1 and re.search(r"desync at turn [5-9]0: .* 1 of its 2 clients", error)
    (tmp_path / MESSAGES.name).write_text(json.dumps(messages) + "\n")
    assert messages.keys() == json.loads(MESSAGES.read_text()).keys()


def test_two_policies_play_2000_ticks_without_a_desync(inside, untrained, checkout, tmp_path):
    def play(name, *keys):
        command = "-m", "rtsjax.play", "env=openfront_engine", f"agent={untrained}", "ticks=2000"
        return inside(*command, f"name={name}", f"out={tmp_path / name}.json", *keys)

    # On so large a map, policies that play at random nearly always survive.
    host = play("host", f"server={URL}", "players=2", "env.maps=[pangaea]", "env.bots=3")
    assert host.stdout.readline().endswith("at temperature 1.\n")
    invitation = next(line for line in host.stdout if line.startswith("Created a lobby"))
    guest = play("guest", *invitation.split()[-2:], "seed=1")
    for client in (host, guest):
        said = client.communicate(timeout=400)[0]
        print(said)
        assert client.returncode == 0
        assert int(re.search(r"Left at turn 2000, with (\S+)", said)[1].replace(",", "")) > 52
    first, second = (records.read(tmp_path / f"{name}.json") for name in ("host", "guest"))
    assert first["turns"] == second["turns"]
    sent = {(i["clientID"], i["type"]) for turn in first["turns"] for i in turn["intents"]}
    for player in first["info"]["players"]:
        assert {(player["clientID"], "spawn"), (player["clientID"], "attack")} <= sent
    assert "all 200 hashes match" in records.verify_replay(tmp_path / "host.json")
