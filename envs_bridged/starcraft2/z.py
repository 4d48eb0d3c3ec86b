"""Extract goals (z) from the winners of StarCraft II replays. It needs no game.

    python -m envs_bridged.starcraft2.z REPLAY... out=FILE.json [KEY=VALUE ...]

A REPLAY is a file, or a folder to search for .SC2Replay files.
A goal is the winner's first 20 builds, and all that it built, for its map and match-up.
Train on them with goals.file=FILE.json. A replay that gives none is skipped, with the cause.
DI-star's own Z files need no command: goals.file reads them as they are.
"""

import hashlib
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from rtsjax import cli
from rtsjax.base.errors import UserError, require
from rtsjax.base.fields import OneOf, Positive

from . import builds
from .replays import duels, files
from .session import LOOPS_A_SECOND, RACES


@dataclass
class GoalExtraction:
    out: str = ""  # The new JSON file to write the goals to.
    anywhere: bool = False  # The goals fit any map, and so hold no places.
    # Only winners of these races give a goal.
    races: list[Annotated[str, OneOf(RACES)]] = field(default_factory=lambda: [*RACES])
    min_builds: Positive = 1  # Only winners with so many builds give a goal. DI-star asks for 10.


def extract(path: Path, options: GoalExtraction | None = None) -> tuple[str, dict[str, Any]]:
    """A name that is the same for a copy of the replay, and the winner's goal."""
    from rtsjax.goals import strategies

    options = options or GoalExtraction()
    replay = files.read(path)
    try:
        duel = duels.read(replay)
        _check_winner(duel.winner, options)
    except UserError as error:
        raise UserError(f"{path} gives no goal: {error}.") from None
    names, places, _ = zip(*duel.winner.built.builds, strict=True)
    area = builds.ANYWHERE if options.anywhere else builds.map_key(duel.map_name)
    situation = builds.situation(area, duel.winner.race, duel.loser.race)
    seconds = duel.loops / LOOPS_A_SECOND
    entry = strategies.entry(
        names,
        seconds,
        places=None if options.anywhere else places,
        situation=situation,
        responsive=builds.RESPONSIVE,
    )
    return f"{situation}/{hashlib.sha256(replay.data).hexdigest()[:12]}", entry


def _check_winner(winner: duels.DuelPlayer, options: GoalExtraction) -> None:
    if (race := RACES[winner.race - 1]) not in options.races:
        raise UserError(f"its winner plays {race}, which is not among `races`")
    if not (count := len(winner.built.builds)):
        raise UserError("its winner built nothing")
    if count < options.min_builds:
        raise UserError(f"its winner has {count} builds, and min_builds is {options.min_builds}")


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
                name, entries[name] = extract(path, options)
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
