"""Play scripted OpenFront games on the real engine and on the land rules, and compare them.

    python -m benchmarks.scenarios [KEY=VALUE ...]

It needs OPENFRONT_DIR. The exit status is 1 if any game differs. See docs/openfront.md.
"""

import sys
from collections.abc import Sequence

from rtsjax import cli
from rtsjax.config import build, parse

from .openfront.agreement import ScenarioOptions, compare


def main(arguments: Sequence[str]) -> int:
    def command(arguments: list[str]) -> int:
        return int(not compare(build(ScenarioOptions, parse(arguments))))

    return cli.run(command, __doc__, arguments, keys=ScenarioOptions)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
