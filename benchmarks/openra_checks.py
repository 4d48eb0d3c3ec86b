"""Measure the bridge to OpenRA.

python -m benchmarks.openra_checks PART [KEY=VALUE ...] [env.KEY=VALUE ...]

fuzz      exceptions, and orders not obeyed. The exit status is 1 if an action threw
observe   the time of one raw observation with its masks
ticks     the env against the engine
memory    growth over many games
"""

import sys
from collections.abc import Sequence

from rtsjax import cli

from .openra.checks import CheckOptions, run


def main(arguments: Sequence[str]) -> int:
    return cli.run(run, __doc__, arguments, keys=CheckOptions)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
