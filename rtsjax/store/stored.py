"""Arrays as a checkpoint holds them, made into the tree that a program takes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.env import Tree, named_leaves


class Misfit(ValueError):
    """Stored arrays that no cast makes into the wanted ones."""


def conform(stored: Tree, shapes: Tree) -> Tree:
    """`stored`, with the structure, dtypes and shardings of `shapes`. Leaves are matched by name.

    A cast may round a float, but must keep every other value.
    """
    found = named_leaves(stored)
    wanted = named_leaves(shapes)
    filled = {name for name, shape in wanted.items() if shape.size}  # Empty arrays are not stored.
    if unmatched := sorted(filled ^ found.keys()):
        name = unmatched[0]
        raise Misfit(f"{name} is {'missing' if name in filled else 'no longer used'}")
    with jax.enable_x64(True):  # Or float64 leaves would silently become float32.
        leaves = [_place(name, found.get(name), shape) for name, shape in wanted.items()]
    return jax.tree.unflatten(jax.tree.structure(shapes), leaves)


def _place(name: str, stored: Any, wanted: jax.ShapeDtypeStruct) -> jax.Array:
    if jnp.issubdtype(wanted.dtype, jax.dtypes.prng_key):
        words = jax.eval_shape(jax.random.key_data, wanted).update(sharding=wanted.sharding)
        return jax.random.wrap_key_data(_place(name, stored, words))
    array = np.zeros(wanted.shape) if stored is None else np.asarray(stored)
    if array.shape != wanted.shape:
        raise Misfit(f"{name} has the shape {array.shape}, not {wanted.shape}")
    with np.errstate(invalid="ignore"):
        cast = array.astype(wanted.dtype, copy=False)
    if not (jnp.issubdtype(wanted.dtype, jnp.floating) or np.array_equal(cast, array)):
        raise Misfit(f"{name} has values that {wanted.dtype} cannot hold")
    return jax.make_array_from_callback(cast.shape, wanted.sharding, lambda part: cast[part])
