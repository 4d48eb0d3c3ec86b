"""What `rtsjax.pretrain run=RUN` does: score an autoencoder on whole maps."""

import dataclasses
import json
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rtsjax.base.errors import UserError
from rtsjax.base.outputs import atomic_output
from rtsjax.env import Env
from rtsjax.store import autoencoders

from . import dataset
from .config import SCORING, Scoring
from .reconstruction import rates
from .trainer import score

FORMAT_VERSION = 1  # Of the scores.


def score_run(config: Scoring, env: Env) -> None:
    params, checkpoint = autoencoders.load("run", config.run, env.spec)
    print(f"Scoring {checkpoint}.")
    with ExitStack() as stack:
        out = config.out and stack.enter_context(
            atomic_output(Path(config.out).expanduser(), "out")
        )
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if not (games := dataset.collect(config, stack.enter_context(env), folder, SCORING)):
            raise UserError(f"data={config.data} holds no readable game.")
        maps = score(params, games, env.spec)
        results = {
            name: {key: counts[key] for key in ("games", "snapshots")}
            | {"players_per_game": counts["players"] // counts["games"]}
            | {"border_tiles": counts["border", "all"]}
            | rates(counts, env.spec.tile_structures)
            for name, counts in (maps | {"all": sum(maps.values(), Counter())}).items()
        }
        print(table(results))
        if out:
            report = {"format_version": FORMAT_VERSION, **dataclasses.asdict(config)}
            report["checkpoint"] = checkpoint
            out.write_text(json.dumps(report | {"results": results}, indent=1))


def table(columns: dict[str, dict[str, Any]]) -> str:
    """The last column has every row."""

    def cell(value: float | None) -> str:
        return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.2%}"

    rows = {"": list(columns)}
    rows |= {key: [cell(c.get(key)) for c in columns.values()] for key in [*columns.values()][-1]}
    width = 2 + max(len(text) for row in rows.values() for text in row)
    return "\n".join(f"{k:24}" + "".join(t.rjust(width) for t in row) for k, row in rows.items())
