"""Check that a submission decides as its JAX policy does on ladder positions, and time it.

    python -m benchmarks.submission run=POLICY replays=DIR [key=value ...]

The submission reads the recorded observations. The policy gets its boards from playing the
recorded moves again.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from rtsjax import cli
from rtsjax.base.errors import UserError
from rtsjax.base.fields import Positive
from rtsjax.config import build, parse

from .orbitwars import submission


@dataclass
class SubmissionOptions:
    run: str = ""  # The policy: a run, a checkpoint or an orbax export.
    replays: str = ""  # A folder of Kaggle's episodes.
    positions: Positive = 1000  # Positions to compare, taken evenly from the episodes.
    submission: str | None = None  # The policy's archive. With None, the policy is exported first.

    def __post_init__(self) -> None:
        if not (self.run and self.replays):
            raise UserError("Give both run=POLICY and replays=DIR. See --help.")


def _run(arguments: list[str]) -> int:
    return submission.report(**vars(build(SubmissionOptions, parse(arguments))))


def main(arguments: Sequence[str]) -> int:
    return cli.run(_run, __doc__, arguments, keys=SubmissionOptions)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
