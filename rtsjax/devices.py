"""One data axis over the devices: games are split along it, and everything else is shared."""

import contextlib
import ctypes
import math
import os
import platform
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .env import Tree
from .errors import UserError
from .runtime import ops

AXIS = "games"
BY_GAME = PartitionSpec(AXIS)
BY_STEP = PartitionSpec(None, AXIS)  # For arrays [T, B, ...].
SHARED = PartitionSpec()
OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")

_deterministic = False


def prepare() -> None:
    """Set up JAX for a command. Settings that the user has made are left alone."""
    # XLA spreads one small program over cores badly, so each core becomes a device.
    forced = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if not forced and jax.config.jax_num_cpu_devices < 0:  # type: ignore[attr-defined]
        with contextlib.suppress(RuntimeError):  # The caller has already used JAX.
            jax.config.update("jax_num_cpu_devices", cores())
    _keep_memory()
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        with contextlib.suppress(OSError, RuntimeError):  # There is no home to write to.
            cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rtsjax"
            cache.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(cache))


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
        _, controllers, path = line.split(":", 2)
        if not controllers:  # Version 2.
            mount, files = CGROUPS, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = CGROUPS / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):  # A container may see its own group as the root.
            with contextlib.suppress(OSError, ValueError):  # No such group, or a quota of `max`.
                text = " ".join((mount / group / name).read_text() for name in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield quota / period


def _keep_memory() -> None:
    """Stop glibc from unmapping XLA's scratch space after each call and faulting it back in.

    Threads keep arenas of their own: in one that the compiler has fragmented, learning takes twice
    as long. A pad as large as their heaps keeps those mapped.
    """
    if platform.libc_ver()[0] == "glibc" and not any(k.startswith("MALLOC_") for k in os.environ):
        trim_threshold, top_pad, mmap_max = -1, -2, -4
        for option, value in ((trim_threshold, 2**31 - 1), (top_pad, 2**26), (mmap_max, 0)):
            ctypes.CDLL(None).mallopt(option, value)


def mesh(wanted: int | None, games: int) -> Mesh:
    """`wanted` devices, or else as many as share `games` evenly. Each process gives as many."""
    hosts = jax.process_count()
    found = [jax.local_devices(rank) for rank in range(hosts)]
    counts = range(hosts, hosts * min(map(len, found)) + 1, hosts)
    if wanted is None:
        wanted = max((count for count in counts if games % count == 0), default=hosts)
    if wanted not in counts:
        steps = f", in steps of {hosts}" * (hosts > 1)
        owner = "this machine has" if hosts == 1 else f"the {hosts} processes have"
        raise UserError(
            f"devices={wanted}, but {owner} {counts[-1]} ({jax.default_backend()}). Ask for "
            f"{hosts} to {counts[-1]}{steps}, or leave the key out."
        )
    return Mesh(np.array([own[: wanted // hosts] for own in found]).ravel(), (AXIS,))


def spread(
    function: Callable[..., Any], mesh: Mesh, inputs: Tree, outputs: Tree, donate: Any = ()
) -> Any:
    """Compile `function` to run on each device's share of the games."""
    # With check_vma, gradients arrive summed over devices or not, depending on their data's origin.
    mapped = jax.shard_map(function, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)
    return jax.jit(
        mapped,
        in_shardings=shardings(mesh, inputs),
        out_shardings=shardings(mesh, outputs),
        donate_argnums=donate,
        compiler_options=ops.compiler_options(_deterministic),
    )


def set_deterministic(wanted: bool) -> None:
    """Whether what `spread` makes from now on must repeat its results on a GPU."""
    global _deterministic
    _deterministic = wanted


def shardings(mesh: Mesh, layout: Tree) -> Tree:
    return jax.tree.map(lambda spec: NamedSharding(mesh, spec), layout)


def share(mesh: Mesh, tree: Tree) -> Tree:
    """Put arrays that every process has on every device, unless they are there already."""
    shared = NamedSharding(mesh, SHARED)

    def upload(leaf: Any) -> jax.Array:
        if isinstance(leaf, jax.Array) and leaf.sharding == shared:
            return leaf
        return jax.make_array_from_callback(leaf.shape, shared, lambda _: leaf)

    return jax.tree.map(upload, tree)


def place() -> tuple[jax.Array, int]:
    """This device's number, and how many work in this process. Outside `spread`: 0 and 1."""
    if AXIS not in jax.sharding.get_abstract_mesh().manual_axes:
        return jnp.int32(0), 1
    return jax.lax.axis_index(AXIS), max(jax.lax.axis_size(AXIS) // jax.process_count(), 1)


def game_numbers(games: int) -> jax.Array:
    """The place of each of this device's games in the whole batch."""
    return jax.lax.axis_index(AXIS) * games + jnp.arange(games, dtype=jnp.int32)


def game_keys(key: jax.Array, games: int) -> jax.Array:
    """A key for each of this device's games. It does not depend on the number of devices."""
    return jax.vmap(jax.random.fold_in, (None, 0))(key, game_numbers(games))


def draw_keys(rng: np.random.Generator, games: int) -> jax.Array:
    """Keys from the host, with nothing to compile."""
    entropy = rng.integers(2**32, size=(games, 2), dtype=np.uint32)
    return jax.random.wrap_key_data(jax.device_put(entropy), impl="threefry2x32")
