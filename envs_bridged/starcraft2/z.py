"""Extract goals (z) from the winners of StarCraft II replays. It needs no game.

    python -m envs_bridged.starcraft2.z REPLAY... out=FILE.json [anywhere=true]

    REPLAY          a file, or a folder to search for .SC2Replay files
    anywhere=true   the goals fit any map, and so hold no places

A goal is the winner's first 20 builds, and all that it built, for its map and match-up.
Train on them with goals.file=FILE.json. An unreadable replay is named and skipped.
"""

import hashlib
import io
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rtsjax import cli
from rtsjax.errors import UserError, require
from rtsjax.files import walk

from . import builds, replays
from .builds import COSMETIC
from .match import LOOPS_A_SECOND

UNIT_EVENTS = ("UnitInitEvent", "UnitBornEvent", "UnitTypeChangeEvent")


@dataclass
class Options:
    out: str = ""
    anywhere: bool = False


def ledgers(replay: Any) -> dict[int, tuple[int, builds.Ledger]]:
    """Each player's race and builds. Its first hall tells the race, in any client's language."""
    events = [each for each in replay.tracker_events if each.name in UNIT_EVENTS]
    halls = {e.control_pid: e for e in events if not e.frame and e.unit_type_name in builds.HALLS}
    if len(halls) != 2:
        raise UserError("it is not a game of two players" if events else "it has no tracker events")
    starts = [hall.location for hall in halls.values()]
    own = {p: builds.Ledger(*starts[::way]) for p, way in zip(halls, (1, -1), strict=True)}
    born: dict[int, Any] = {}
    for event in replay.tracker_events:
        if event.name in UNIT_EVENTS:
            birth, name = born.setdefault(event.unit_id, event), event.unit_type_name
            if name in builds.UNITS and getattr(birth, "control_pid", None) in own:
                own[birth.control_pid].note(event.frame, name, event.unit_id, birth.location)
        elif event.name == "UpgradeCompleteEvent" and not COSMETIC.search(event.upgrade_type_name):
            own[event.pid].note(event.frame, event.upgrade_type_name)
    return {p: (1 + builds.HALLS.index(hall.unit_type_name), own[p]) for p, hall in halls.items()}


def extract(path: Path, anywhere: bool = False) -> tuple[str, dict[str, Any]]:
    """A name that is the same for a copy of the replay, and the winner's goal."""
    from rtsjax import goals

    data, reader = replays.read(path).data, require("sc2reader", "starcraft2")
    try:
        replay = reader.load_replay(io.BytesIO(data), load_level=3, engine=None)
        players, winners = ledgers(replay), [p.pid for p in replay.players if p.result == "Win"]
        if len(winners) != 1:
            raise UserError("it has no winner")
        (race, ledger), (rival, _) = players.pop(winners[0]), *players.values()
    except Exception as error:  # The reader has no one exception for a replay that it cannot read.
        why = error if isinstance(error, UserError) else f"sc2reader fails with {error!r:.200}"
        raise UserError(f"{path} gives no goal: {why}.") from None
    if not ledger.builds:
        raise UserError(f"{path} gives no goal: its winner built nothing.")
    names, places, _ = zip(*ledger.builds, strict=True)
    area = builds.ANYWHERE if anywhere else builds.map_key(replay.map_name)
    situation, seconds = builds.situation(area, race, rival), replay.frames / LOOPS_A_SECOND
    entry = goals.entry(names, seconds, None if anywhere else places, situation)
    return f"{situation}/{hashlib.sha256(data).hexdigest()[:12]}", entry


def _files(path: Path) -> list[Path]:
    return [*filter(replays.recognises, walk(path))] if path.is_dir() else [path]


def _z(arguments: list[str]) -> None:
    from rtsjax import goals
    from rtsjax.config import build, parse
    from rtsjax.store.outputs import drafting

    from .env import GAME

    named, keys = cli.paths_and_keys(arguments)
    options, entries = build(Options, parse(keys)), {}
    paths = [file for path in named for file in _files(path)]
    if not (paths and options.out):
        raise UserError("Name some replays or a folder of them, and out=FILE.json. See --help.")
    require("sc2reader", "starcraft2")
    with drafting(Path(options.out).expanduser(), "out") as draft:
        for path in paths:
            try:
                name, entries[name] = extract(path, options.anywhere)
            except UserError as error:
                print(f"warning: Skipped: {error}", file=sys.stderr)
        if not entries:
            raise UserError("No replay gave a goal, so nothing was written.")
        goals.write(draft, GAME, dict(sorted(entries.items())))
    for situation, count in sorted(Counter(e["situation"] for e in entries.values()).items()):
        print(f"{count:6}  {situation}")
    print(f"Wrote {len(entries)} goals from {len(paths)} replays to {options.out}.")


def main(arguments: Sequence[str]) -> int:
    return cli.run(_z, __doc__, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
