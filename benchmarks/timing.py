"""Wall and CPU time of repeated work."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import psutil
from jax.sharding import Mesh

from rtsjax.runtime import devices


def _engines_cpu() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


@dataclass
class Job:
    """Work to time. `run` does some and returns the number of steps."""

    run: Callable[[], int]
    compile_seconds: float = 0.0
    prepare: Callable[[], None] = lambda: None  # Runs before each `run`, outside the timing.
    steps: int = 0
    wall: float = 0.0
    cpu: float = 0.0

    def work(self, seconds: float) -> None:
        until = self.wall + seconds
        engines = _engines_cpu()
        while self.wall < until:
            self.prepare()
            wall, cpu = time.perf_counter(), time.process_time()
            self.steps += self.run()
            self.wall += time.perf_counter() - wall
            self.cpu += time.process_time() - cpu
        self.cpu += _engines_cpu() - engines


@dataclass
class SelfTimed(Job):
    """Work in one other process. `run` adds that process's own CPU time to `cpu`."""

    def work(self, seconds: float) -> None:
        until = self.cpu + seconds
        while self.cpu < until:
            self.steps += self.run()
        self.wall = self.cpu


def compiled(function: Any, mesh: Mesh, layout: Any, arguments: Any, steps: int) -> Job:
    """A scan over turns, spread over the devices as a rollout is."""
    arguments = jax.device_put(arguments, devices.shardings(mesh, layout))
    began = time.perf_counter()
    spread = devices.jit_shard_map(function, mesh, layout, (devices.BATCH, devices.TIME_BATCH))
    program = spread.lower(*arguments).compile()
    seconds = time.perf_counter() - began

    def run() -> int:
        jax.block_until_ready(program(*arguments))
        return steps

    run()
    return Job(run, seconds)
