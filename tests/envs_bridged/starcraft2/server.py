"""A stand-in for the game's program, which tests the plumbing and nothing of the game.

It serves captures under the protocol's rules. A map's file holds the name of its capture. A game
lasts `LOOPS`, and whoever gave more commands wins. Requests are logged in the install's `log/`.
A file there named `drop`, `hang` or `die` does that to the next step, and `crash` to a start.
A number in `drop` lets a process take so many steps first. With `last_words`, a start prints those.

Other files there make it another build. With `workers`, a side starts with that number of them and
can train one more. With `no_fog`, a replay shows the opponent's start. With `early`, it leaves out
what the protocol gained after 3.16.1.
"""

import argparse
import contextlib
import itertools
import json
import os
import socket
import sys
import threading
import time
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from s2clientprotocol import sc2api_pb2 as sc
from websockets.sync.server import serve

from benchmarks.starcraft2 import captures

LOOPS, BARRACKS = 400, 100  # Each side has a barracks from that loop on.
SCV, TRAIN_SCV, SCV_LOOPS = 45, 524, 272
REPLAY = "zvz_5.0.8_berlingrad.SC2Replay"  # What it saves begins as this one does.
PLAYING = ("in_game", "in_replay", "ended")
# From the table in sc2api.proto, and what pysc2 relies on besides. The rest are always valid.
STATES = {
    "create_game": ("launched", *PLAYING),
    "join_game": ("init_game", "launched"),
    "start_replay": ("launched", *PLAYING),
    "leave_game": ("in_game", "ended"),
    "save_map": ("launched", "init_game", *PLAYING),
    **dict.fromkeys(("game_info", "observation", "data", "save_replay"), PLAYING),
    "step": ("in_game", "in_replay"),
    "action": ("in_game",),
}
TARGETS = {None: (1, 5), "target_world_space_pos": (2, 4, 5), "target_unit_tag": (3, 4)}


class Refusal(Exception):
    """For `Response.error`."""


def replay_commands(units, player):
    """By loop: an SCV, a depot and a move at once, a long wait, a rally, and a lost target."""
    own = [unit for unit in units if unit.owner == player]
    (hall,), workers = ([u.tag for u in own if u.unit_type == kind] for kind in (18, SCV))
    commands = [
        (10, {"ability_id": 524, "unit_tags": [hall]}),
        (
            40,
            {"ability_id": 319, "unit_tags": workers[:1], "target_world_space_pos": point(36, 130)},
        ),
        (
            40,
            {
                "ability_id": 16,
                "unit_tags": workers[:0:-1],
                "target_world_space_pos": point(60, 99),
            },
        ),
        (300, {"ability_id": 23, "unit_tags": workers[:2], "target_unit_tag": 12345}),
    ]
    mine = next(u.tag for u in units if u.mineral_contents)  # By the tag that it will have later.
    commands.insert(
        3, (170, {"ability_id": 1, "unit_tags": [hall], "target_unit_tag": mine + 2**36})
    )
    return commands if player == 1 else commands[:1]


def point(x, y):
    return {"x": x, "y": y}


def as_in_3_16_1(data):
    """By the history of data.proto."""
    data.ClearField("effects")
    later = "race", "sight_range", "ability_id", "food_required", "has_minerals", "has_vespene"
    for unit, field in itertools.product(data.units, later):
        unit.ClearField(field)
    return data


