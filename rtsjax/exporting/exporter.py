"""What `rtsjax.export` does: write a policy in a format, and try out what was written."""

from pathlib import Path

from rtsjax.base.errors import check_choice
from rtsjax.base.outputs import atomic_output
from rtsjax.policy import load
from rtsjax.runtime import setup

from .config import Export
from .formats import FORMATS, check_weights
from .formats import SubmissionTools as SubmissionTools


def export(config: Export) -> None:
    check_choice("format", config.format, FORMATS)
    out = Path(config.out).expanduser()
    with setup.on_cpu(), atomic_output(out, "out") as draft:
        policy = load(config.run).at(config.temperature)
        check_weights(policy, config.quantize or "fp32")
        findings = FORMATS[config.format](draft, policy, config)
    size = sum(file.stat().st_size for file in (out, *out.rglob("*")) if file.is_file())
    print(f"Wrote {out}: {size / 2**20:.2f} MiB ({size:,} bytes).")
    print(f"It holds {policy}.", *findings, sep="\n")
