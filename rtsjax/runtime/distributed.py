"""One run over several processes, which may be on several machines. The first one leads."""

import atexit
import json
import os
import re
import socket
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh

from rtsjax.base.errors import UserError, this_platform

from . import ops
from .config import Distributed
from .devices import AXIS, REPLICATED, jit_shard_map

Value = TypeVar("Value")

LOST_PEER = re.compile(r"(?i)\bgloo|\bnccl|coordination.?service|waiting for \w+ barrier")


@contextmanager
def joined(config: Distributed) -> Iterator[None]:
    """Join the other processes, if there are any. It must come before JAX's first use."""
    # A batch script sees SLURM_NTASKS too, but only what `srun` starts is part of a step.
    tasks = os.environ.get("SLURM_NTASKS", "") if "SLURM_STEP_NODELIST" in os.environ else ""
    if (config.processes or int(tasks or 1)) == 1:
        yield
        return
    if sys.platform == "win32":
        raise UserError(
            f"On {this_platform()}, JAX cannot join several processes. Leave out the distributed "
            "keys, since one process uses every core, or use Linux, WSL or macOS."
        )
    if config.coordinator and config.rank == 0:
        _try_listening(config.coordinator)
    # If they do not come, JAX aborts past any handler.
    where = config.coordinator or "the first node"
    limit = f"distributed.timeout={config.timeout} seconds"
    print(f"Waiting for the other processes at {where}, for up to {limit}...", flush=True)
    with exit_on_lost_peer():
        _initialize(config)
        atexit.register(_take_leave)  # By then, an error of our own has been shown.
        gather(None)  # While all are in step; see `connect`.
        yield


def _initialize(config: Distributed) -> None:
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    jax.distributed.initialize(
        config.coordinator,
        config.processes,
        config.rank,
        local_device_ids=None if config.coordinator else task_gpus(os.environ),
        cluster_detection_method="deactivate" if config.coordinator else "slurm",
        coordinator_bind_address=config.coordinator,
        initialization_timeout=config.timeout,
        heartbeat_timeout_seconds=config.heartbeat,
        shutdown_timeout_seconds=60,
    )
    if not ops.accelerated():
        # Only process 0 would find its programs in the cache, and under jax 0.12 a loaded
        # program deadlocks in its collectives with a newly compiled one.
        jax.config.update("jax_enable_compilation_cache", False)


def task_gpus(variables: Mapping[str, str]) -> list[int] | None:
    """A Slurm task's GPUs, by their places among those that it sees. None leaves it to JAX.

    JAX takes the one at SLURM_LOCALID, which a task that sees only its own GPU does not have.
    """
    if variables.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    per_task = variables.get("SLURM_GPUS_PER_TASK", "")  # As in 2, or a100:2.
    share = sum(map(int, re.findall(r"(?:^|[:,])(\d+)(?=,|$)", per_task))) or 1
    listed = variables.get("CUDA_VISIBLE_DEVICES") or variables.get("ROCR_VISIBLE_DEVICES")
    if not (listed or per_task):
        return None
    visible = len(listed.split(",")) if listed else share
    if visible <= share:
        return list(range(visible))
    first = int(variables["SLURM_LOCALID"]) * share  # The tasks of a node all see its GPUs.
    return list(range(first, first + share))


def _take_leave() -> None:
    """Wait for all the others to leave too. JAX may abort if one of them has died."""
    sys.stdout.flush()
    try:
        jax.distributed.shutdown()
    except (ValueError, RuntimeError) as error:
        _abandon(error)


@contextmanager
def exit_on_lost_peer() -> Iterator[None]:
    """Exit at once on an error that tells of a lost process. Cleaning up would wait for it."""
    try:
        yield
    except (ValueError, RuntimeError, TimeoutError) as error:
        if jax.distributed.is_initialized() and LOST_PEER.search(str(error)):
            _abandon(error)
        raise


def _abandon(error: Exception) -> None:
    message = (
        "error: This process was cut off: another one died, or cannot be reached. The checkpoints "
        "are intact. The same command resumes the run, on any number of processes."
    )
    print(str(error).partition("\n")[0], message, sep="\n", file=sys.stderr, flush=True)
    os._exit(2)


def _try_listening(address: str) -> None:
    """JAX crashes if it cannot."""
    host, _, port = address.rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host.strip("[]"), int(port)), family=family).close()
    except OSError as error:
        raise UserError(
            f"Process 0 cannot listen at distributed.coordinator={address}: {error.strerror}. "
            "Give an address of its own machine, with a free port."
        ) from None


def connect(mesh: Mesh) -> None:
    """Join these devices up now. Gloo gives them 30 s for it, and compile times differ by more."""
    if jax.process_count() > 1:
        gather(None)
        psum = partial(jax.lax.psum, axis_name=AXIS)
        jit_shard_map(psum, mesh, REPLICATED, REPLICATED)(np.ones(1)).block_until_ready()


def is_main_process() -> bool:
    return jax.process_index() == 0


def gather(value: Any) -> list[Any]:
    """Every process's value, by rank. Values must fit JSON."""
    if jax.process_count() == 1:
        return [value]
    text = json.dumps(value).encode()
    longest = multihost_utils.process_allgather(np.int32(len(text))).max()
    padded = text.ljust(1024 * (1 + int(longest) // 1024))  # Each length is compiled.
    rows = multihost_utils.process_allgather(np.frombuffer(padded, np.uint8))
    return [json.loads(row.tobytes()) for row in rows]


def check_same_keys(own: dict[str, Any]) -> None:
    first, *others = gather(own)
    if keys := sorted(key for key in own if any(o.get(key) != first.get(key) for o in others)):
        raise UserError(f"The processes differ in {', '.join(keys)}. Give all the same command.")


def on_all_processes(work: Callable[[], Value]) -> list[Value]:
    """Every process's result of `work`. An error in one of them is raised in all."""
    try:
        with exit_on_lost_peer():
            result = work()
    except Exception as error:
        gather([str(error) if isinstance(error, UserError) else repr(error), None])
        raise
    reports = gather([None, result])
    for rank, (problem, _) in enumerate(reports):
        if problem:
            raise UserError(f"In process {rank}: {problem}")
    return [result for _, result in reports]


def on_main_process(work: Callable[[], Value]) -> Value:
    """Do `work` in the first process only, and give all of them its result or its error."""
    return on_all_processes(lambda: work() if is_main_process() else None)[0]  # type: ignore[return-value]
