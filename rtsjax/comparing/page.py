"""What the page shows, and the one file that holds it. `page.js` draws it."""

import json
import os
import statistics
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

from rtsjax.base.errors import UserError
from rtsjax.base.outputs import new_files, write_atomically

from .bands import MOST_POINTS, band
from .runs import AXES, Run
from .standings import Standings

if TYPE_CHECKING:
    from .groups import Group

STAMP = "<!-- Written by rtsjax.compare, which may overwrite it. -->"
PANEL_POINTS = 6000  # Many groups share so many points in a panel, down to `FEWEST_POINTS` each.
FEWEST_POINTS = 20
RESULTS = ("elo", "win_rate", "mean_return")  # Those of a run that its group has the mean of.

Data = dict[str, Any]


def check_writable(out: Path) -> None:
    if os.path.lexists(out) and not _is_ours(out):
        raise UserError(f"{out} exists and is not a page of rtsjax.compare. Choose another out=.")
    new_files(out.parent, [], "out")


def write(out: Path, data: Data) -> None:
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    page = Template(_read("page.html")).substitute(
        style=_read("page.css"),
        script=_read("chart.js") + _read("page.js"),
        data=text.replace("<", r"\u003c"),  # So no name can end the element that it is stored in.
    )
    check_writable(out)  # Again, since the games took a while.
    try:
        write_atomically(out, f"{STAMP}\n{page}")
    except OSError as error:
        raise UserError(f"Cannot write {out}: {error.strerror}. Choose another out=.") from None


def contents(
    groups: "Sequence[Group]", metrics: list[str], standings: Standings | None, notes: list[str]
) -> Data:
    points = min(max(PANEL_POINTS // len(groups), FEWEST_POINTS), MOST_POINTS)
    results = dict(zip(standings.runs, standings.results, strict=False)) if standings else {}
    return {
        "metrics": metrics,
        "keys": [*groups[0].keys],
        "groups": [_group(group, metrics, results, points) for group in groups],
        "standings": standings and _standings(standings, groups),
        "notes": notes,
    }


def _group(group: "Group", metrics: list[str], results: dict[Run, Data], points: int) -> Data:
    """`values` are in the order of the keys, and `finals` and `curves` in that of the metrics."""
    runs = group.runs
    played = [results[run] for run in runs if run in results]
    return {
        "label": group.label,
        "values": [*group.keys.values()],
        "runs": [{"name": r.name, "seed": str(r.config.get("seed", ""))} | r.reached for r in runs],
        "finals": [_spread([run.finals.get(metric) for run in runs]) for metric in metrics],
        "curves": [_curves(runs, metric, points) for metric in metrics],
    } | {key: _spread([row.get(key) for row in played]) for key in RESULTS}


def _curves(runs: list[Run], metric: str, points: int) -> Data:
    """A band for each axis on which it has one. That of a lone run is only its line."""
    curves = [run.curves[metric] for run in runs if metric in run.curves]
    by_axis = {}
    for column, axis in enumerate(AXES):
        if found := band([curve[:, [column, -1]] for curve in curves], points):
            by_axis[axis] = {
                name: [float(f"{value:.7g}") for value in values.tolist()]
                for name, values in found._asdict().items()
                if len(runs) > 1 or name in ("x", "mean")
            }
    return by_axis


def _spread(values: Sequence[float | None]) -> Data | None:
    """The mean of those that are known, and with several, their sample standard deviation."""
    if not (known := [value for value in values if value is not None]):
        return None
    deviation = statistics.stdev(known) if len(known) > 1 else None
    return {"mean": statistics.fmean(known), "deviation": deviation}


def _standings(standings: Standings, groups: "Sequence[Group]") -> Data:
    """An agent that is no run has no group."""
    number = {run: index for index, group in enumerate(groups) for run in group.runs}
    places = dict(enumerate(number[run] for run in standings.runs))
    shown = ("agent", "update", "games", "errors", "win_rate_interval", *RESULTS)
    agents = [
        {key: row.get(key) for key in shown} | {"group": places.get(index)}
        for index, row in enumerate(standings.results)
    ]
    return {
        "setting": standings.setting,
        "agents": agents,
        "points": standings.points,
        "games": standings.games,
    }


def _is_ours(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(STAMP)) == STAMP.encode()
    except OSError:
        return False


def _read(name: str) -> str:
    return (resources.files(__package__) / name).read_text(encoding="utf-8")
