"""What `rtsjax.compare` does."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rtsjax.base.errors import UserError
from rtsjax.config import build, take_group

from . import page
from .config import NEEDS_GAMES, Compare
from .runs import MAX_METRICS, metrics_to_draw, read_runs


def compare(paths: Sequence[Path], values: Mapping[str, Any]) -> Path:
    """Write the page of the runs in `paths`, and return its path.

    `values` are the keys of `Compare` and `env.KEY`, as `config.parse` gives them.
    """
    values = dict(values)
    overrides = take_group(values, "env")
    config = build(Compare, values)
    if overrides and not config.games:
        raise UserError(f"env.{next(iter(overrides))}= {NEEDS_GAMES}")
    runs = read_runs(paths, config.metrics)
    metrics = metrics_to_draw(runs, config.metrics)
    out = Path(config.out).expanduser()
    page.check_writable(out)

    from .groups import group_runs  # After the mistakes, which should not wait for JAX.

    groups = group_runs(runs)
    notes = [f"{run.name} {run.status}." for run in runs if run.status]
    if len(metrics) > MAX_METRICS:
        notes.append(f"Of {len(metrics)} metrics, {MAX_METRICS} are drawn. Choose with metrics=.")
    standings = None
    if config.games:
        from .round_robin import round_robin

        standings = round_robin(runs, config, overrides, notes)
    page.write(out, page.contents(groups, metrics[:MAX_METRICS], standings, notes))
    print(*notes, f"Wrote {out}. Open it in a browser: {out.absolute().as_uri()}", sep="\n")
    return out