class Game:
    def __init__(self, root, folder, build):
        self.root, self.folder, self.build = root, folder, build
        self.status, self.peer, self.maps = "launched", None, {}

    def answer(self, request):
        name, response = request.WhichOneof("request"), sc.Response(id=request.id)
        try:
            if name in ("step", "action") and self.status == "in_game" and self.loop >= LOOPS:
                self.status = "ended"
                raise Refusal(
                    f"{'G' if name == 'step' else 'Not supported if g'}ame has already ended"
                )
            if self.status not in STATES.get(name, [self.status]):
                raise Refusal(f"Not supported in {self.status}")
            if self.peer and name in ("create_game", "start_replay"):
                raise Refusal("Leave the multiplayer game first")
            payload = getattr(self, name)(getattr(request, name))
            response.MergeFrom(sc.Response(**{name: payload}))
            if name == "game_info":
                response.error.append("Only a warning")
        except Refusal as refusal:
            response.error.append(str(refusal))
        response.status = sc.Status.Value(self.status)
        return response

    def ping(self, _):
        return {"base_build": self.build, "data_version": "STAND-IN"}

    def save_map(self, request):
        self.maps[request.map_path] = request.map_data
        return {}

    def create_game(self, request):
        area = (
            request.local_map.map_data or self.maps.get(request.local_map.map_path, b"")
        ).decode()
        if not (self.folder / f"{area}.data.pb.xz").exists():
            return {"error": "InvalidMapData", "error_details": "Not a map."}
        if len(request.player_setup) != 2:
            return {"error": "InvalidPlayerSetup"}
        self.status, self.area, self.setup = "init_game", area, request
        return {}

    def join_game(self, request):
        hosting = self.status == "init_game"
        if not (request.HasField("race") and request.options.raw):
            return {"error": "MissingOptions"}
        opponent = self.setup.player_setup[1] if hosting else None
        self.races = [request.race, opponent and opponent.race]
        self.realtime = hosting and self.setup.realtime
        if not (hosting and opponent.type == sc.Computer):
            sets = [request.server_ports, *request.client_ports]
            if len({port for each in sets for port in (each.game_port, each.base_port)} - {0}) != 4:
                return {"error": "MissingPorts"}
            self._meet(("127.0.0.1", request.server_ports.game_port), hosting)
            if hosting:
                own = [request.race, self.setup.local_map.map_path, self.realtime]
                self.races[1] = self._swap(own)
            else:
                self.races[1], path, self.realtime = self._swap(request.race)
                if path not in self.maps:
                    return {"error": "MapDoesNotExist"}
                self.area = self.maps[path].decode()
        self._begin("in_game", 2 - hosting)
        return {"player_id": self.player}

    def leave_game(self, _):
        if self.peer:
            self.peer.close()
        self.status, self.peer = "launched", None
        return {}

    def game_info(self, _):
        info = captures.load(self.folder, self.area, "game_info")
        for each in info.player_info:
            own = each.player_id == self.player
            each.race_requested, each.race_actual = self.races[not own], self.races[0] * own
        return info

    def data(self, request):
        if len(request.ListFields()) != 5:
            raise Refusal("Ask for every table")
        data = captures.load(self.folder, self.area, "data")
        return as_in_3_16_1(data) if (self.root / "early").exists() else data

    def action(self, request):
        self.abilities = self.abilities or captures.load(self.folder, self.area, "data").abilities
        units, results = {unit.tag: unit for unit in self._state().raw_data.units}, []
        for command in (action.action_raw.unit_command for action in request.actions):
            ability, aim = self.abilities[command.ability_id], command.WhichOneof("target")
            sound = ability.available and ability.target in TARGETS[aim] and command.unit_tags
            sound = sound and all(units[tag].owner == self.player for tag in command.unit_tags)
            if not (sound and (aim != "target_unit_tag" or command.target_unit_tag in units)):
                raise Refusal(f"A malformed command: {command}")
            self.given += 1
            if command.ability_id == TRAIN_SCV:
                self.trained = min(self.trained, self.loop + SCV_LOOPS)
            results.append("NotEnoughMinerals" if ability.is_building else "Success")
            self.errors += [{"result": "Error"}] * (
                command.ability_id == 3794
            )  # A move fails late.
        return {"result": results}

    def step(self, request):
        if self.realtime or not request.count:
            raise Refusal("Cannot step")
        if self.peer:
            count, self.theirs = self._swap([request.count, self.given])
            assert count == request.count
        self.loop = min(self.loop + request.count, LOOPS)
        return {"simulation_loop": self.loop}

    def observation(self, request):
        if self.realtime:
            self.loop = min(max(self.loop, request.game_loop) + 1, LOOPS)  # It comes late.
        response = sc.ResponseObservation(observation=self._state(), action_errors=self.errors)
        self.errors = []
        while self.script and self.script[0][0] <= self.loop:
            loop, command = self.script.pop(0)
            loop = None if (self.root / "early").exists() else loop
            response.actions.add(game_loop=loop, action_raw={"camera_move": {}})
            response.actions.add(game_loop=loop, action_raw={"unit_command": command})
        if self.loop >= LOOPS and self.status == "in_game":  # The result comes one look late.
            self.status = "ended"
        elif self.loop >= LOOPS:
            result = 3 if self.given == self.theirs else 1 + (self.given < self.theirs)
            response.player_result.add(player_id=self.player, result=result)
            response.player_result.add(player_id=3 - self.player, result=(0, 2, 1, 3)[result])
            response.observation.Clear()
            response.observation.game_loop, self.status = 2**32 - 1, "ended"
        return response

    def save_replay(self, _):
        summary = f"player {self.player} gave {self.given} by loop {self.loop}"
        return {"data": (self.folder / REPLAY).read_bytes() + summary.encode()}

    def replay_info(self, request):
        if not request.replay_data.startswith(b"MPQ"):
            return {"error": "InvalidReplayData"}
        players = [
            {
                "player_info": {"player_id": k, "type": "Participant", "race_actual": race},
                "player_result": {"result": k},
            }
            for k, race in ((1, "Terran"), (2, "Zerg"))
        ]
        local = {
            "map_name": "Kairos Junction LE",
            "local_map_path": "Ladder\\KairosJunctionLE.SC2Map",
        }
        return {"player_info": players, "game_duration_loops": LOOPS, **local}

    def start_replay(self, request):
        if request.observed_player_id not in (1, 2) or not request.options.raw:
            return {"error": "InvalidObservedPlayerId"}
        self.area, self.races, self.realtime = request.map_data.decode(), [1, 1], False
        self._begin("in_replay", request.observed_player_id)
        self.script = replay_commands(self._state().raw_data.units, self.player)
        return {}

    def _begin(self, status, player):
        self.status, self.player, self.loop, self.given, self.theirs = status, player, 0, 0, 0
        self.script, self.errors, self.abilities = [], [], None
        self.trained = 2 * LOOPS  # The loop from which there is one more worker.

    def _state(self):
        state = captures.load(self.folder, self.area, "observation").observation
        state.game_loop, state.player_common.player_id = self.loop, self.player
        state.player_common.minerals += 1000 * (self.player - 1)
        if (self.root / "workers").exists():
            self._set_workers(state.raw_data.units, int((self.root / "workers").read_text()))
        own = [unit for unit in state.raw_data.units if unit.owner == 1]
        if (self.root / "no_fog").exists():
            enemy = {"owner": 3 - self.player, "alliance": "Enemy", "pos": point(120.5, 27.5)}
            state.raw_data.units.add(tag=2**40 + 2, unit_type=18, **enemy)
        if self.loop >= BARRACKS:
            hall = next(unit for unit in own if unit.unit_type == 18)
            place = point(hall.pos.x + 6, hall.pos.y - 4)
            own.append(state.raw_data.units.add(tag=2**40 + 1, unit_type=21, pos=place))
        for unit in state.raw_data.units if self.loop > 200 else ():
            unit.tag += 2**36 * bool(unit.mineral_contents)
        for unit in own:
            unit.owner = self.player
        return state

    def _set_workers(self, units, count):
        workers = [unit for unit in units if unit.unit_type == SCV]
        for unit in workers[count + (self.loop >= self.trained) :]:
            units.remove(unit)

    def _meet(self, address, hosting):
        """Blocks until the other side has asked to join too."""
        if hosting:
            with socket.create_server(address) as listener:
                self.peer = listener.accept()[0].makefile("rw")
        while not self.peer:
            with contextlib.suppress(ConnectionRefusedError):
                self.peer = socket.create_connection(address).makefile("rw")
            time.sleep(0.01)

    def _swap(self, value):
        print(json.dumps(value), file=self.peer, flush=True)
        return json.loads(self.peer.readline())


