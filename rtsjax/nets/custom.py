"""A user's own flax modules, in the places of the encoder and of the core's cell.

Each is called with one batch axis, whatever axes of time, games and views the network has.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.errors import InvalidRngError

from rtsjax.base import imports
from rtsjax.base.errors import UserError
from rtsjax.env import Observation, Tree

from .config import Model
from .cores import Core, Flags, advance
from .weights import by_name


def module_class(model: Model, part: str) -> type[nn.Module] | None:
    """The class that `model.encoder` or `model.core` names, or None for a built-in one."""
    path = getattr(model, part)
    if not imports.is_path(path):
        return None
    found = imports.load(f"model.{part}", path)
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise UserError(f"model.{part}={path} is not a subclass of flax.linen.Module.")
    if part == "core" and not hasattr(found, "initialize_carry"):
        raise UserError(f"model.core={path} needs `initialize_carry`, as flax's RNN cells have.")
    return found


def batched(tree: Tree, lead: tuple[int, ...]) -> Tree:
    """With the axes `lead` as one."""
    return jax.tree.map(lambda x: x.reshape(math.prod(lead), *x.shape[len(lead) :]), tree)


def floats_as(tree: Tree, dtype: Any) -> Tree:
    return jax.tree.map(
        lambda x: x.astype(dtype) if jnp.issubdtype(x.dtype, jnp.floating) else x, tree
    )


def encode(
    kind: type[nn.Module], model: Model, dtype: str, view: Observation
) -> tuple[jax.Array, jax.Array]:
    """Inside the network: the embeddings of the entities [..., N, width] and of the seats."""
    lead = view.first.shape
    encoder = _instance(
        kind, "encoder", model, {"width": model.width, "dtype": dtype}, name="encoder"
    )
    seen = floats_as(batched(view._replace(secrets=None), lead), _dtype_of(encoder))
    _check_weights(encoder, f"model.encoder={model.encoder}", seen)
    try:
        output = encoder(seen)
    except InvalidRngError as error:
        why = "Acting and learning must see one network, so do without dropout and noise"
        raise UserError(f"model.encoder={model.encoder} needs a random key. {why}.") from error
    shapes = [getattr(part, "shape", ()) for part in output] if isinstance(output, tuple) else []
    wanted = [(*mask.shape, model.width) for mask in (seen.present, seen.seated)]
    if shapes != wanted:
        found = jax.tree.map(lambda part: list(jnp.shape(part)), output)
        raise UserError(
            f"model.encoder={model.encoder} must return the entities' and the seats' embeddings, "
            f"{list(wanted[0])} and {list(wanted[1])} for model.width={model.width}, not {found}."
        )
    entities, seats = (part.reshape(*lead, *part.shape[1:]).astype(dtype) for part in output)
    return entities, seats


class CellCore(Core):
    """A seat's memory is the cell's carry, flattened. Each game begins with zeros."""

    kind: type[nn.Module]

    @nn.nowrap
    def size(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self._carry_shapes()))

    @nn.nowrap
    def unroll(self, inputs: jax.Array, memory: jax.Array, flags: Flags) -> tuple:
        shapes, structure = jax.tree.flatten(self._carry_shapes())

        def step(cell: nn.Module, memory: jax.Array, flags: Flags, inputs: jax.Array) -> tuple:
            lead = memory.shape[:-1]
            outputs = []

            def update(memory: jax.Array) -> jax.Array:
                parts = jax.lax.split(memory, [shape.size for shape in shapes], len(lead))
                carry = [x.reshape(-1, *to.shape[1:]) for x, to in zip(parts, shapes, strict=True)]
                given = batched(inputs, lead).astype(_dtype_of(cell))
                carry, output = cell(jax.tree.unflatten(structure, carry), given)
                outputs.append(output.reshape(*lead, -1))
                parts = [leaf.reshape(*lead, -1) for leaf in jax.tree.leaves(carry)]
                return jnp.concatenate(parts, axis=-1, dtype=jnp.float32)

            memory = advance(memory, flags, update)[0]
            return memory, (outputs[0], memory)

        if inputs.ndim > memory.ndim:
            step = nn.scan(step, variable_broadcast="params", split_rngs={"params": False})
        cell = self._cell(name="cell")
        one_input = jax.ShapeDtypeStruct((1, inputs.shape[-1]), _dtype_of(cell))
        _check_weights(cell, f"model.core={self.model.core}", self._carry_shapes(), one_input)
        _, (output, memory) = step(cell, memory, flags, inputs)
        if output.shape[-1] != self.model.width:
            output = self.dense(output, self.model.width, "projection")
        return output.astype(self.dtype), memory

    @nn.nowrap
    def _cell(self, **place: Any) -> Any:
        usual = {"width": self.model.width, "features": self.model.width, "dtype": self.dtype}
        return _instance(self.kind, "core", self.model, usual, **place)

    @nn.nowrap
    def _carry_shapes(self) -> Tree:
        """For a batch of one."""
        initialize = self._cell(parent=None).initialize_carry
        return jax.eval_shape(lambda: initialize(jax.random.key(0), (1, self.model.width)))


def _instance(
    kind: Any, part: str, model: Model, usual: Mapping[str, Any], **place: Any
) -> nn.Module:
    """Its fields are the options, and otherwise those of the `usual` ones that it has."""
    key, options = f"model.{part}_options", getattr(model, f"{part}_options")
    fields = [each for each in dataclasses.fields(kind) if each.name not in ("parent", "name")]
    names = [each.name for each in fields]
    if unknown := options.keys() - names:
        has = f"{kind.__name__} has the fields: {', '.join(names) or 'none'}"
        raise UserError(f"Unknown key {key}.{min(unknown)}. {has}.")
    values = {name: value for name, value in usual.items() if name in names} | options
    for each in fields:
        if callable(each.default) and imports.is_path(options.get(each.name)):
            raise UserError(f"{key}.{each.name} cannot be a function. Set it in a subclass.")
        if each.name not in values and each.default is each.default_factory is dataclasses.MISSING:
            raise UserError(f"{key}.{each.name} has no default. Give it a value.")
    return kind(**values, **place)


def _check_weights(module: nn.Module, argument: str, *inputs: Tree) -> None:
    """Its class may have been edited since they were stored. Flax would ignore spare ones."""
    if module.is_initializing():
        return
    needed = jax.eval_shape(lambda *x: module.clone().init(jax.random.key(0), *x), *inputs)
    stored, now = (
        {name: list(leaf.shape) for name, leaf in by_name(each.get("params", {})).items()}
        for each in (module.variables, needed)
    )
    for name in sorted(stored | now):
        if stored.get(name) != now.get(name):
            shapes = f"{stored.get(name, 'missing')} there, and {now.get(name, 'missing')} now"
            raise UserError(
                f"{argument} has changed since the policy was trained: {name} is {shapes}. "
                "Restore that class, and give the new one another name."
            )


def _dtype_of(module: nn.Module) -> Any:
    """A module computes in float32, unless it has a field `dtype`."""
    return getattr(module, "dtype", None) or jnp.float32
