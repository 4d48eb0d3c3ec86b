"""Extract goals (z) from the winners of StarCraft II replays. It needs no game.

    python -m envs_bridged.starcraft2.z REPLAY... out=FILE.json [anywhere=true]

A REPLAY is a file, or a folder to search for .SC2Replay files.
A goal is the winner's first 20 builds, and all that it built, for its map and match-up.
Train on them with goals.file=FILE.json. A replay that gives none is skipped, with the cause.
"""

import hashlib
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rtsjax import cli
from rtsjax.base.errors import UserError, require

from . import builds
from .replays import duels, files
from .session import LOOPS_A_SECOND


@dataclass
class GoalExtraction:
    out: str = ""  # The new JSON file to write the goals to.
    anywhere: bool = False  # The goals fit any map, and so hold no places.


def extract(path: Path, anywhere: bool = False) -> tuple[str, dict[str, Any]]:
    """A name that is the same for a copy of the replay, and the winner's goal."""
    from rtsjax.goals import strategies

    replay = files.read(path)
    try:
        duel = duels.read(replay)
    except UserError as error:
        raise UserError(f"{path} gives no goal: {error}.") from None
    if not duel.winner.built.builds:
        raise UserError(f"{path} gives no goal: its winner built nothing.")
    names, places, _ = zip(*duel.winner.built.builds, strict=True)
    area = builds.ANYWHERE if anywhere else builds.map_key(duel.map_name)
    situation = builds.situation(area, duel.winner.race, duel.loser.race)
    seconds = duel.loops / LOOPS_A_SECOND
    entry = strategies.entry(names, seconds, None if anywhere else places, situation)
    return f"{situation}/{hashlib.sha256(replay.data).hexdigest()[:12]}", entry


def _z(arguments: list[str]) -> None:
    from rtsjax.base.outputs import atomic_output
    from rtsjax.config import build, parse
    from rtsjax.goals import strategies

    from .env import GAME

    named, keys = cli.paths_and_keys(arguments)
    options = build(GoalExtraction, parse(keys))
    entries = {}
    paths = files.among(named)
    if not (paths and options.out):
        raise UserError("Name some replays or a folder of them, and out=FILE.json. See --help.")
    require("sc2reader", "starcraft2")
    with atomic_output(Path(options.out).expanduser(), "out") as draft:
        for path in paths:
            try:
                name, entries[name] = extract(path, options.anywhere)
            except UserError as error:
                print(f"warning: Skipped: {error}", file=sys.stderr)
        if not entries:
            raise UserError("No replay gave a goal, so nothing was written.")
        strategies.write(draft, GAME, dict(sorted(entries.items())))
    for situation, count in sorted(Counter(e["situation"] for e in entries.values()).items()):
        print(f"{count:6}  {situation}")
    print(f"Wrote {len(entries)} goals from {len(paths)} replays to {options.out}.")


main = cli.Command(_z, __doc__, GoalExtraction)

if __name__ == "__main__":
    raise SystemExit(main())
