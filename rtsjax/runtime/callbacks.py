"""Calling the host from a compiled program."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback

from rtsjax.base import Tree

from . import ops

# JAX copies a larger callback argument on a CPU thread, and deadlocks if none is free.
LARGEST_ARGUMENT = 96 * 1024  # Bytes.


def call_host(function: Callable[..., Tree], results: Tree, *arguments: Tree) -> Tree:
    """An ordered callback, for arguments of any size. It gets them as NumPy arrays.

    If it raised, the other devices would wait for this one and abort. So it must not.
    """
    leaves, structure = jax.tree.flatten(arguments)
    shapes = [leaf.shape for leaf in leaves]

    def split(leaf: jax.Array) -> list[jax.Array]:
        most = leaf.size if ops.accelerated() else LARGEST_ARGUMENT // leaf.dtype.itemsize
        return jnp.array_split(leaf.ravel(), max(math.ceil(leaf.size / max(most, 1)), 1))

    def joined(pieces: list[list[Any]]) -> Tree:
        flat = (np.concatenate([*map(np.asarray, own)]) for own in pieces)
        return function(*jax.tree.unflatten(structure, map(np.reshape, flat, shapes)))

    return io_callback(joined, results, [*map(split, leaves)], ordered=True)
