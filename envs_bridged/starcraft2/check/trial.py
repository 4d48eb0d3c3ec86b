"""The steps of the check, as a program that writes a line of JSON for each. One game serves all."""

import json
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from envs_bridged.starcraft2 import actions, install, planes, session, tables
from envs_bridged.starcraft2.client import TIMEOUT, Client
from envs_bridged.starcraft2.features import FeatureSizes, Observer
from envs_bridged.starcraft2.replays import files
from envs_bridged.starcraft2.replays.playback import Playback
from envs_bridged.starcraft2.session import LEVELS, Session
from rtsjax.base.errors import UserError, require

MODULES = ("s2clientprotocol.sc2api_pb2", "websockets.sync.client", "sc2reader", "mpyq")
TRAIN = "SCV@CommandCenterTrain.0"
MARGIN = 3  # Seconds. A launch is given up so long before the deadline, to tell what the game said.
STRIDE, LOOPS = 32, 1024  # A worker takes 272 loops, once there are minerals for it.


def steps(map_name: str, scratch: Path, deadline: float) -> Iterator[str]:
    """What each has found, in the order of `report.STEPS`."""
    for module in MODULES:
        require(module, "starcraft2")
    yield "They can be imported."
    install.program()
    installs = (f"{name} has the builds {sorted(install.builds(name))}" for name in install.roots())
    yield "; ".join(installs) + "."
    area = install.find_map(map_name)
    yield f"{install.map_path(area)}, {area.stat().st_size:,} bytes."
    left = max(round(deadline - time.time()) - MARGIN, 1)
    with closing(Client([], left)) as client:
        client.timeout = TIMEOUT  # From here on, the report's own limit tells more.
        about = client.ask("ping")
        yield f"It is build {about.base_build}, with the data {about.data_version}."
        ids = session.join([client], area, races=("terran", "zerg"), level=LEVELS[0], seed=0)
        observer, found = _train_a_worker(Session([client], ids))
        yield found
        (path := scratch / f"check{install.SUFFIX}").write_bytes(client.ask("save_replay").data)
        yield _find_the_command(Playback(client, files.read(path)), observer)


def _train_a_worker(game: Session) -> tuple[Observer, str]:
    """Through the features and the actions that a policy has."""
    data = game.clients[0].ask("data", **session.TABLES)
    game_data = tables.GameData(tables.derive(data), data)
    names = game_data.tables
    sizes = FeatureSizes(512, 1, planes.shape(game.infos[0].start_raw, 1))
    observer = Observer(game_data, sizes, game.infos[0], player=game.ids[0], first=game.seen[0])

    def own(kind: str) -> np.ndarray:
        return (observer.shown.sides == 0) & (observer.shown.kinds == names["units"].index(kind))

    observer.observe(game.seen[0])
    workers = own("SCV").sum()
    ordered = False
    while own("SCV").sum() <= workers:
        if game.over or game.loop >= LOOPS:
            answer = "took the command" if ordered else "refused the command"
            raise UserError(f"By loop {game.loop}, no SCV had joined {workers}. The game {answer}.")
        action = actions.idle(observer)
        action[actions.TYPE] = names["commands"].index(TRAIN)
        action[actions.UNITS][np.flatnonzero(own("CommandCenter"))] = 1
        if not (command := actions.decode(observer, action)):
            raise UserError("The player has no command center. Name a map for melee games.")
        ordered = ordered or game.order(0, command)
        game.advance(game.loop + STRIDE)
        observer.observe(game.seen[0])
    known = f"{len(names['units'])} units and {len(names['commands'])} commands"
    return observer, f"{workers} SCVs, and one more by loop {game.loop}. It has {known}."


def _find_the_command(playback: Playback, observer: Observer) -> str:
    game = playback.start(observer.player)
    playback.check_fog(game)
    commands, end = playback.commands(game)
    train = observer.game_data.tables["commands"].index(TRAIN)
    for loop, command in commands:
        if observer.game_data.place.get((command.ability_id, "")) == train:
            return f"It has fog and {end} loops, and the command is in loop {loop}."
    raise UserError(f"None of its {len(commands)} commands in {end} loops trains the SCV.")


def _why(error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = ", ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return f"{type(error).__name__} at {places}: {error}"


def main(log: Path, map_name: str, deadline: float) -> None:
    tempfile.tempdir = str(log.parent)  # That folder is removed, however this process ends.
    with log.open("w", buffering=1) as lines:
        began = time.monotonic()
        try:
            for found in steps(map_name, log.parent, deadline):
                took, began = time.monotonic() - began, time.monotonic()
                print(json.dumps({"passed": f"{found} ({took:.1f} s)"}), file=lines)
        except Exception as error:  # Whatever it is, the report is to tell it.
            print(json.dumps({"failed": _why(error)}), file=lines)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], float(sys.argv[3]))
