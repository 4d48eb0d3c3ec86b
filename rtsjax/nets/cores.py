"""Cores give each seat a memory of its game so far."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from rtsjax.env import Observation

from .encoders import Layer, Model, ownership


class Lstm(Layer):
    """Reads a seat and all that is in view, and adds its output to the seat and its entities."""

    @staticmethod
    def size(model: Model) -> int:
        """Of a seat's memory."""
        return 2 * model.width

    @nn.compact
    def __call__(
        self, view: Observation, entities: jax.Array, seats: jax.Array, memory: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        width = self.model.width
        init = nn.initializers.constant(width**-0.5, jnp.float32)  # See `initial_params`.
        cell = nn.OptimizedLSTMCell(
            width, kernel_init=init, recurrent_kernel_init=init, dtype=self.dtype, name="cell"
        )

        def step(cell: nn.Module, memory: jax.Array, first: jax.Array, seats: jax.Array) -> tuple:
            memory = jnp.where(first[..., None, None], 0, memory)
            carry, _ = cell(tuple(jnp.split(memory, 2, axis=-1)), seats)
            return (jnp.concatenate(carry, axis=-1).astype(jnp.float32),) * 2

        hidden = nn.relu(self.dense(entities, width, "sights"))
        sights = jnp.where(view.present[..., None], hidden, 0).max(axis=-2, keepdims=True)
        if seats.ndim > memory.ndim:
            step = nn.scan(step, variable_broadcast="params", split_rngs={"params": False})
        _, memory = step(cell, memory, view.first, seats + sights)
        recalled = memory[..., width:].astype(self.dtype)
        entities += ownership(view, self.dtype) @ self.dense(recalled, width, "entities")
        return entities, seats + recalled, memory


CORES = {"lstm": Lstm}
