"""One data axis over the devices: games are split along it, and everything else is shared."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib import xla_client

from rtsjax.base import Tree
from rtsjax.base.errors import UserError

from . import ops, setup

AXIS = "games"
BATCH = PartitionSpec(AXIS)
TIME_BATCH = PartitionSpec(None, AXIS)  # For arrays [T, B, ...].
REPLICATED = PartitionSpec()

_deterministic = False


def local_cpus() -> list[Any]:
    """A device for each core, unless the user or a command has told JAX how many to make."""
    found = jax.local_devices(backend="cpu")
    if setup.cpu_devices_chosen() or len(found) >= setup.cores() or jax.process_count() > 1:
        return found
    return _own_cpus(setup.cores())


@cache
def _own_cpus(cores: int) -> list[Any]:
    """From a CPU client beside JAX's own, whose number of devices is a global setting."""
    client: Any = xla_client.make_cpu_client(num_devices=cores)
    return client.devices()


def _by_process() -> list[list[Any]]:
    if jax.process_count() == 1 and jax.devices()[0].platform == "cpu":
        return [local_cpus()]
    return [jax.local_devices(rank) for rank in range(jax.process_count())]


def count() -> int:
    return sum(map(len, _by_process()))


def mesh(wanted: int | None, games: int) -> Mesh:
    """`wanted` devices, or else the most that share `games` evenly. All processes give alike."""
    processes = jax.process_count()
    found = _by_process()
    counts = range(processes, processes * min(map(len, found)) + 1, processes)
    if wanted is None:
        wanted = max((size for size in counts if games % size == 0), default=processes)
    if wanted not in counts:
        steps = f", in steps of {processes}" * (processes > 1)
        owner = "this machine has" if processes == 1 else f"the {processes} processes have"
        problem = f"devices={wanted}, but {owner} {counts[-1]} ({jax.default_backend()})"
        advice = f"Ask for {processes} to {counts[-1]}{steps}, or leave the key out."
        raise UserError(f"{problem}. {advice}")
    return Mesh(np.array([own[: wanted // processes] for own in found]).ravel(), (AXIS,))


def jit_shard_map(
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
    """Whether what `jit_shard_map` makes from now on must repeat its results on a GPU."""
    global _deterministic
    _deterministic = wanted


def shardings(mesh: Mesh, layout: Tree) -> Tree:
    return jax.tree.map(lambda spec: NamedSharding(mesh, spec), layout)


def replicate(mesh: Mesh, tree: Tree) -> Tree:
    """Put arrays that every process has on every device, unless they are there already."""
    shared = NamedSharding(mesh, REPLICATED)

    def upload(leaf: Any) -> jax.Array:
        if isinstance(leaf, jax.Array) and leaf.sharding == shared:
            return leaf
        return jax.make_array_from_callback(leaf.shape, shared, lambda _: leaf)

    return jax.tree.map(upload, tree)


def place() -> tuple[jax.Array, int]:
    """This device's number, and how many work in this process. Outside `jit_shard_map`: 0 and 1."""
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
