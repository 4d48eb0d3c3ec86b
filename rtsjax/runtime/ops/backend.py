"""Which kind of device a program is for, and how to steer its compiler."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import jax
from jax import lax
from jax.experimental.layout import Layout, with_layout_constraint
from jax.experimental.xla_metadata import set_xla_metadata

Arrays = TypeVar("Arrays")
# Left alone, a GPU adds in the order that its threads arrive, and picks kernels by timing them.
REPEATABLE = {"xla_gpu_exclude_nondeterministic_ops": True, "xla_gpu_autotune_level": 0}
# `with for_numpy(True):` traces for NumPy, which pays for each operation as an accelerator does.
for_numpy = jax.make_user_context(False)


def accelerated() -> bool:
    """Whether programs are being traced for a GPU or TPU, or are to take the same forms."""
    if for_numpy.value:
        return True
    device: Any = jax.config.jax_default_device or jax.default_backend()  # type: ignore[attr-defined]
    return getattr(device, "platform", device) != "cpu"


def compiler_options(deterministic: bool = False) -> dict[str, Any]:
    """For the programs of a run. An option that XLA does not know is an error."""
    if accelerated():
        # cuBLAS adds a layer's bias, activation and residual as it writes the product.
        return {"xla_gpu_enable_triton_gemm": False} | (REPEATABLE if deterministic else {})
    # A CPU device is one core: it gains nothing from split kernels, and much from its cache.
    options = {
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
        "xla_cpu_prefer_vector_width": 512,  # Where the processor has it.
    }
    if jax.__version_info__ < (0, 13):
        options["xla_cpu_scheduler_type"] = "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"
    return options


def unfused(function: Callable[..., Arrays], *arguments: Any) -> Arrays:
    """Call `function` without fusing it with what makes its arguments or uses its result."""
    if accelerated():
        return function(*arguments)
    if jax.__version_info__ >= (0, 12):
        return lax.optimization_barrier(function(*lax.optimization_barrier(arguments)))
    with set_xla_metadata(inlineable="false"):  # Older CPU compilers fuse through a barrier.
        return _as_call(function)(*arguments)


@cache
def _as_call(function: Callable[..., Arrays]) -> Callable[..., Arrays]:
    @jax.jit  # Traced and lowered once for each shape.
    def body(*arguments: Any) -> Arrays:
        with set_xla_metadata(inlineable="true"):
            return function(*arguments)

    return body


def _same(arrays: Arrays) -> Arrays:
    return arrays


@jax.custom_jvp
def _kept(arrays: Arrays) -> Arrays:
    return unfused(_same, arrays)


_kept.defjvp(lambda arrays, changes: (_kept(*arrays), *changes))


def barrier(arrays: Arrays) -> Arrays:
    """On a CPU, compute these once and keep them, instead of fusing their recipe into each user."""
    return arrays if accelerated() else _kept(arrays)


def in_rows(array: jax.Array) -> jax.Array:
    """Have an accelerator lay it out as its shape says, whatever layout it came from."""
    if not accelerated():
        return array
    return with_layout_constraint(array, Layout(tuple(range(array.ndim))))


def apart(arrays: Arrays) -> Arrays:
    """Keep an accelerator from fusing what makes these with what uses them."""
    return lax.optimization_barrier(arrays) if accelerated() else arrays
