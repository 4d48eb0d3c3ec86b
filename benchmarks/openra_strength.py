"""Wins and asset value on OpenRA, for each agent against each opponent.

    python -m benchmarks.openra_strength agents=[scripted,runs/a] opponents=[normal] [env.KEY=VALUE]

A game that reaches `env.minutes` is a draw. Assets are the cost of a player's units and buildings.
"""

import sys
from collections.abc import Sequence

from rtsjax import cli

from .openra.strength import DuelOptions, run


def main(arguments: Sequence[str]) -> int:
    return cli.run(run, __doc__, arguments, keys=DuelOptions)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
