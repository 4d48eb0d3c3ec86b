"""Let OpenFront's own AIs play on the real engine and on the native rules, and compare the games.

    python -m benchmarks.census [KEY=VALUE ...]

It needs OPENFRONT_DIR. The exit status is 1 if any mean differs by over 20%. See docs/openfront.md.
"""

from rtsjax import cli
from rtsjax.config import build, parse

from .openfront.whole_games import CensusOptions, compare


def _census(arguments: list[str]) -> int:
    return int(not compare(build(CensusOptions, parse(arguments))))


main = cli.Command(_census, __doc__, CensusOptions)

if __name__ == "__main__":
    raise SystemExit(main())
