"""Compile one update for an H100, and count its kernels, waits, bytes and memory. Needs no GPU.

    python -m benchmarks.accelerator env=orbitwars [out=FILE.json]

Other keys are those of `rtsjax.train`, with its defaults for a GPU. It needs the `h100` extra.
These are counts, not times: see docs/performance.md for the method.
"""

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh
from jax.stages import Compiled, Lowered

from envs_bridged.callback import Bridged
from rtsjax import cli
from rtsjax.base.errors import UserError
from rtsjax.env import Env
from rtsjax.runtime import devices
from rtsjax.training.config import Train
from rtsjax.training.league_trainer import LeagueTrainer
from rtsjax.training.presets import train_config
from rtsjax.training.trainer import Trainer

from . import hlo
from .options import json_report, split

# The SXM card with 80 GB, in the terms of XLA's `GpuTargetConfigProto`.
H100 = {
    "cuda_compute_capability": "{ major: 9 }",
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 84_978_434_048,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 * 2**20,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
}


@dataclass
class AcceleratorOptions:
    out: str | None = None  # A JSON file for the report.


def card() -> Mesh:
    """A device that can only be compiled for."""
    if not importlib.util.find_spec("jax_cuda12_plugin"):
        raise UserError("Compiling for an H100 needs JAX's plug-in: pip install -e '.[h100]'")
    jax.devices()  # Loads the plug-in.
    fields = " ".join(f"{name}: {value}" for name, value in H100.items())
    target = f'platform_name: "CUDA" dnn_version_info {{ major: 9 }} gpu_device_info {{ {fields} }}'
    topology = topologies.get_topology_desc("h100", "cuda", target_config=target, topology="1x1x1")
    return Mesh(np.array(topology.devices), (devices.AXIS,))


def lowered(config: Train, env: Env, mesh: Mesh) -> dict[str, Lowered]:
    """`play` and `learn`, in a curriculum's last stage and with a league's opponent pools full.

    The devices of `mesh` need only compile. The host holds one set of weights for each network.
    """
    last = max(len(config.curriculum.stages) - 1, 0)
    config = replace(config, curriculum=replace(config.curriculum, start=last))
    trainer = (LeagueTrainer if config.league.mains else Trainer)(config, env, mesh)
    programs = trainer.learner.lower(trainer.state_shapes(), trainer.pool.shapes, trainer.frozen)
    return dict(zip(("play", "learn"), programs, strict=True))


def measure(keys: Sequence[str]) -> dict[str, Any]:
    with mock.patch("jax.default_backend", return_value="gpu"):  # For the presets and the forms.
        config, env = train_config(keys)
        if isinstance(env, Bridged):
            raise UserError(f"env={config.env['name']} runs on the host. Name a native game.")
        programs = {name: p.compile() for name, p in lowered(config, env, card()).items()}
    steps = config.algo.games * config.algo.rollout
    report: dict[str, Any] = {name: _count(program, steps) for name, program in programs.items()}
    # The next rollout is dispatched while the learner still holds this one.
    memory: Any = programs["play"].memory_analysis()
    ahead = memory.output_size_in_bytes + memory.temp_size_in_bytes
    return report | {
        "peak_bytes": report["learn"]["peak_bytes"] + (1 + config.algo.lag) * ahead,
        "steps_per_update": steps,
        "keys": list(keys),
        "compiled_for": f"H100, jax {jax.__version__}",
        "format_version": 1,
    }


def _count(program: Compiled, steps: int) -> dict[str, Any]:
    def row(cost: hlo.Cost) -> dict[str, Any]:
        return {
            "kernels": cost.kernels,
            "waits": cost.waits,
            "bytes_per_step": cost.bytes / steps,
            "largest_result_bytes": cost.largest_result,
        }

    stages = hlo.costs(program.as_text() or "")
    memory: Any = program.memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return row(hlo.total(stages)) | {
        "peak_bytes": held + memory.temp_size_in_bytes,
        "stages": {name: row(cost) for name, cost in stages.items()},
    }


def show(report: dict[str, Any]) -> None:
    print(f"{'':12}{'kernels':>10}{'waits':>8}{'KB a step':>12}{'largest MB':>12}{'peak MB':>10}")
    for program in ("play", "learn"):
        stages = {f"  {name}": row for name, row in report[program]["stages"].items()}
        for name, row in ({program: report[program]} | stages).items():
            peak = f"{row['peak_bytes'] / 1e6:10,.0f}" if "peak_bytes" in row else ""
            counts = f"{row['kernels']:10,}{row['waits']:8,}{row['bytes_per_step'] / 1e3:12,.0f}"
            print(f"{name:12}{counts}{row['largest_result_bytes'] / 1e6:12,.0f}{peak}")
    needs = f"{report['steps_per_update']:,} steps needs {report['peak_bytes'] / 1e9:.1f} GB"
    print(f"One update of {needs} at most. Compiled for an {report['compiled_for']}, and not run.")


def _accelerator(arguments: list[str]) -> None:
    options, keys = split(AcceleratorOptions, arguments)
    with json_report(options.out) as report:
        report |= measure(keys)
        show(report)


main = cli.Command(_accelerator, __doc__, AcceleratorOptions)

if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")  # A real card, if there is one, is left alone.
    raise SystemExit(main())
