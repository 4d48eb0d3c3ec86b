"""Export a policy as a Kaggle submission, an orbax folder or StableHLO.

    rtsjax export run=runs/orbitwars format=kaggle out=submission.tar.gz

See docs/export.md.
"""

from . import cli
from .config import build, parse
from .exporting.config import Export


def _export(arguments: list[str]) -> None:
    config = build(Export, parse(arguments))

    from .exporting.formats import export  # After the config, whose mistakes should not wait.

    export(config)


main = cli.Command(_export, __doc__, Export)

if __name__ == "__main__":
    raise SystemExit(main())
