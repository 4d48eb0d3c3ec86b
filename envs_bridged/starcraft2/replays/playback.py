"""Replays in the game: played back, checked and saved."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from envs_bridged.starcraft2 import install
from envs_bridged.starcraft2.client import TIMEOUT, Client
from envs_bridged.starcraft2.config import StarCraft2Config
from envs_bridged.starcraft2.engine import replay_name
from envs_bridged.starcraft2.session import LOOPS_A_SECOND, MAX_LOOPS, OPTIONS, Session
from rtsjax.base.errors import UserError
from rtsjax.base.outputs import atomic_output

from .files import ReplayFile, read

FIRST_PLAYABLE = 55958  # The build of patch 3.16.1, which brought the API.
OBSERVER = 3  # The protocol's type of player.
STRIDE = 50  # Loops between two looks at a replay whose commands are being gathered.


class Playback:
    def __init__(self, client: Client, replay: ReplayFile) -> None:
        self.client = client
        self.info = client.ask("replay_info", replay_data=replay.data)
        self._source = {"replay_data": replay.data}
        # The game looks for any other map in its Battle.net cache.
        if self.info.local_map_path.lower().endswith(".sc2map"):
            self._source["map_data"] = install.find_map(self.info.local_map_path).read_bytes()
        self.players = [p for p in self.info.player_info if p.player_info.type != OBSERVER]

    def start(self, player: int) -> Session:
        self.client.ask("start_replay", observed_player_id=player, options=OPTIONS, **self._source)
        return Session([self.client], [player])

    def commands(self, player: int) -> tuple[list[tuple[int, Any]], int]:
        """A player's unit commands, each after the loop that ran it, and the last loop."""
        game = self.start(player)
        found = []
        end = min(self.info.game_duration_loops, MAX_LOOPS)
        while not game.over and game.loop < end:
            for action in game.advance(min(game.loop + STRIDE, end))[0].actions:
                if action.action_raw.HasField("unit_command"):
                    if not action.HasField("game_loop"):
                        raise UserError("Its build does not tell when a command was given.")
                    command = type(action.action_raw.unit_command)()  # Lets go of the response.
                    command.CopyFrom(action.action_raw.unit_command)
                    found.append((action.game_loop, command))
        return found, game.loop


@contextmanager
def playing(path: Path, servers: list[str], timeout: float) -> Iterator[Playback]:
    """In the build that recorded it. Any error names the file."""
    replay = read(path)
    try:
        if replay.version.build < FIRST_PLAYABLE:
            raise UserError(f"It is from patch {replay.patch}. The game's API came with 3.16.1.")
        with closing(Client(servers, timeout, replay.version)) as client:
            yield Playback(client, replay)
    except UserError as error:
        raise type(error)(f"Cannot play {path}. {error}") from None


def save_replay(
    env: StarCraft2Config, path: Path, seed: int, names: Sequence[str], moves: Any
) -> None:
    """The game's own, which its engine has kept."""
    start = {name: column[0] for name, column in moves["start"].items()}
    with atomic_output(path, "replays") as draft:
        shutil.copyfile(env.spool / replay_name(start), draft)


def verify_replay(path: Path) -> str:
    with playing(path, [], TIMEOUT) as playback:
        info = playback.info
        player = playback.players[0].player_info.player_id
        commands, end = playback.commands(player)
        if end < info.game_duration_loops - 5 * LOOPS_A_SECOND:
            raise UserError(f"It ends at loop {end:,} of {info.game_duration_loops:,}.")
    return f"{path}: {info.map_name}, {end:,} loops, {len(commands):,} commands of player {player}."
