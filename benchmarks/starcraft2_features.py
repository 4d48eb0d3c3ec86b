"""Time the features of one StarCraft II observation. It needs captures, and no game.

    python -m benchmarks.starcraft2_features data=FOLDER [KEY=VALUE ...]

The baseline is protobuf's own conversion of the observation's units to dicts.
"""

import sys
from collections.abc import Sequence

from rtsjax import cli

from .starcraft2.features import FeatureTimingOptions, run


def main(arguments: Sequence[str]) -> int:
    return cli.run(run, __doc__, arguments, keys=FeatureTimingOptions)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
