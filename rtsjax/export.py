"""Export a policy.

    python -m rtsjax.export run=POLICY format=FORMAT out=PATH [key=value ...]

    run=POLICY        a run folder, a checkpoint, an orbax export or pretrained:orbitwars
    format=orbax      weights, spec and config, for rtsjax.load or plain orbax
    format=stablehlo  a jax.export artifact that runs with JAX alone
    format=kaggle     a submission (.tar.gz) that plays with NumPy alone
    out=PATH          must not exist yet
    quantize=NAME     fp16, int8, fp8, fp4, nf5, nf4 or nf3
    temperature=T     how the export samples, by default as the policy does; 0 is greedy

For format=kaggle only:
    fallback=POLICY   a smaller policy that takes over when overage time runs low
    adapters.2=RUN    a LoRA run that started from run=, for games of 2 players
    adapters.4=RUN    and of 4. The base weights are stored once

See docs/export.md.
"""

import sys
from collections.abc import Sequence

from . import cli
from .config import build, parse
from .exporting.config import Export


def _export(arguments: list[str]) -> None:
    config = build(Export, parse(arguments))

    from .exporting.exporter import export  # After the config, whose mistakes should not wait.

    export(config)


def main(arguments: Sequence[str]) -> int:
    return cli.run(_export, __doc__, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
