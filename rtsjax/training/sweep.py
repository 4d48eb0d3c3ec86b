"""One run for each combination of some keys' values, in folders under one."""

import hashlib
import itertools
import math
import re
import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rtsjax.base.errors import UserError
from rtsjax.base.passwords import is_password
from rtsjax.config.arguments import spell
from rtsjax.config.scalars import refuse_url
from rtsjax.env import Env
from rtsjax.store.run import CONFIG

from . import launch
from .config import Train
from .programs import Programs, signature
from .resuming import Keys

if TYPE_CHECKING:
    from .loop import Callback

MAX_RUNS = 1000
MAX_NAME = 120  # Characters in the name of a run's folder.


class Swept(NamedTuple):
    folder: Path
    runs: list[Path]  # In the order of the combinations.
    status: int  # Above 0 if a signal stopped it.


def sweep(
    values: Keys,
    grid: Mapping[str, Sequence[Any]],
    env: Env | None = None,
    callbacks: "Sequence[Callback]" = (),
) -> Swept:
    """Every config is checked first. A run that fails later does not stop the others."""
    if "run_dir" not in values or "run_dir" in grid:
        raise UserError("A sweep needs one run_dir=FOLDER, under which it puts its runs.")
    refuse_url("run_dir", str(values["run_dir"]))
    folder = Path(str(values["run_dir"])).expanduser()
    if (folder / CONFIG).exists() or folder.is_file():
        raise UserError(f"{folder} is a run or a file. Give the sweep a run_dir of its own.")
    runs = {}
    for name, combination in _combinations(grid).items():
        try:
            runs[name] = launch.configure(values | combination | {"run_dir": folder / name}, env)
        except UserError as error:
            raise UserError(f"In the run {name}: {error}") from None
        log = runs[name][0].log
        log.wandb_group = log.wandb_group or folder.resolve().name
    status = _train_all(runs, callbacks)
    return Swept(folder, [folder / name for name in runs], status)


def _combinations(grid: Mapping[str, Sequence[Any]]) -> dict[str, Keys]:
    """By the name of each one's folder, which stays the same when a key gets further values."""
    if not 0 < (count := math.prod(map(len, grid.values()))) <= MAX_RUNS or not grid:
        found = f"this one has {count:,}" if grid else "no key has several"
        raise UserError(f"A sweep takes 1 to {MAX_RUNS:,} combinations, as in seed=0,1: {found}.")
    if secret := next(filter(is_password, grid), None):
        raise UserError(f"{secret} would show in the folders' names. Quote it if it holds a comma.")
    combinations: dict[str, Keys] = {}
    for chosen in itertools.product(*grid.values()):
        combination = dict(zip(grid, chosen, strict=True))
        if (name := _name(combination)) in combinations:
            raise UserError(f"The sweep has {name} twice. Give each value once.")
        combinations[name] = combination
    return combinations


def _name(combination: Keys) -> str:
    """Safe in any file system, and in a list of agents. A hash stands for what had to go."""
    exact = "_".join(f"{key}-{_spell(combination[key])}" for key in sorted(combination))
    name = re.sub(r"[^\w.+-]+", "_", exact, flags=re.ASCII)[:MAX_NAME].rstrip(".")
    return name if name == exact else f"{name}_{hashlib.sha256(exact.encode()).hexdigest()[:8]}"


def _spell(value: Any) -> str:
    """A number has one spelling, so that 1e-3 resumes the run of 0.001."""
    text = spell(value)
    is_number = re.fullmatch(r"-?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d\d?)?", text)
    return f"{Decimal(text).normalize():f}" if is_number else text


def _train_all(runs: dict[str, tuple[Train, Env]], callbacks: "Sequence[Callback]") -> int:
    """Runs that can share their programs follow each other, and share one env."""
    groups: dict[str, list[str]] = {}
    for name, (config, _) in runs.items():
        groups.setdefault(signature(config), []).append(name)
    failures = []
    numbers = itertools.count(1)
    for names in groups.values():
        programs, env = Programs(keep=True), runs[names[0]][1]
        for name in names:
            print(f"Run {next(numbers)} of {len(runs)}: {name}", flush=True)
            try:
                if status := launch.train(runs[name][0], env, callbacks, programs).paused:
                    return status
            except UserError as error:
                print(f"{name} failed: {error}", file=sys.stderr, flush=True)
                failures.append(f"{name}: {error}")
    if failures:
        raise UserError("\n".join([f"{len(failures)} of {len(runs)} runs failed.", *failures]))
    return 0
