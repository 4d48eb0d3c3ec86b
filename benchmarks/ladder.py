"""Play a submission in kaggle-environments itself, and follow each of its launches.

python -m benchmarks.ladder submission=FILE.tar.gz opponent=AGENT.py games=N [key=value ...]
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from rtsjax import cli
from rtsjax.base.errors import UserError
from rtsjax.base.fields import Count, Positive, Range
from rtsjax.config import build, parse

from .orbitwars import ladder


@dataclass
class LadderOptions:
    submission: str = ""  # The archive that `rtsjax.export format=kaggle` wrote.
    opponent: str = "starter"  # An agent file, or Kaggle's own starter or random.
    games: Positive = 40  # Games to play. Each map is played once from every seat.
    players: Literal[2, 4] = 2  # Players in a game. The opponent fills the other seats.
    seed: Count = 0  # Seed of the maps.
    workers: Positive = 2  # Games at a time, each in a new process.
    episode_steps: Annotated[int, Range(2)] = 500  # Length of a game.

    def __post_init__(self) -> None:
        if not self.submission or not Path(self.submission).exists():
            raise UserError(f"submission={self.submission} must name an export. See --help.")
        if self.opponent not in ladder.BUILT_IN and not Path(self.opponent).exists():
            raise UserError(f"opponent={self.opponent} does not exist.")


def _run(arguments: list[str]) -> int:
    return ladder.run(build(LadderOptions, parse(arguments)))


def main(arguments: Sequence[str]) -> int:
    return cli.run(_run, __doc__, arguments, keys=LadderOptions)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
