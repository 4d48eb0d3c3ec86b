"""What `rtsjax.evaluate` prints of its report."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from . import ratings
from .agents import told_apart
from .reports import Json, seats_of

LISTED = 10  # The most lost games that are named for an agent.


def first_losses(report: Json) -> list[Json]:
    """The entries of `played` that the summary lists: the first agent's first lost games."""
    numbers = (report["results"][0]["lost"] or [])[:LISTED]
    return [game for game in report["played"] if game["game"] in numbers]


def summary(report: Json) -> str:
    """The results with each distinct error, the env's counts, and the lost games."""
    results = _table([*map(_cells, report["results"])], left=["agent"])
    parts = [*results, *_errors(report)], _counts(report), _losses(report)
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _table(rows: Sequence[Mapping[str, str]], left: Collection[str]) -> list[str]:
    """Lines for rows of cells by heading. The columns named in `left` are aligned to the left."""
    columns = []
    for heading in rows[0]:
        cells = [heading, *(row[heading] for row in rows)]
        width = max(map(len, cells))
        align = str.ljust if heading in left else str.rjust
        columns.append([align(cell, width) for cell in cells])
    return ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]


def _errors(report: Json) -> list[str]:
    errors: dict[str, list[str]] = {}
    for game in report["played"]:
        for error in game["errors"]:
            agent = report["results"][game["seats"][error["seat"]]]["agent"]
            where = f"game {game['game']}, step {error['step']}"
            errors.setdefault(f"{agent}: {error['status']}: {error['text']}", []).append(where)
    return [f"{what} [{len(where)}x, first in {where[0]}]" for what, where in errors.items()]


def _counts(report: Json) -> list[str]:
    """The agents' means, without those that are 0 for all, and then the totals."""
    results = report["results"]
    seatings = [Counter(game["seats"]) for game in report["played"]]
    uneven = any(len(set(seating.values())) > 1 for seating in seatings)
    title = "per game and seat" if uneven else "per game"
    names = sorted({name for row in results for name, count in row["stats"].items() if count})
    rows = [{title: name} for name in names]
    for index, (result, heading) in enumerate(zip(results, _labels(results), strict=True)):
        divisor = sum(seating[index] for seating in seatings) if uneven else result["games"]
        for name, row in zip(names, rows, strict=True):
            count = result["stats"].get(name)
            row[heading] = "" if count is None else f"{count / divisor:,.2f}"
    lines = _table(rows, left=[title]) if rows else []
    totals = ", ".join(f"{name} {count:,}" for name, count in report["stats"].items())
    return [*lines, f"In all games: {totals}"] if totals else lines


def _losses(report: Json) -> list[str]:
    """A table of the first agent's lost games, and the numbers of the others'."""
    labels = _labels(report["results"])
    lines = []
    for index, (label, result) in enumerate(zip(labels, report["results"], strict=True)):
        if not (lost := result["lost"]):
            continue
        heading = f"Games that {label} lost:"
        more = [f"and {len(lost) - LISTED:,} more"] if len(lost) > LISTED else []
        if index == 0:
            rows = [_loss_cells(game, labels) for game in first_losses(report)]
            lines += [heading, *_table(rows, left=["lost to", "replay"]), *more]
        else:
            lines.append(" ".join([heading, ", ".join(map(str, lost[:LISTED])), *more]))
    return lines


def _loss_cells(game: Json, labels: Sequence[str]) -> dict[str, str]:
    """The line of a game that the first agent lost, by heading."""
    seating, places = game["seats"], game["places"]
    own = seats_of(0, seating)
    cells = {"game": str(game["game"])}
    if rivals := [seat for seat in range(len(seating)) if seat not in own]:
        best = min(rivals, key=places.__getitem__)
        failed = any(error["seat"] in own for error in game["errors"])
        cells["seat"] = ",".join(map(str, own))
        victor = f"{labels[seating[best]]} in seat {best}" if places[best] == 1 else "the game"
        cells["lost to"] = "its own error" if failed else victor
    cells["place"] = str(min(places[seat] for seat in own))
    cells["steps"] = f"{game['steps']:,}"
    return cells | ({"replay": game["replay"]} if game["replay"] else {})


def _labels(results: Sequence[Json]) -> list[str]:
    return told_apart([row["agent"] for row in results])


def _cells(row: Json) -> dict[str, str]:
    """One agent's line, by heading."""
    cells = {key: str(row[key]) for key in ("agent", *ratings.COUNTS) if row[key] is not None}
    if row["win_rate"] is not None:
        rate = "{:.1%} ({:.1%} to {:.1%})".format(row["win_rate"], *row["win_rate_interval"])
        cells["win rate (95% interval)"] = rate
    cells["mean return"] = "" if row["mean_return"] is None else f"{row['mean_return']:.4g}"
    return cells | ({"Elo": f"{row['elo']:+.0f}"} if "elo" in row else {})
