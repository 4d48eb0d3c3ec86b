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
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import cli
from .errors import UserError, check, check_choice
from .portable import quantize

if TYPE_CHECKING:
    from .policy import Policy

FORMATS = ("orbax", "stablehlo", "kaggle")


@dataclass
class Export:
    run: str = ""
    format: str = ""
    out: str = ""
    quantize: str | None = None
    fallback: str | None = None
    temperature: float | None = None
    adapters: Any = field(default_factory=dict)  # Runs, by the number of players.

    def __post_init__(self) -> None:
        for key in ("run", "format", "out"):
            if not getattr(self, key):
                raise UserError(f"{key}= is missing. See --help.")
        check_choice("format", self.format, FORMATS)
        check_choice("quantize", self.quantize or "fp32", quantize.FORMATS)
        check("temperature", self.temperature or 0, 0, 100)
        runs = self.adapters.values() if isinstance(self.adapters, dict) else [None]
        if not all(run and isinstance(run, str | int) for run in runs):
            raise UserError("Name each adapter by its players, as adapters.2=RUN adapters.4=RUN.")
        self.adapters = {str(players): str(run) for players, run in self.adapters.items()}
        for key in ("fallback", "adapters"):
            if getattr(self, key) not in (None, {}) and self.format != "kaggle":
                raise UserError(f"{key}= is only for format=kaggle. Leave it out.")


def _write(config: Export, policy: "Policy", path: Path) -> list[str]:
    """Make the export at `path`, and say how well it agrees with the original."""
    import jax

    from . import exports
    from .arena import agreement
    from .policy import load

    bits = config.quantize or "fp32"
    exports.check_weights(policy, bits)
    if config.format == "stablehlo":
        exports.write_stablehlo(path, policy, bits)
        return [f"Agreement: {agreement.measure(policy, exports.read_stablehlo(path))}."]
    exports.write_orbax(path, policy, bits)
    copy = load(path)
    if jax.tree.all(jax.tree.map(lambda a, b: (a == b).all(), policy.params, copy.params)):
        return ["Its weights are identical to that checkpoint's."]
    return [f"Agreement: {agreement.measure(policy, agreement.decider(copy))}."]


def _submit(config: Export, policy: "Policy", path: Path) -> list[str]:
    """Likewise for a submission, which plays a trial game for each policy that it holds."""
    from . import env_settings, exports
    from .policy import load
    from .tools import kaggle_tools

    env = policy.make_env()
    tools = kaggle_tools(env, "format=kaggle")
    for players in config.adapters:
        check_choice("N in adapters.N", players, [*map(str, policy.spec.player_counts)])
    adapters = {int(n): load(run).at(config.temperature) for n, run in config.adapters.items()}
    fallback = load(config.fallback).at(config.temperature) if config.fallback else None
    for each in filter(None, (policy, fallback, *adapters.values())):
        each.check_fits(policy.spec)
        exports.check_weights(each, config.quantize or "fp32")
    trials = tools.write_submission(
        path, policy, adapters=adapters, fallback=fallback, quantize=config.quantize
    )
    lines = [f"Adapter for {players} players: {each}." for players, each in adapters.items()]
    if fallback:
        lines.append(f"Fallback: {fallback}.")
    lines += env_settings.describe(env_settings.changes(policy.config["env"]["name"], env))
    for players, trial in trials.items():
        lines.append(f"Trial game of {players} players: {trial.ending}.")
        lines.append(f"Agreement in it: {trial.agreement}.")
    return lines


def _export(arguments: list[str]) -> None:
    from .config import build, parse
    from .store.outputs import drafting

    config = build(Export, parse(arguments))

    from .policy import load  # After the config, whose mistakes should not wait.

    out = Path(config.out).expanduser()
    write = _submit if config.format == "kaggle" else _write
    with cli.on_cpu(), drafting(out, "out") as draft:
        policy = load(config.run).at(config.temperature)
        findings = write(config, policy, draft)
    size = sum(file.stat().st_size for file in (out, *out.rglob("*")) if file.is_file())
    print(f"Wrote {out}: {size / 2**20:.2f} MiB ({size:,} bytes).")
    print(f"It holds {policy}.", *findings, sep="\n")


def main(arguments: Sequence[str]) -> int:
    return cli.run(_export, __doc__, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
