"""Recurrent cores: each seat has a memory (a recurrent state) of its game so far."""

import math
from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp

from rtsjax.env import Observation

from .layers import Layer
from .packing import ownership

Flags = tuple[jax.Array, jax.Array | None]  # An observation's `first` and `waiting`.


def advance(memory: jax.Array, flags: Flags, update: Callable[[jax.Array], jax.Array]) -> tuple:
    """The next memory, twice: as a scan's carry and as its output."""
    first, waiting = flags
    memory = jnp.where(first[..., None, None], 0, memory)
    after = update(memory)
    return (after if waiting is None else jnp.where(waiting[..., None, None], memory, after),) * 2


class Core(Layer):
    """Reads a seat and all that is in view, and adds its output to the seat and its entities."""

    @nn.compact
    def __call__(
        self, view: Observation, entities: jax.Array, seats: jax.Array, memory: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        hidden = nn.relu(self.dense(entities, self.model.width, "sights"))
        pooled = jnp.where(view.present[..., None], hidden, 0).max(axis=-2, keepdims=True)
        output, memory = self.unroll(seats + pooled, memory, (view.first, view.waiting))
        shared = ownership(view, self.dtype) @ self.dense(output, self.model.width, "entities")
        return entities + shared, seats + output, memory

    @nn.nowrap
    def size(self) -> int:
        """Of a seat's memory."""
        raise NotImplementedError

    @nn.nowrap
    def unroll(self, inputs: jax.Array, memory: jax.Array, flags: Flags) -> tuple:
        """The output and the new memory of a step, or of each step if the inputs have time."""
        raise NotImplementedError


class Lstm(Core):
    @nn.nowrap
    def size(self) -> int:
        return 2 * self.model.width

    @nn.nowrap
    def unroll(self, inputs: jax.Array, memory: jax.Array, flags: Flags) -> tuple:
        width = self.model.width
        init = nn.initializers.constant(width**-0.5, jnp.float32)  # See `init_params`.
        cell = nn.OptimizedLSTMCell(
            width, kernel_init=init, recurrent_kernel_init=init, dtype=self.dtype, name="cell"
        )

        def step(cell: nn.Module, memory: jax.Array, flags: Flags, inputs: jax.Array) -> tuple:
            def update(memory: jax.Array) -> jax.Array:
                carry, _ = cell(tuple(jnp.split(memory, 2, axis=-1)), inputs)
                return jnp.concatenate(carry, axis=-1).astype(jnp.float32)

            return advance(memory, flags, update)

        if inputs.ndim > memory.ndim:
            step = nn.scan(step, variable_broadcast="params", split_rngs={"params": False})
        _, memory = step(cell, memory, flags, inputs)
        return memory[..., width:].astype(self.dtype), memory


class TransformerCore(Core):
    """A transformer block in which a seat attends to its last `model.history` steps.

    Its memory has a row for each, the latest first: a key, a value, and 1 if the row is filled.
    """

    @nn.nowrap
    def size(self) -> int:
        return self.model.history * (2 * self.model.width + 1)

    @nn.nowrap
    def unroll(self, inputs: jax.Array, memory: jax.Array, flags: Flags) -> tuple:
        width = self.model.width
        history = self.model.history
        heads = math.gcd(width, self.model.attention_heads)
        token = self.norm(inputs, "attention_norm")
        query, key, value = (self.dense(token, width, name) for name in ("query", "key", "value"))
        row = jnp.concatenate([key, value, jnp.ones_like(key[..., :1])], -1, dtype=jnp.float32)

        def push(memory: jax.Array, step: tuple[Flags, jax.Array]) -> tuple:
            flags, row = step
            kept = memory.shape[-1] - row.shape[-1]
            return advance(memory, flags, lambda old: jnp.concatenate([row, old[..., :kept]], -1))

        over_time = partial(jax.lax.scan, push) if inputs.ndim > memory.ndim else push
        memory = over_time(memory, (flags, row))[1]

        rows = memory.reshape(-1, history, row.shape[-1]).astype(self.dtype)
        ages = self.dense(jnp.eye(history, dtype=self.dtype), 2 * width, "ages")
        parts = query.reshape(-1, 1, width), *jnp.split(rows[..., :-1] + ages, 2, axis=-1)
        query, key, value = (part.reshape(*part.shape[:2], heads, -1) for part in parts)
        filled = rows[:, None, None, :, -1] > 0
        mixed = jax.nn.dot_product_attention(query, key, value, mask=filled).reshape(token.shape)
        output = self.dense(mixed, width, "attention_out", scale=0.5)
        output += self.mlp(self.norm(token + output, "mlp_norm"), "mlp") / 2
        return output, memory


CORES: dict[str, type[Core]] = {"lstm": Lstm, "transformer": TransformerCore}
