"""Draw a run's strength against the CPU time that it had used.

    python -m rtsjax.train env=orbitwars run_dir=RUN checkpoint.keep=100
    python -m benchmarks.strength run=RUN out=FILE.svg

The run's checkpoints and the opponents play one round robin. The first opponent has Elo 0.
"""

import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from rtsjax import cli, evaluate
from rtsjax.base.errors import UserError
from rtsjax.base.outputs import atomic_output
from rtsjax.config import build, parse
from rtsjax.store.catalog import numbered, read_meta
from rtsjax.store.curves import line_chart
from rtsjax.store.run import CHECKPOINTS


@dataclass
class StrengthOptions:
    run: str = ""  # A run that has kept two or more checkpoints.
    out: str = "strength.svg"  # The chart.
    opponents: list[str] = field(default_factory=lambda: ["starter", "scripted"])  # Any agents.
    games: int = 672  # Games in the whole round robin.
    seed: int = 0  # Seeds the maps and the sampling.


def _strength(arguments: list[str]) -> None:
    config = build(StrengthOptions, parse(arguments))
    checkpoints = numbered(Path(config.run, CHECKPOINTS))
    if len(checkpoints) < 2 or not config.opponents:
        raise UserError("Give run= a run with two or more checkpoints, and an opponent.")
    metas = [read_meta(path) for path in checkpoints]
    minutes = [meta["progress"]["cpu_seconds"] / 60 for meta in metas]
    agents = json.dumps([*config.opponents, *map(str, checkpoints)], ensure_ascii=False)
    with atomic_output(Path(config.out), "out") as chart, tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results.json")
        keys = {"env": metas[0]["config"]["env"]["name"], "agents": agents, "out": results}
        keys |= {"games": config.games, "seed": config.seed}
        if evaluate.main([f"{key}={value}" for key, value in keys.items()]):
            raise UserError("The games could not be played, so nothing was drawn.")
        ratings = [row["elo"] for row in json.loads(results.read_text())["results"]]
        ratings = [rating - ratings[0] for rating in ratings]
        series = {"policy": list(zip(minutes, ratings[len(config.opponents) :], strict=True))}
        for name, rating in zip(config.opponents, ratings, strict=False):
            series[Path(name).name] = [(0, rating), (minutes[-1], rating)]
        chart.write_text(line_chart("Elo", "CPU-minutes", series, width=640, height=320))


main = cli.Command(_strength, __doc__, StrengthOptions)

if __name__ == "__main__":
    raise SystemExit(main())
