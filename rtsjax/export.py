"""Export a policy as a Kaggle submission, an orbax folder or StableHLO.

    rtsjax export run=runs/orbitwars format=kaggle out=submission.tar.gz

See docs/export.md.
"""

import sys
from collections.abc import Sequence

from . import cli
from .config import build, parse
from .exporting.config import Export

KEYS = (Export,)


def _export(arguments: list[str]) -> None:
    config = build(Export, parse(arguments))

    from .exporting.formats import export  # After the config, whose mistakes should not wait.

    export(config)


def main(arguments: Sequence[str]) -> int:
    return cli.run(_export, __doc__, arguments, keys=KEYS)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
