"""The whole speed report and its plots, on the devices of this machine.

    python -m benchmarks.report out=FOLDER [key=value ...]

Each case is one run of `benchmarks.throughput` in a process of its own, so it has its own baseline
and peak memory. Other keys go to every case. The same command goes on where it was stopped.
"""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import jax

from rtsjax import cli
from rtsjax.base.errors import UserError
from rtsjax.base.outputs import write_atomically
from rtsjax.config import options as choices
from rtsjax.imitation.dataset import digest
from rtsjax.store.curves import line_chart

from .options import split
from .throughput import PARTS

Measurement = dict[str, Any] | str  # A report, or why there is none.
MODELS = "pooled", "transformer", "transformer_5m"
CASES = "cases"  # In the folder.
# One update of a large model takes a CPU minutes. These keep the default size of a minibatch.
SHORT = "train_only=true", "algo.rollout=8", "algo.minibatches=4"


def _powers() -> list[int]:
    return [2**power for power in range(jax.device_count().bit_length())]


@dataclass
class ReportOptions:
    out: str = ""  # A new folder for the report.
    seconds: float = 4.0  # How long each figure is timed.
    # The envs to measure. One whose engine is missing is listed with the reason.
    envs: list[str] = field(default_factory=lambda: choices("env"))
    scaled: str = "orbitwars"  # The env that is also measured at each value of the lists below.
    games: list[int] = field(default_factory=lambda: [16, 64, 640])  # Batch sizes.
    devices: list[int] = field(default_factory=_powers)  # Device counts.
    players: list[Literal[2, 4]] = field(default_factory=lambda: [2, 4])  # Table sizes.
    models: list[str] = field(default_factory=lambda: [*MODELS])  # Model presets.


def cases(options: ReportOptions) -> dict[str, dict[Any, list[str]]]:
    """For each table, the keys of each of its rows."""
    env = f"env={options.scaled}"
    onion = ["env.maps=[onion]"] * ("OPENFRONT_DIR" in os.environ)  # The engine's smallest map.
    openfront = [*onion, "games=16"]
    own = {"openfront": openfront, "openfront_engine": openfront, "orbitwars_kaggle": ["games=32"]}
    return {
        "env": {name: [f"env={name}", *own.get(name, [])] for name in options.envs},
        "games": {n: [env, f"games={n}", f"algo.games={n}"] for n in options.games},
        "devices": {n: [env, f"devices={n}"] for n in options.devices},
        "players": {n: [env, f"env.four_player_share={n // 4}"] for n in options.players},
        "model": {name: [env, f"model={name}", *SHORT] for name in options.models},
    }


def measure(folder: Path, keys: list[str]) -> Measurement:
    file = folder / CASES / f"{digest(keys)}.json"
    if not file.exists():
        print(*keys, flush=True)
        command = [sys.executable, "-m", "benchmarks.throughput", *keys, f"out={file}"]
        if (done := subprocess.run(command, stderr=subprocess.PIPE, text=True)).returncode:
            said = done.stderr.strip() or f"It ended with status {done.returncode}."
            return said.splitlines()[-1].removeprefix("error: ")
    return json.loads(file.read_text())


def table(axis: str, results: dict[Any, Measurement]) -> list[str]:
    def cell(row: dict[str, Any] | None) -> str:
        ratio = f", {row['times_baseline']:.3g}x" if row and row["times_baseline"] else ""
        return f"{row['steps_per_second']:,.0f}{ratio}" if row else ""

    rows = [[axis, *PARTS, "peak MB"], ["---"] * (2 + len(PARTS))]
    missing = []
    for value, result in results.items():
        if isinstance(result, str):
            missing += ["", f"Not measured at {axis}={value}: {result}"]
        else:
            memory = ", ".join(f"{k} {size:,}" for k, size in result["peak_megabytes"].items())
            rows.append([str(value), *(cell(result.get(part)) for part in PARTS), memory])
    return [*(f"| {' | '.join(row)} |" for row in rows), *missing]


def plot(axis: str, reports: dict[Any, dict[str, Any]]) -> str:
    """Against the first row, as the parts differ a hundredfold. Names count from 1."""
    places = [value if isinstance(value, int) else 1 + n for n, value in enumerate(reports)]
    figures = {
        f"{part} steps/s": [report[part]["steps_per_second"] for report in reports.values()]
        for part in PARTS
        if all(part in report for report in reports.values())
    }
    figures["peak memory"] = [report["peak_megabytes"]["all"] for report in reports.values()]
    series = {
        name: [(x, y / values[0]) for x, y in zip(places, values, strict=True)]
        for name, values in figures.items()
    }
    label = f"{axis}: {', '.join(map(str, reports))}"
    return line_chart("Times the first", label, series, width=640, height=320)


def _report(arguments: list[str]) -> None:
    options, rest = split(ReportOptions, arguments)
    folder = Path(options.out).expanduser()
    if not options.out or (any(folder.glob("*")) and not (folder / CASES).is_dir()):
        raise UserError("Name a new folder for the report, with out=FOLDER.")
    (folder / CASES).mkdir(parents=True, exist_ok=True)
    lines = []
    machines = set[str]()
    for axis, rows in cases(options).items():
        shared = [f"seconds={options.seconds}", *rest]
        results = {value: measure(folder, shared + keys) for value, keys in rows.items()}
        reports = {value: each for value, each in results.items() if isinstance(each, dict)}
        machines |= {report["machine"] for report in reports.values()}
        lines += ["", f"## By {axis}", "", *table(axis, results)] * bool(results)
        if axis != "env" and reports:
            write_atomically(folder / f"{axis}.svg", plot(axis, reports))
            lines += ["", f"![By {axis}]({axis}.svg)"]
    heading = ["# Speed", "", *(f"On {machine}." for machine in sorted(machines))]
    heading += ["A cell has steps a second, and times the baseline's steps per CPU-second."]
    heading += ["With an accelerator, that ratio is by the wall clock."]
    write_atomically(folder / "report.md", "\n".join([*heading, *lines, ""]))
    print(f"Wrote {folder / 'report.md'}.")


main = cli.Command(_report, __doc__, ReportOptions)

if __name__ == "__main__":
    raise SystemExit(main())
