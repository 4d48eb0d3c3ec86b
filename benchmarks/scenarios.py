"""Play scripted OpenFront games on the real engine and on the land rules, and compare them.

    python -m benchmarks.scenarios [KEY=VALUE ...]

It needs OPENFRONT_DIR. The exit status is 1 if any game differs. See docs/openfront.md.
"""

from rtsjax import cli
from rtsjax.config import build, parse

from .openfront.agreement import ScenarioOptions, compare


def _scenarios(arguments: list[str]) -> int:
    return int(not compare(build(ScenarioOptions, parse(arguments))))


main = cli.Command(_scenarios, __doc__, ScenarioOptions)

if __name__ == "__main__":
    raise SystemExit(main())
