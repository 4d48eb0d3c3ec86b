"""What a user watches a run by: its progress bar and its profile."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import jax
from tqdm import tqdm

from rtsjax.base.outputs import new_files
from rtsjax.runtime import distributed

PROFILED_UPDATES = 3


def progress_bar(fraction: float) -> tqdm:
    return tqdm(
        total=1,
        initial=fraction,
        bar_format="{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
        mininterval=0.5 if sys.stderr.isatty() else 30,  # A log file needs few lines.
        miniters=0,
        smoothing=0,
        disable=not distributed.is_main_process(),
    )


def check_profile(folder: str | None) -> None:
    if folder:
        new_files(Path(folder).expanduser(), [], "profile")


def profiling(folder: str | None) -> AbstractContextManager:
    """The JAX trace is written when the block is left."""
    if not folder:
        return nullcontext()
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0  # Tracing each Python call would slow the host down.
    return jax.profiler.trace(Path(folder).expanduser(), profiler_options=options)
