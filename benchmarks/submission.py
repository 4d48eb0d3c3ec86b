"""Check that a submission decides as its JAX policy does on ladder positions, and time it.

    python -m benchmarks.submission run=POLICY replays=DIR [key=value ...]

The submission reads the recorded observations. The policy gets its boards from playing the
recorded moves again.
"""

import sys
from collections.abc import Sequence

from rtsjax import cli

from .orbitwars.submission import SubmissionOptions, run


def main(arguments: Sequence[str]) -> int:
    return cli.run(run, __doc__, arguments, keys=SubmissionOptions)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
