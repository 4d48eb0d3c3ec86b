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

from .files import ReplayFile, playable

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

    def commands(self, game: Session, stride: int = STRIDE) -> tuple[list[tuple[int, Any]], int]:
        """From a `start`: the player's unit commands, each after its loop, and the last loop.

        Early builds do not tell a command's loop. They begin again, and are watched in every loop.
        """
        found = []
        end = min(self.info.game_duration_loops, MAX_LOOPS)
        while not game.over and game.loop < end:
            for action in game.advance(min(game.loop + stride, end))[0].actions:
                if action.action_raw.HasField("unit_command"):
                    timed = action.HasField("game_loop")
                    if not timed and stride > 1:
                        return self.commands(self.start(game.ids[0]), stride=1)
                    command = type(action.action_raw.unit_command)()  # Lets go of the response.
                    command.CopyFrom(action.action_raw.unit_command)
                    found.append((action.game_loop if timed else game.loop, command))
        return found, game.loop

    def check_fog(self, game: Session) -> None:
        """From a `start`, at which no player sees another's units."""
        others = {each.player_info.player_id for each in self.players} - {game.ids[0]}
        if any(unit.owner in others for unit in game.seen[0].raw_data.units):
            raise UserError(
                "The game shows it without fog of war, so a clone would learn with the enemy in "
                "sight. Builds before 4.10 do that on Windows: decode it on Linux."
            )


@contextmanager
def playing(path: Path, servers: list[str], timeout: float) -> Iterator[Playback]:
    """In the build that recorded it. Any error names the file."""
    replay = playable(path)
    try:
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
        commands, end = playback.commands(playback.start(player))
        if end < info.game_duration_loops - 5 * LOOPS_A_SECOND:
            raise UserError(f"It ends at loop {end:,} of {info.game_duration_loops:,}.")
    return f"{path}: {info.map_name}, {end:,} loops, {len(commands):,} commands of player {player}."
