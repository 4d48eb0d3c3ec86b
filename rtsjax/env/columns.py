"""Features that a user gives by name, as the columns of one array."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from rtsjax.base.errors import UserError

Named = Mapping[str, Any] | jax.Array  # Arrays by name, or one array.


def columns(named: Named, rows: tuple[int, ...], source: str) -> tuple[tuple[str, ...], jax.Array]:
    """Their names, and float32 [*rows, features]. Further axes give columns `NAME_0`, `NAME_1`...

    A scalar counts for every row. `source` is what an error names.
    """
    names: list[str] = []
    parts = [jnp.zeros((*rows, 0), jnp.float32)]
    for name, value in (named if isinstance(named, Mapping) else {"feature": named}).items():
        if isinstance(value, Mapping | str | None):
            raise UserError(f"{source}: {name} must be an array, not a {type(value).__name__}.")
        value = jnp.asarray(value, jnp.float32)
        value = value if value.ndim else jnp.broadcast_to(value, rows)
        if value.shape[: len(rows)] != rows:
            wanted = f"it must begin with {list(rows)}"
            raise UserError(f"{source}: {name} has the shape {list(value.shape)}, and {wanted}.")
        width = math.prod(value.shape[len(rows) :])
        names += [f"{name}_{k}" for k in range(width)] if value.ndim > len(rows) else [name]
        parts.append(value.reshape(*rows, width))
    return tuple(names), jnp.concatenate(parts, axis=-1)
