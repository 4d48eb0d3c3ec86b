"""Play agents against each other, on paired maps with rotated seats.

    python -m rtsjax.evaluate env=NAME agents=[A,B,...] games=N [key=value ...]

    agents=[...]      run folders, checkpoints, orbax exports, pretrained:orbitwars,
                      built-in bots and Kaggle agent files
                      (a .py file, a notebook, a folder, a .tar.gz or a .zip)
    games=N           in all
    players=N         seats per game; with two agents, the second fills all but one
    seed=N            on the CPU, the same seed gives the same result
    temperature=T     how policies sample, by default each at its own; 0 is greedy
    out=FILE.json     the results
    replays=DIR       one file per game
    turn_seconds=1 overage_seconds=60      the time that an agent file has
    goals.only=[BUILD] goals.file=FILE     strategy goals for the policies; by default, none
    env.KEY=VALUE     by default, the settings of the first policy

Games are played on the device found, or with replays= or an agent file, on the CPU.
Ctrl-C reports the games that have ended. See docs/evaluation.md.
"""

import sys
from collections.abc import Sequence

from . import cli
from .arena.config import Evaluate
from .base.errors import UserError
from .config import build, env_name, parse, take_group
from .goals.config import Goals


def _evaluate(arguments: list[str]) -> None:
    values = parse(arguments)
    env_name(values)
    overrides = take_group(values, "env")
    goals = build(Goals, take_group(values, "goals"), {"blank": 0}, "goals.")
    if not isinstance(values.get("agents", []), list):
        raise UserError("agents must be a list in brackets, as in agents=[runs/a,random].")
    config = build(Evaluate, values)

    from .arena.evaluation import evaluate  # After the config, whose mistakes should not wait.

    evaluate(config, overrides, goals)


def main(arguments: Sequence[str]) -> int:
    return cli.run(_evaluate, __doc__, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
