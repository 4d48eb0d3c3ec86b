"""One run over several processes, which may be on several machines. The first one leads."""

import json
import os
import re
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from .errors import UserError, check

Value = TypeVar("Value")

# JAX aborts, past any handler, when it loses another process. This one outlives us to explain.
WITNESS = ["/bin/sh", "-c", 'trap "" HUP INT TERM; read _ || printf "%s\\n" "$0" >&2']
CUT_OFF = (
    "error: Process {} of the run was cut off: it or another one died, or cannot be reached. "
    "The checkpoints are intact. The same command resumes the run, on any number of processes."
)


@dataclass
class Distributed:
    """The `distributed` config. Under `srun` with several tasks, Slurm supplies the first three."""

    coordinator: str | None = None  # HOST:PORT, where process 0 listens.
    processes: int | None = None
    rank: int | None = None
    timeout: int = 300  # Seconds to wait for the others to start.

    def __post_init__(self) -> None:
        check("distributed.timeout", self.timeout, 1, 86_400)
        if (self.coordinator, self.processes, self.rank) == (None,) * 3:
            return
        if self.coordinator is None or self.processes is None or self.rank is None:
            raise UserError(
                "Give all of distributed.coordinator=HOST:PORT, distributed.processes=N and "
                "distributed.rank=K, or none of them."
            )
        if not (address := re.fullmatch(r"\S+:(\d+)", self.coordinator)):
            raise UserError(f"distributed.coordinator must be HOST:PORT, not {self.coordinator!r}.")
        check("The port of distributed.coordinator", int(address[1]), 1, 65_535)
        check("distributed.processes", self.processes, 1, 65_536)
        check("distributed.rank", self.rank, 0, self.processes - 1)


@contextmanager
def joined(config: Distributed) -> Iterator[None]:
    """Join the other processes, if there are any. It must come before JAX's first use."""
    # A batch script sees SLURM_NTASKS too, but only what `srun` starts is part of a step.
    tasks = os.environ.get("SLURM_NTASKS", "") if "SLURM_STEP_NODELIST" in os.environ else ""
    if (config.processes or int(tasks or 1)) == 1:
        yield
        return
    message = CUT_OFF.format(config.rank if config.coordinator else os.environ["SLURM_PROCID"])
    witness = subprocess.Popen([*WITNESS, message], stdin=subprocess.PIPE, start_new_session=True)
    try:
        jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
        jax.distributed.initialize(
            config.coordinator,
            config.processes,
            config.rank,
            cluster_detection_method="deactivate" if config.coordinator else "slurm",
            coordinator_bind_address=config.coordinator,
            initialization_timeout=config.timeout,
            shutdown_timeout_seconds=60,
        )
        yield
    except (ValueError, RuntimeError) as error:
        if re.search(r"(?i)gloo|nccl|coordination.?service", str(error)):
            os._exit(2)  # A normal exit would wait for the dead one.
        raise
    finally:
        witness.communicate(b"\n")


def leads() -> bool:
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


def together(work: Callable[[], Value]) -> list[Value]:
    """Every process's result of `work`. A `UserError` in one of them is raised in all."""
    own, result = None, None
    try:
        result = work()
    except UserError as error:
        own = error
    reports = gather([own and str(own), result])
    if own:
        raise own
    for rank, (text, _) in enumerate(reports):
        if text:
            raise UserError(f"In process {rank}: {text}")
    return [result for _, result in reports]


def lead(work: Callable[[], Value]) -> Value:
    """Do `work` in the first process only, and give all of them its result or its error."""
    return together(lambda: work() if leads() else None)[0]  # type: ignore[return-value]
