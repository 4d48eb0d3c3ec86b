"""Export a policy as a Kaggle submission, an orbax folder or StableHLO.

    rtsjax export run=runs/orbitwars format=kaggle out=submission.tar.gz

See docs/export.md.
"""

from . import api, cli
from .config import parse
from .exporting.config import Export


def _export(arguments: list[str]) -> None:
    values = parse(arguments)
    api.export(values.pop("run", ""), values.pop("format", ""), values.pop("out", ""), values)


main = cli.Command(_export, __doc__, Export)

if __name__ == "__main__":
    raise SystemExit(main())
