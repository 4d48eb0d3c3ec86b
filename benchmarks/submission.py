"""Check that a submission decides as its JAX policy does on ladder positions, and time it.

    python -m benchmarks.submission run=POLICY replays=DIR [key=value ...]

The submission reads the recorded observations. The policy gets its boards from playing the
recorded moves again.
"""

from rtsjax import cli

from .orbitwars.submission import SubmissionOptions, run

main = cli.Command(run, __doc__, SubmissionOptions)

if __name__ == "__main__":
    raise SystemExit(main())
