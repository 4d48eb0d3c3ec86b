"""Compare runs on one page: their curves, the keys that differ and a round robin.

    rtsjax compare RUN_OR_SWEEP ... [key=value ...]
    rtsjax compare runs/rates runs/large 'agents=[scripted]' out=rates.html

A folder stands for the runs in it. Runs that differ only in their seed are drawn as one group.
The page needs no network. The round robin's env has the settings of the first run that plays,
unless env.KEY=VALUE says otherwise. See docs/compare.md.
"""

from . import cli
from .comparing.comparison import compare
from .comparing.config import Compare
from .config import parse


def _compare(arguments: list[str]) -> None:
    paths, keys = cli.paths_and_keys(arguments)
    compare(paths, parse(keys))


main = cli.Command(_compare, __doc__, Compare)

if __name__ == "__main__":
    raise SystemExit(main())
