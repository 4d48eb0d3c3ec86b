"""Finding run folders, and reading of each what a comparison needs."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from rtsjax.base.errors import UserError
from rtsjax.base.passwords import without_passwords
from rtsjax.config import flatten
from rtsjax.store.curves import is_number
from rtsjax.store.metrics import read_metrics
from rtsjax.store.run import CHECKPOINTS, CONFIG, METRICS, read_config

from .bands import thin

MAX_RUNS = 1000
MAX_DEPTH = 3  # Of a run under a folder that the user names.
MAX_METRICS = 60
AXES = ("env_steps", "seconds", "cpu_seconds")
USUAL_METRICS = (
    *("win_rate", "win_rate/*", "stage_win_rate", "episode_return", "eval_return", "merit"),
    *("elo/main_0", "accuracy/*", "loss", "loss/*", "entropy", "entropy/*", "kl"),
    "steps_per_second",
)


@dataclass(eq=False)
class Run:
    name: str  # Its path from the folder that holds all the runs.
    folder: Path
    config: dict[str, Any]  # By dotted key, without passwords.
    logged: list[str]  # The names of all its metrics.
    curves: dict[str, np.ndarray]  # [points, 4] for each chosen metric: `AXES`, then its value.
    finals: dict[str, float]  # The mean of the last tenth of each chosen metric's values.
    reached: dict[str, float]  # Each of `AXES` at its last update.

    @property
    def status(self) -> str | None:
        """How it falls short of its length, if it does."""
        if not self.logged:
            return "has logged no update"
        steps, minutes = self.reached["env_steps"], self.reached["seconds"] / 60
        total, limit = self.config.get("total_steps", 0), self.config.get("max_minutes", 0)
        if is_number(total) and steps < total:
            return f"is unfinished, at {steps:,.0f} of {total:,} steps"
        if not total and is_number(limit) and minutes < limit:
            return f"is unfinished, at {minutes:.3g} of {limit:g} minutes"
        return None


def read_runs(paths: Sequence[Path], patterns: Sequence[str] | None) -> list[Run]:
    """Each run once, in the order of `paths`, with the metrics that `patterns` choose."""
    if not paths:
        raise UserError("Name the runs to compare, or folders that hold them. See --help.")
    folders: dict[Path, Path] = {}
    for path in paths:
        for folder in _runs_in(path.expanduser()):
            folders.setdefault(folder.resolve(), folder)
    if len(folders) > MAX_RUNS:
        raise UserError(f"A page holds up to {MAX_RUNS:,} runs, not {len(folders):,}. Name fewer.")
    named = zip(_names([*folders.values()]), folders.values(), strict=True)
    return [_read(name, folder, patterns or USUAL_METRICS) for name, folder in named]


def metrics_to_draw(runs: Sequence[Run], patterns: Sequence[str] | None) -> list[str]:
    logged = sorted({name for run in runs for name in run.logged})
    for pattern in patterns or ():
        if not _matching(logged, [pattern]):
            found = ", ".join(logged) or "nothing yet"
            raise UserError(f"metrics: no run has {pattern!r}. They have logged {found}.")
    return _matching(logged, patterns or USUAL_METRICS)


def _runs_in(path: Path) -> list[Path]:
    try:
        if not path.is_dir():
            problem = "is a file" if path.exists() else "does not exist"
        elif found := [*_search(path, MAX_DEPTH)]:
            return found
        else:
            problem = f"is not a run (a folder with {CONFIG} and {METRICS}), and holds none"
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from None
    advice = "Name a run or a sweep's folder. A bot, a checkpoint or an export goes in agents=[...]"
    raise UserError(f"{path} {problem}. {advice}.")


def _search(folder: Path, depth: int) -> Iterator[Path]:
    if (folder / CONFIG).is_file() and any((folder / n).exists() for n in (METRICS, CHECKPOINTS)):
        yield folder
    elif depth:
        for entry in sorted(folder.iterdir()):
            if entry.is_dir() and not entry.name.startswith(".") and entry.name != "lost+found":
                yield from _search(entry, depth - 1)


def _names(folders: list[Path]) -> list[str]:
    paths = [Path(os.path.normpath(folder.absolute())) for folder in folders]
    try:
        parent = os.path.commonpath([path.parent for path in paths])
    except ValueError:  # They are on several drives.
        return [*map(str, paths)]
    return [path.relative_to(parent).as_posix() for path in paths]


def _read(name: str, folder: Path, patterns: Sequence[str]) -> Run:
    config = flatten(without_passwords(read_config(folder)))
    if not (config.get("total_steps") or config.get("max_minutes")):
        config["total_steps"] = config.get("scale.total_steps")
    try:
        rows = read_metrics(folder)
    except OSError as error:
        raise UserError(f"Cannot read {folder / METRICS}: {error.strerror}.") from None
    logged = sorted({key for row in rows for key, value in row.items() if is_number(value)})
    axes = np.stack([_column(rows, axis) for axis in AXES], axis=1)
    curves, finals = {}, {}
    for metric in _matching(logged, patterns):
        values = _column(rows, metric)
        points = np.column_stack([axes, values])[~np.isnan(values)]
        curves[metric] = thin(points)
        finals[metric] = float(points[-max(len(points) // 10, 1) :, -1].mean())
    reached = np.nan_to_num(axes).max(axis=0, initial=0).tolist()
    return Run(
        name=name,
        folder=folder,
        config=config,
        logged=logged,
        curves=curves,
        finals=finals,
        reached=dict(zip(AXES, reached, strict=True)),
    )


def _column(rows: list[dict], key: str) -> np.ndarray:
    """NaN where a row has no number."""
    return np.array([row[key] if is_number(row.get(key)) else np.nan for row in rows], float)


def _matching(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """In the order of the patterns. A name with brackets in it still matches itself."""
    found = (n for pattern in patterns for n in names if n == pattern or fnmatchcase(n, pattern))
    return [*dict.fromkeys(found)]
