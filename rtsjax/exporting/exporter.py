"""What `rtsjax.export` does: write a policy in a format, and try out what was written."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, runtime_checkable

import jax

from rtsjax.base.errors import UserError, check_choice
from rtsjax.base.outputs import atomic_output
from rtsjax.config import env_settings
from rtsjax.policy import Policy, load
from rtsjax.runtime import setup

from . import agreement, formats
from .config import Export


@runtime_checkable
class SubmissionTools(Protocol):
    """What a game's `Tools` add for `format=kaggle`."""

    def write_submission(
        self,
        path: Path,
        policy: Policy,
        *,
        adapters: Mapping[int, Policy],
        fallback: Policy | None,
        quantize: str | None,
    ) -> dict[int, agreement.Trial]:
        """Write an entry for the game's competition, and try it out. Keys are player counts."""


def export(config: Export) -> None:
    out = Path(config.out).expanduser()
    write = _submit if config.format == "kaggle" else _write
    with setup.on_cpu(), atomic_output(out, "out") as draft:
        policy = load(config.run).at(config.temperature)
        findings = write(config, policy, draft)
    size = sum(file.stat().st_size for file in (out, *out.rglob("*")) if file.is_file())
    print(f"Wrote {out}: {size / 2**20:.2f} MiB ({size:,} bytes).")
    print(f"It holds {policy}.", *findings, sep="\n")


def _write(config: Export, policy: Policy, path: Path) -> list[str]:
    """Make the export at `path`, and say how well it agrees with the original."""
    bits = config.quantize or "fp32"
    formats.check_weights(policy, bits)
    if config.format == "stablehlo":
        formats.write_stablehlo(path, policy, bits)
        return [f"Agreement: {agreement.measure(policy, formats.read_stablehlo(path))}."]
    formats.write_orbax(path, policy, bits)
    copy = load(path)
    if jax.tree.all(jax.tree.map(lambda a, b: (a == b).all(), policy.params, copy.params)):
        return ["Its weights are identical to that checkpoint's."]
    return [f"Agreement: {agreement.measure(policy, agreement.decider(copy))}."]


def _submit(config: Export, policy: Policy, path: Path) -> list[str]:
    """Likewise for a submission, which plays a trial game for each policy that it holds."""
    env = policy.make_env()
    if not isinstance(tools := env.tools(), SubmissionTools):
        raise UserError(f"format=kaggle is for a Kaggle competition, and {env.spec.game} has none.")
    for players in config.adapters:
        check_choice("N in adapters.N", players, [*map(str, policy.spec.player_counts)])
    adapters = {int(n): load(run).at(config.temperature) for n, run in config.adapters.items()}
    fallback = load(config.fallback).at(config.temperature) if config.fallback else None
    for each in filter(None, (policy, fallback, *adapters.values())):
        each.check_fits(policy.spec)
        formats.check_weights(each, config.quantize or "fp32")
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
