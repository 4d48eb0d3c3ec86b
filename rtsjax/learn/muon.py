"""Muon (Jordan et al., 2024), with matrices of like shape orthogonalised as one stack.

One at a time, the small matrices of a network cost more in kernel launches than all else in a step.
"""

from collections import defaultdict
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import optax

from rtsjax.env import Tree

COEFFICIENTS = 3.4445, -4.7750, 2.0315  # Of the Newton-Schulz iteration.
ITERATIONS = 5
RMS = 0.2  # With updates of AdamW's size, one learning rate serves the matrices and the vectors.
GRAIN = 64  # Sides are padded with zeros to multiples of at most this, which changes no result.


def muon(weight_decay: float) -> optax.GradientTransformation:
    """At a learning rate of 1. Whatever is not a matrix gets Adam."""
    # With no iterations, optax keeps the momentum and leaves the matrices' directions as they are.
    base = optax.contrib.muon(1.0, ns_steps=0, preconditioning="schatten")

    def update(grads: Tree, state: Tree, params: Tree) -> tuple[Tree, Tree]:
        updates, state = base.update(grads, state, params)
        leaves, layout = jax.tree.flatten(updates)
        weights = jax.tree.leaves(params)
        stacks = defaultdict(list)
        matrices = {index: leaf.shape for index, leaf in enumerate(leaves) if leaf.ndim == 2}
        grain = min(max(map(min, matrices.values()), default=1), GRAIN)
        for index, shape in matrices.items():
            stacks[tuple(sorted(side + -side % grain for side in shape))].append(index)
        for shape, members in stacks.items():
            directions = _orthogonalise_all([leaves[index] for index in members], shape)
            for index, direction in zip(members, directions, strict=True):
                size = RMS * max(direction.shape) ** 0.5
                leaves[index] = size * direction - weight_decay * weights[index]
        return jax.tree.unflatten(layout, leaves), state

    return optax.GradientTransformation(base.init, update)  # type: ignore[arg-type]


def orthogonalise(x: jax.Array) -> jax.Array:
    """Bring the singular values of wide matrices [..., rows, columns] near to 1."""
    a, b, c = COEFFICIENTS
    x /= jnp.linalg.matrix_norm(x, keepdims=True) + 1e-8
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x


def _orthogonalise_all(matrices: Sequence[jax.Array], shape: Sequence[int]) -> list[jax.Array]:
    def padded(matrix: jax.Array) -> jax.Array:
        wide = matrix.T if matrix.shape[0] > matrix.shape[1] else matrix
        return jnp.pad(wide, [(0, full - own) for full, own in zip(shape, wide.shape, strict=True)])

    def cut(result: jax.Array, like: jax.Array) -> jax.Array:
        rows, columns = like.shape
        return (result.T if rows > columns else result)[:rows, :columns]

    results = orthogonalise(jnp.stack([padded(matrix) for matrix in matrices]))
    return [cut(result, matrix) for result, matrix in zip(results, matrices, strict=True)]
