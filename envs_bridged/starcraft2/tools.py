"""What the framework's commands may ask of StarCraft II: see `rtsjax.tools.Tools`."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rtsjax.base.errors import UserError
from rtsjax.base.outputs import atomic_output

from .demonstrations import demonstrate
from .engine import replay_name
from .env import StarCraft2
from .install import SUFFIX
from .live import play_live
from .match import LOOPS_A_SECOND
from .replays import playing, recognises

EVALUATION: dict[str, Any] = {"replays": None}

__all__ = ["SUFFIX", "demonstrate", "play_live", "recognises"]


def save_replay(env: StarCraft2, path: Path, seed: int, names: Sequence[str], moves: Any) -> None:
    """The game's own, which its engine has kept."""
    start = {name: column[0] for name, column in moves["start"].items()}
    with atomic_output(path, "replays") as draft:
        shutil.copyfile(env.spool / replay_name(start), draft)


def verify_replay(path: Path) -> str:
    with playing(path, [], StarCraft2().engines.timeout) as playback:
        info, player = playback.info, playback.players[0].player_info.player_id
        commands, end = playback.commands(player)
        if end < info.game_duration_loops - 5 * LOOPS_A_SECOND:
            raise UserError(f"It ends at loop {end:,} of {info.game_duration_loops:,}.")
    return f"{path}: {info.map_name}, {end:,} loops, {len(commands):,} commands of player {player}."
