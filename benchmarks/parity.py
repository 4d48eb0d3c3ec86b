"""Play fresh games in Kaggle's interpreter and in `kaggle.Game`, and compare every turn.

python -m benchmarks.parity [key=value ...]
"""

import sys
from collections.abc import Sequence

from rtsjax import cli

from .orbitwars.parity import ParityOptions, run


def main(arguments: Sequence[str]) -> int:
    return cli.run(run, __doc__, arguments, keys=ParityOptions)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
