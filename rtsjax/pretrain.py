"""Pretrain the encoder of a game's map, as half of an autoencoder, or score one.

    python -m rtsjax.pretrain env=NAME [run_dir=DIR] [key=value ...]
    python -m rtsjax.pretrain env=NAME run=RUN [out=FILE.json] [key=value ...]

    data=PATH         a folder of replays or of snapshots, in place of generated games
    games=N           the games to generate, with the env.KEY=VALUE given
    snapshots=N       how many to take of each game
    seed=N

To train:
    run_dir=DIR       by default runs/<env>_autoencoder; the same command resumes it
    total_steps=N     the length of the run, in crops
    max_minutes=M     its length if given alone; with total_steps, when to pause
    held_out.games=N  the games that are held out
    devices=N  checkpoint.every_updates=N  log.tensorboard=true  log.wandb=true
    profile=DIR  deterministic=true

With run=RUN, that run is scored on the whole maps of games that no run trains on, or of `data`.
Add --cfg to print every key with its value instead. See docs/autoencoder.md.
"""

import dataclasses
import json
import shlex
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import cli
from .errors import UserError

if TYPE_CHECKING:
    from .env import Env
    from .pretrain_config import Scoring


FORMAT_VERSION = 1  # Of the scores.


def _pretrain(arguments: list[str]) -> int:
    from .pretrain_config import Scoring, configure

    if "--cfg" in arguments:
        return cli.print_config(configure, arguments)
    config, env = configure(arguments, resume=True)
    if isinstance(config, Scoring):
        return _score(config, env)

    from . import suggestions  # After the config, whose mistakes should not wait.
    from .pretrainer import Pretrainer

    trainer = Pretrainer(config, env)
    if (paused := trainer.run()) is not None:
        return paused
    run, name = config.run_dir, config.env["name"]
    policy = suggestions.beside(run, "policy")
    train = suggestions.command("train", env=name, autoencoder=run, run_dir=policy)
    print(_table({"held out, at the end": trainer.rates}))
    suggestions.show(
        f"{shlex.quote(run)} is finished. A larger total_steps continues it.",
        suggestions.command("pretrain", env=name, run=run),
        [*train, "env.tiles=true", "algo.freeze=[autoencoder]"],
    )
    return 0


def _score(config: "Scoring", env: "Env") -> int:
    from .learn.reconstruction import rates
    from .pretrain_config import SCORING
    from .pretrainer import score
    from .store import autoencoders
    from .store.outputs import drafting

    params, checkpoint = autoencoders.load("run", config.run, env.spec)
    print(f"Scoring {checkpoint}.")
    with ExitStack() as stack:
        out = config.out and stack.enter_context(drafting(Path(config.out).expanduser(), "out"))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if not (games := config.collect(stack.enter_context(env), folder, SCORING)):
            raise UserError(f"data={config.data} holds no readable game.")
        maps = score(params, games, env.spec)
        results = {
            name: {key: counts[key] for key in ("games", "snapshots")}
            | {"players_per_game": counts["players"] // counts["games"]}
            | {"border_tiles": counts["border", "all"]}
            | rates(counts, env.spec.tile_structures)
            for name, counts in (maps | {"all": sum(maps.values(), Counter())}).items()
        }
        print(_table(results))
        if out:
            report = {"format_version": FORMAT_VERSION, **dataclasses.asdict(config)}
            report["checkpoint"] = checkpoint
            out.write_text(json.dumps(report | {"results": results}, indent=1))
    return 0


def _table(columns: dict[str, dict[str, Any]]) -> str:
    """The last column has every row."""

    def cell(value: float | None) -> str:
        return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.2%}"

    rows = {"": list(columns)}
    rows |= {key: [cell(c.get(key)) for c in columns.values()] for key in [*columns.values()][-1]}
    width = 2 + max(len(text) for row in rows.values() for text in row)
    return "\n".join(f"{k:24}" + "".join(t.rjust(width) for t in row) for k, row in rows.items())


def main(arguments: Sequence[str]) -> int:
    return cli.run(_pretrain, __doc__, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