def main():
    parser = argparse.ArgumentParser()
    for flag in ("captures", "build", "listen", "port", "dataDir", "tempDir", "dataVersion"):
        parser.add_argument(f"-{flag}", required=flag in ("listen", "port"))
    given = parser.parse_args()
    root, busy, knocks = Path(given.dataDir), threading.Lock(), iter([404])
    game = Game(root, Path(given.captures), int(given.build))
    log = (root / "log" / f"{os.getpid()}.jsonl").open("w", buffering=1)
    print(json.dumps({"launch": vars(given)}), file=log)

    steps = itertools.count()

    def struck(fault, taken=0):
        with contextlib.suppress(FileNotFoundError):
            if taken >= int((root / fault).read_text() or 0):
                (root / fault).unlink()
                return True

    def admit(connection, request):
        status = next(knocks, 404 if request.path != "/sc2api" else 503 if busy.locked() else None)
        return status and connection.respond(status, "")

    def talk(connection):
        with busy:
            for message in connection:
                request = sc.Request.FromString(message)
                print(
                    json.dumps(MessageToDict(request, preserving_proto_field_name=True)), file=log
                )
                stepping = request.HasField("step")
                if request.HasField("quit") or (stepping and struck("die")):
                    os._exit(0)
                if stepping and struck("drop", next(steps)):
                    return
                time.sleep(60 if stepping and struck("hang") else 0)
                connection.send(game.answer(request).SerializeToString())

    if (root / "last_words").exists():
        sys.exit((root / "last_words").read_text())
    if struck("crash"):
        sys.exit("No graphics here.")
    with serve(talk, given.listen, int(given.port), process_request=admit, max_size=None) as server:
        server.serve_forever()


if __name__ == "__main__":
    main()
