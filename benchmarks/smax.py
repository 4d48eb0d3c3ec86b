"""Set the runs of a SMAX sweep beside another learner's, by CPU time without compilation.

    python -m rtsjax.train env=smax -m env.map=2s3z,5m_vs_6m seed=1,2,3 run_dir=SWEEP
    python -m benchmarks.smax runs=SWEEP peer=FOLDER out=FILE.svg

The peer's folder has a MAP.jsonl for each map, with `cpu_seconds` and `win_rate` for each update.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rtsjax import cli
from rtsjax.base.errors import UserError
from rtsjax.base.outputs import atomic_output
from rtsjax.comparing.runs import read_runs
from rtsjax.config import build, parse
from rtsjax.store.curves import chart_grid, line_chart
from rtsjax.store.metrics import read_metrics

WINDOW = 80_000  # Steps that a win rate is averaged over: about 1,500 games.


@dataclass
class SmaxOptions:
    runs: str = ""  # The folder of a sweep over `env.map` and `seed`.
    peer: str = ""  # The folder of the other learner's logs. Each row also has `env_steps`.
    name: str = "IPPO"  # The other learner's, for the chart.
    out: str = "smax.svg"  # The chart.


def curve(rows: list[dict]) -> np.ndarray:
    """[updates, 2]: CPU-seconds, and the mean win rate of the `WINDOW` steps before them."""
    table = [(row["env_steps"], row["cpu_seconds"], row.get("win_rate")) for row in rows]
    steps, seconds, wins = np.array(table, float).T  # An update in which no game ends has no rate.
    recent = (steps <= steps[:, None]) & (steps > steps[:, None] - WINDOW) & ~np.isnan(wins)
    means = np.where(recent, wins, 0).sum(axis=1) / np.maximum(recent.sum(axis=1), 1)
    return np.column_stack([seconds, means])


def seconds_to_reach(points: np.ndarray, win_rate: float) -> float:
    """Infinite if it never does."""
    seconds, wins = points.T
    return seconds[wins >= win_rate].min(initial=np.inf)


def _peer_curve(file: Path) -> np.ndarray:
    try:
        return curve([*map(json.loads, file.read_text().splitlines())])
    except (OSError, ValueError, KeyError) as error:
        raise UserError(f"Cannot read {file}: {error!r}. See --help.") from None


def _smax(arguments: list[str]) -> None:
    options = build(SmaxOptions, parse(arguments))
    if not (options.runs and options.peer):
        raise UserError("Give runs= a sweep, and peer= a folder of logs. See --help.")
    maps: dict[str, dict[str, np.ndarray]] = {}
    for run in read_runs([Path(options.runs)], None):
        seeds = maps.setdefault(run.config["env.map"], {})
        seeds[f"seed {run.config['seed']}"] = curve(read_metrics(run.folder))

    charts = []
    for name, seeds in maps.items():
        peer = _peer_curve(Path(options.peer, f"{name}.jsonl"))
        budget, target = peer[-1]
        print(f"{name}: {options.name} wins {target:.1%} after {budget:,.0f} CPU-s")
        for seed, points in seeds.items():
            seconds = seconds_to_reach(points, target)
            reached = f"as much after {seconds:.0f} CPU-s, {budget / seconds:.0f} times sooner"
            print(f"  {seed}: {reached}, and {points[-1, 1]:.1%} after {points[-1, 0]:.0f}")
        lines = seeds | {options.name: peer}
        series = {label: (points / [60, 1]).tolist() for label, points in lines.items()}
        charts.append(line_chart(f"Win rate on {name}", "CPU-minutes", series, y_range=(0, 1)))
    with atomic_output(Path(options.out), "out") as chart:
        chart.write_text(chart_grid(charts))


main = cli.Command(_smax, __doc__, SmaxOptions)

if __name__ == "__main__":
    raise SystemExit(main())
