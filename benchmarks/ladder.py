"""Play a submission in kaggle-environments itself, and follow each of its launches.

python -m benchmarks.ladder submission=FILE.tar.gz opponent=AGENT.py games=N [key=value ...]
"""

import sys
from collections.abc import Sequence

from rtsjax import cli

from .orbitwars.ladder import LadderOptions, run


def main(arguments: Sequence[str]) -> int:
    return cli.run(run, __doc__, arguments, keys=LadderOptions)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
