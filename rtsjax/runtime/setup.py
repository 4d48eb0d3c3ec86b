"""Setting JAX up for a command: its CPU devices, memory and compilation cache."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax

from rtsjax.base import malloc
from rtsjax.base.errors import UserError

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"


def prepare() -> None:
    """Set up JAX for a command. Settings that the user has made are left alone."""
    # XLA spreads one small program over cores badly, so each core becomes a device.
    if not cpu_devices_chosen():
        with contextlib.suppress(RuntimeError):  # The caller has already used JAX.
            jax.config.update("jax_num_cpu_devices", cores())
    malloc.keep_memory()
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        with contextlib.suppress(OSError, RuntimeError):  # There is no home to write to.
            cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rtsjax"
            cache.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(cache))


def cpu_devices_chosen() -> bool:
    forced = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    return forced or jax.config.jax_num_cpu_devices >= 0  # type: ignore[attr-defined]


def cores() -> int:
    """Those that this process may run on, or fewer if a container's quota gives less time."""
    allowed = os.cpu_count() or 1
    if sys.platform == "linux":
        allowed = len(os.sched_getaffinity(0))
    return min([allowed, *(math.ceil(quota) for quota in _quotas())])


def _quotas() -> Iterator[float]:
    """In cores: those of this process's control groups, and of the groups above them."""
    try:
        lines = OWN_CGROUPS.read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)  # Only version 1 names controllers.
        if controllers and "cpu" not in controllers.split(","):
            continue
        mount = CGROUPS / "cpu" if controllers else CGROUPS
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):  # A container may see its own group as the root.
            with contextlib.suppress(OSError, ValueError):  # No such group, or a quota of `max`.
                text = " ".join((mount / group / name).read_text() for name in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield quota / period


def start_jax_sparingly() -> None:
    """Let JAX take a GPU's memory as it needs it, so that a training run can share the card.

    It has no effect once JAX has been used, or if the user has made the choice.
    """
    if PREALLOCATE in os.environ:
        return
    os.environ[PREALLOCATE] = "false"
    try:
        jax.devices()  # The back ends read it as they start.
    finally:
        del os.environ[PREALLOCATE]


@contextlib.contextmanager
def on_cpu() -> Iterator[None]:
    """Compute on the CPU, in this thread and in those that it starts, until the block is left."""
    start_jax_sparingly()
    try:
        cpu = jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        raise UserError("This has to run on the CPU. Add cpu to JAX_PLATFORMS.") from None
    # A new thread does not inherit the context. It sees the setting of the whole process.
    with ThreadPoolExecutor(1) as thread:
        usual = thread.submit(getattr, jax.config, "jax_default_device").result()
    jax.config.update("jax_default_device", cpu)
    try:
        with jax.default_device(cpu):
            yield
    finally:
        jax.config.update("jax_default_device", usual)
