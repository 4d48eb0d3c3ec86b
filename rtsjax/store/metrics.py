"""One line per update in `metrics.jsonl`, mirrored to TensorBoard and W&B on request."""

import json
import logging
import math
import numbers
import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from types import ModuleType

from rtsjax.base.errors import UserError, one_line, require
from rtsjax.base.outputs import replacing, write_atomically, writing

from .curves import Curves
from .run import METRICS

Sink = Callable[[dict], None]
UNDONE = "metrics_undone.jsonl"  # The rows of updates that no checkpoint holds.

_log = logging.getLogger("rtsjax")


class MetricsLog(AbstractContextManager["MetricsLog"]):
    """The log of a run that continues from `after_update`. Rows beyond that move to `UNDONE`."""

    def __init__(
        self,
        run: Path,
        after_update: int,
        *,
        tensorboard: bool,
        wandb_project: str | None,
        config: dict,
        wandb_group: str | None = None,
        wandb_tags: Sequence[str] = (),
    ) -> None:
        run = run.absolute()
        self._file = run / METRICS
        self._sinks: list[Sink] = []
        self.curves = Curves()
        with writing(run), ExitStack() as stack:
            if wandb_project:
                labels = {"group": wandb_group, "tags": [*wandb_tags] or None}
                self._sinks.append(_wandb(stack, run, wandb_project, config, labels))
            stale_from = self._rewind(run, after_update)
            if tensorboard:
                self._sinks.append(_tensorboard(stack, run, stale_from))
            self._stack = stack.pop_all()

    def _rewind(self, run: Path, update: int) -> int:
        """Returns the first step that the log no longer has."""
        steps = 0
        undone = []
        with replacing(self._file) as kept:
            for row in _rows(run):
                if row["update"] > update:
                    undone.append(f"{json.dumps(row)}\n")
                    continue
                kept.write(f"{json.dumps(row)}\n")
                self.curves.add(row)
                steps = row["env_steps"] + 1
            if undone:
                with (run / UNDONE).open("a", encoding="utf-8") as stream:
                    stream.writelines(undone)
        return steps

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def write(self, row: dict[str, float | int]) -> None:
        """Append a row, which has at least `update` and `env_steps`."""
        plain = plain_row(row)
        with writing(self._file), self._file.open("a", encoding="utf-8") as stream:
            stream.write(f"{json.dumps(plain)}\n")
        self.curves.add(plain)
        for sink in self._sinks:
            sink({name: value for name, value in plain.items() if value is not None})


def check_extras(tensorboard: bool, wandb: bool) -> None:
    """Report a missing extra before any work is done."""
    if tensorboard:
        require("tensorboardX", "tensorboard")
    if wandb:
        _import_wandb()


def read_metrics(run: Path) -> list[dict]:
    """Every complete row so far. Safe while a trainer is appending."""
    return list(_rows(run))


def _rows(run: Path) -> Iterator[dict]:
    file = run / METRICS
    with suppress(FileNotFoundError), file.open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            if not line.endswith(b"\n"):
                return
            try:
                row = json.loads(line)
            except ValueError:
                row = None
            if isinstance(row, dict) and isinstance(row.get("update"), int | float):
                yield row
            elif line.strip():
                _log.warning("Skipping damaged line %d of %s.", number, file)


def plain_row(row: dict) -> dict:
    """As the log holds it: in Python's own numbers, with None for one that is not finite."""
    return {name: _plain(value) for name, value in row.items()}


def _plain(value: float | int) -> float | int | None:
    if isinstance(value, numbers.Integral):
        return int(value)
    return float(value) if math.isfinite(value) else None


def _tensorboard(stack: ExitStack, run: Path, stale_from: int) -> Sink:
    writer = require("tensorboardX", "tensorboard").SummaryWriter(
        str(run / "tensorboard"),
        purge_step=stale_from,
        flush_secs=10,
        filename_suffix=f".{time.time_ns()}",  # Two starts in one second must not share a file.
    )
    stack.enter_context(writer)

    def write(row: dict) -> None:
        for name, value in row.items():
            writer.add_scalar(name, value, row["env_steps"])

    return write


def _import_wandb() -> ModuleType:
    os.environ["WANDB_ERROR_REPORTING"] = "false"  # Read on import.
    return require("wandb", "wandb")


def _wandb(stack: ExitStack, run: Path, project: str, config: dict, labels: dict) -> Sink:
    wandb = _import_wandb()
    os.environ.setdefault("WANDB_CACHE_DIR", str(run / "wandb" / "cache"))
    id_file = run / "wandb_id"
    if not id_file.exists():
        write_atomically(id_file, uuid.uuid4().hex[:16])
    try:
        session = wandb.init(
            project=project,
            name=run.name,
            **labels,
            id=id_file.read_text().strip(),
            resume="allow",
            dir=run,
            config=config,
            allow_val_change=True,
            settings=wandb.Settings(
                console="off",
                disable_git=True,
                save_code=False,
                quiet=True,
                x_disable_meta=True,  # It holds the command line, and so any password.
            ),
        )
    except Exception as error:  # W&B's failures share no base class.
        problem = f"W&B did not start for project {project!r}: {one_line(error)}."
        advice = "Run `wandb login`, set WANDB_MODE=offline, or train without a W&B project."
        raise UserError(f"{problem} {advice}") from error
    stack.callback(session.finish)
    session.define_metric("*", step_metric="env_steps")
    first_new = session.step

    def write(row: dict) -> None:
        if row["update"] >= first_new:  # W&B keeps the steps it has and cannot rewind.
            session.log(row, step=int(row["update"]), commit=True)

    return write
