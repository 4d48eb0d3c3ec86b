"""What `rtsjax.evaluate` stores and prints of its games."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rtsjax.base.errors import UserError
from rtsjax.base.files import read_bytes
from rtsjax.base.outputs import new_files, unused
from rtsjax.policy import Policy

from . import ratings
from .match import MatchSpec, Result


def report(
    names: Sequence[str],
    agents: Sequence[Policy | Path | str],
    matches: Sequence[MatchSpec],
    results: Mapping[int, Result],
    winners: bool = True,
) -> dict[str, Any]:
    """`results` are those of the games that ended, by their numbers. See `Spec.winners`."""
    games = {number: (matches[number], results[number]) for number in sorted(results)}
    rows = [
        {"agent": name}
        | {key: getattr(agent, key, None) for key in ("checkpoint", "update", "temperature")}
        | ratings.record(index, [*games.values()])
        | {"mean_return": ratings.mean_return(index, [*games.values()])}
        for index, (name, agent) in enumerate(zip(names, agents, strict=True))
    ]
    if not winners:
        for row in rows:
            row |= dict.fromkeys((*ratings.OUTCOMES.values(), "win_rate", "win_rate_interval"))
    if len(names) > 2 and len(set(matches[0].seats)) > 1:
        for row, rating in zip(rows, ratings.elo(len(names), [*games.values()]), strict=True):
            row["elo"] = round(rating, 1)
    stats: Counter[str] = Counter()
    for result in results.values():
        stats.update(result.stats)
    played = [
        {"game": number, **match._asdict(), "places": result.places, "steps": result.steps}
        | {"returns": result.returns, "errors": [fault._asdict() for fault in result.faults]}
        for number, (match, result) in games.items()
    ]
    return {"results": rows, "stats": dict(sorted(stats.items())), "played": played}


def summary(report: dict[str, Any]) -> str:
    """A report as a table, followed by each distinct error and the env's counts."""
    results = report["results"]
    cells = [*map(_cells, results)]
    rows = [[*cells[0]], *([*row.values()] for row in cells)]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    padded = ([name.ljust(first), *map(str.rjust, rest, widths)] for name, *rest in rows)
    lines = ["  ".join(row).rstrip() for row in padded]
    errors: dict[str, list[str]] = {}
    for game in report["played"]:
        for error in game["errors"]:
            what = f"{results[game['seats'][error['seat']]]['agent']}: {error['status']}"
            where = f"game {game['game']}, step {error['step']}"
            errors.setdefault(f"{what}: {error['text']}", []).append(where)
    lines += [f"{what} [{len(where)}x, first in {where[0]}]" for what, where in errors.items()]
    stats = ", ".join(f"{name} {count:,}" for name, count in report["stats"].items())
    return "\n".join([*lines, f"In all games: {stats}"] if stats else lines)


def _cells(row: dict[str, Any]) -> dict[str, str]:
    """One agent's line, by heading."""
    cells = {key: str(row[key]) for key in ("agent", *ratings.COUNTS) if row[key] is not None}
    if row["win_rate"] is not None:
        rate = "{:.1%} ({:.1%} to {:.1%})".format(row["win_rate"], *row["win_rate_interval"])
        cells["win rate (95% interval)"] = rate
    cells["mean return"] = "" if row["mean_return"] is None else f"{row['mean_return']:.4g}"
    return cells | ({"Elo": f"{row['elo']:+.0f}"} if "elo" in row else {})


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
