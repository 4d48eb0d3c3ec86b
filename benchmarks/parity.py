"""Play fresh games in Kaggle's interpreter and in `kaggle.Game`, and compare every turn.

python -m benchmarks.parity [key=value ...]
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rtsjax import cli
from rtsjax.base.fields import Positive
from rtsjax.config import build, parse

from .orbitwars import parity


@dataclass
class ParityOptions:
    games: Positive = 200  # Games to compare.
    seed: int = 0  # Seed of the maps and moves.
    precision: Literal["float64", "float32", "both"] = "both"  # Precision of our geometry.


def _run(arguments: list[str]) -> int:
    return parity.run(**vars(build(ParityOptions, parse(arguments))))


def main(arguments: Sequence[str]) -> int:
    return cli.run(_run, __doc__, arguments, keys=ParityOptions)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
