"""Tuning glibc's allocator, which XLA calls in every step that it runs on a CPU."""

import contextlib
import ctypes
import os
import platform
import sys
from collections.abc import Iterator

TRIM_THRESHOLD, TOP_PAD, MMAP_THRESHOLD, MMAP_MAX, ARENA_MAX = -1, -2, -3, -4, -8  # For `mallopt`.
# XLA's scratch space stays mapped between calls. The pad is as large as an arena's heap.
KEEP_MEMORY = {TRIM_THRESHOLD: 2**31 - 1, TOP_PAD: 2**26, MMAP_MAX: 0}
# Once it is tuned, glibc no longer raises its two thresholds by itself. These are their ceilings.
GLIBC_DEFAULTS = {TRIM_THRESHOLD: 2**26, TOP_PAD: 2**17, MMAP_THRESHOLD: 2**25, MMAP_MAX: 2**16}
ARENAS_PER_CORE = 8  # glibc's own limit.
SPARE_ARENAS = 64  # For the threads that a run starts on any machine.


def separate_threads() -> None:
    """Allow an arena for each thread. XLA's run slower in one that the compiler has fragmented.

    glibc fixes its limit for good at about the tenth thread, so this must precede JAX's first use.
    """
    if "glibc.malloc.arena_max" not in os.environ.get("GLIBC_TUNABLES", ""):
        _tune({ARENA_MAX: ARENAS_PER_CORE * (os.cpu_count() or 1) + SPARE_ARENAS})


def keep_memory() -> None:
    _tune(KEEP_MEMORY)


@contextlib.contextmanager
def keeping_memory() -> Iterator[None]:
    """For a run inside the user's process, which gets its memory back afterwards."""
    keep_memory()
    try:
        yield
    finally:
        if _tune(GLIBC_DEFAULTS):
            ctypes.CDLL(None).malloc_trim(0)


def _tune(options: dict[int, int]) -> bool:
    """Returns whether it did: the allocator is glibc's, and the user has not tuned it."""
    glibc = sys.platform == "linux" and platform.libc_ver()[0] == "glibc"
    if not glibc or any(key.startswith("MALLOC_") for key in os.environ):
        return False
    for option, value in options.items():
        ctypes.CDLL(None).mallopt(option, value)
    return True
