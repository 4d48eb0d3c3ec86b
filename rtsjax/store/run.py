"""The run folder: who may write to it, and which config it was started with."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock
import yaml

from rtsjax.base.errors import UserError, one_line
from rtsjax.base.files import check_version
from rtsjax.base.outputs import write_atomically, writing
from rtsjax.base.passwords import without_passwords

FORMAT_VERSION = 1
CONFIG = "config.yaml"
CHECKPOINTS = "checkpoints"
METRICS = "metrics.jsonl"
CURVES = "curves.svg"  # Drawn at each save.
_LOCK = ".rtsjax.lock"
# What a start that died early, a file manager or a fresh volume leaves in an unused folder.
_LEFTOVERS = {_LOCK, f"{CONFIG}.tmp", ".DS_Store", "lost+found"}
# A key that a run did not store is a later release's, but in these groups it is the user's.
_MAPPINGS = (
    *("algo.cloning", "algo.teacher.heads", "algo.loss_weights", "algo.optimizer_options"),
    "algo.entropy_heads",
    *("model.encoder_options", "model.core_options", "league.goals", "env.kwargs"),
)


@contextmanager
def open_run(
    path: Path, config: dict, mutable: Collection[str], former: dict | None = None
) -> Iterator[Path]:
    """Create or reopen a run folder, lock it and yield its absolute path.

    Once the run has made progress, only the dotted keys or groups in `mutable` may change.
    `former` has, by group, the values that a run had if it is older than their keys.
    """
    run = path.expanduser().absolute()
    stamped = {"format_version": FORMAT_VERSION, **without_passwords(config)}
    text = yaml.safe_dump(stamped, sort_keys=False)
    with ExitStack() as stack:
        with writing(run):
            _refuse_foreign(run)
            run.mkdir(parents=True, exist_ok=True)
            run = run.resolve()
            try:
                stack.enter_context(filelock.FileLock(run / _LOCK, timeout=0))
            except filelock.Timeout:
                advice = "Stop it, or choose another run_dir."
                raise UserError(f"{run} is in use by another trainer. {advice}") from None
            if has_progress(run):
                _refuse_lost_checkpoints(run)
                _refuse_changes(run, yaml.safe_load(text), mutable, former or {})
            write_atomically(run / CONFIG, text)
            (run / CHECKPOINTS).mkdir(exist_ok=True)
            (run / METRICS).touch()
            if not has_checkpoint(run):
                (run / CURVES).unlink(missing_ok=True)
        yield run


def read_config(run: Path) -> dict:
    """The config that the run was last started with."""
    file = run / CONFIG
    try:
        config = yaml.safe_load(file.read_bytes())  # Given bytes, YAML detects the encoding.
    except (OSError, ValueError, yaml.YAMLError) as error:
        advice = "Repair it, or choose another run folder."
        raise UserError(f"Cannot read {file}: {one_line(error)}. {advice}") from error
    check_version(file, config, FORMAT_VERSION, "the config of an rtsjax run")
    del config["format_version"]
    return config


def has_checkpoint(run: Path) -> bool:
    return any(entry.name.isdecimal() for entry in (run / CHECKPOINTS).glob("*"))


def _refuse_foreign(run: Path) -> None:
    if not run.exists():
        return
    if not run.is_dir():
        raise UserError(f"{run} is a file. Set run_dir to a new or empty folder.")
    names = {entry.name for entry in run.iterdir()}
    if CONFIG in names and names & {_LOCK, CHECKPOINTS, METRICS}:
        read_config(run)
    elif names - _LEFTOVERS:
        raise UserError(
            f"{run} is not empty and is not an rtsjax run (a folder with rtsjax's {CONFIG} and "
            f"{CHECKPOINTS}/). Set run_dir to a new or empty folder."
        )


def has_progress(run: Path) -> bool:
    logged = (run / METRICS).exists() and (run / METRICS).stat().st_size > 0
    return logged or has_checkpoint(run)


def _refuse_lost_checkpoints(run: Path) -> None:
    """A run that was killed before its first save was complete has lost none, and starts over."""
    folder = run / CHECKPOINTS
    never_saved = not (run / CURVES).exists() or any(folder.glob("[0-9]*.tmp*"))
    if not (has_checkpoint(run) or (folder.is_dir() and never_saved)):
        advice = f"Put them back in {folder}, or choose another run_dir to start afresh."
        raise UserError(f"{run} has been trained, but its checkpoints are missing. {advice}")


def _refuse_changes(run: Path, config: dict, mutable: Collection[str], former: dict) -> None:
    stored = without_passwords(read_config(run))
    for group in former.keys() & stored.keys():
        stored[group] = former[group] | stored[group]
    if isinstance(stored.get("env"), dict):
        stored["env"].setdefault("wrappers", None)  # It is stored only if there are any.
    if changes := "".join(_changes(stored, config, mutable)):
        advice = "Leave those keys out to resume it, or choose another run_dir to start afresh."
        raise UserError(f"{run} was started with a different config:\n{changes}{advice}")


def _changes(stored: dict, new: dict, mutable: Collection[str], prefix: str = "") -> Iterator[str]:
    """A line for each key that may not change, and has."""
    for name, old in stored.items():
        key = f"{prefix}{name}"
        value = new.get(name)
        if key in mutable:
            continue
        if isinstance(old, dict) and isinstance(value, dict) and key not in _MAPPINGS:
            yield from _changes(old, value, mutable, f"{key}.")
        elif old != value:
            yield f"  {key}: stored {old!r}, now {repr(value) if name in new else 'absent'}\n"
