"""What `rtsjax.evaluate` stores of its games."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rtsjax.base.errors import UserError
from rtsjax.base.files import read_bytes
from rtsjax.base.outputs import new_files, unused
from rtsjax.policy import Policy

from . import ratings
from .match import MatchSpec, Result

Json = dict[str, Any]


def report(
    names: Sequence[str],
    agents: Sequence[Policy | Path | str],
    matches: Sequence[MatchSpec],
    results: Mapping[int, Result],
    *,
    replays: Sequence[Path] | None = None,
    winners: bool = True,
) -> Json:
    """`results` are those of the games that ended, by their numbers. See `Spec.winners`."""
    games = {number: (matches[number], results[number]) for number in sorted(results)}
    rows = [
        {"agent": name}
        | {key: getattr(agent, key, None) for key in ("checkpoint", "update", "temperature")}
        | ratings.record(index, [*games.values()])
        | {"mean_return": ratings.mean_return(index, [*games.values()])}
        | {"stats": _agent_stats(index, [*games.values()]), "lost": ratings.lost(index, games)}
        for index, (name, agent) in enumerate(zip(names, agents, strict=True))
    ]
    if not winners:
        undefined = (*ratings.OUTCOMES.values(), "win_rate", "win_rate_interval", "lost")
        for row in rows:
            row |= dict.fromkeys(undefined)
    if len(names) > 2 and len(set(matches[0].seats)) > 1:
        for row, rating in zip(rows, ratings.elo(len(names), [*games.values()]), strict=True):
            row["elo"] = round(rating, 1)
    stats: Counter[str] = Counter()
    for result in results.values():
        stats.update({name: int(np.sum(count)) for name, count in result.stats.items()})
    played = [
        {"game": number, **match._asdict(), "places": result.places, "steps": result.steps}
        | {"returns": result.returns, "errors": [fault._asdict() for fault in result.faults]}
        | {"replay": str(replays[number]) if replays else None}
        for number, (match, result) in games.items()
    ]
    return {"results": rows, "stats": dict(sorted(stats.items())), "played": played}


def _agent_stats(agent: int, games: ratings.Games) -> dict[str, int]:
    """The counts of its seats, and a whole game's where no other agent sits."""
    stats: Counter[str] = Counter()
    for match, result in games:
        seats = seats_of(agent, match.seats)
        for name, count in result.stats.items():
            if len(seats) == len(match.seats):
                stats[name] += int(np.sum(count))
            elif seats and isinstance(count, list):
                stats[name] += sum(count[seat] for seat in seats)
    return dict(sorted(stats.items()))


def seats_of(agent: int, seating: Sequence[int]) -> list[int]:
    return [seat for seat, sitter in enumerate(seating) if sitter == agent]


def warn_of_overflow(stats: dict[str, int]) -> None:
    for name, count in stats.items():
        if count and name.endswith("_overflow"):
            warning = "%s is %d, so the results are not exact. Raise that capacity of the env."
            logging.getLogger("rtsjax").warning(warning, name, count)


def make_way(path: Path) -> Path:
    """Check that a report can be written at `path`. An unfinished one is moved aside."""
    with suppress(UserError):  # A file that is missing or unreadable is no unfinished report.
        if b'\n "finished": false,' in read_bytes(path, 2**20):
            aside = path.rename(unused(path.with_stem(f"{path.stem}_unfinished")))
            print(f"Moved the report of an evaluation that was stopped to {aside}.")
    return new_files(path.parent, [path.name], "out")[0]
