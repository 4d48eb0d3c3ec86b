"""Weights by name, such as `encoder/entities/kernel`, and the low-rank adapters among them."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from rtsjax.base.errors import UserError
from rtsjax.env import Tree
from rtsjax.portable import quantize
from rtsjax.portable.lora import adapted

from .config import Lora

LORA = "lora"  # Under this key: `scale`, and `a` and `b` under the name of each adapted layer.
HEAD = "head_"  # How an action head's name begins.
CRITIC = "critic"  # How the names of the critic's layers begin.
LOSSES = "losses"  # Under this key: the layers of each of `algo.losses`.


def by_name(params: Tree) -> dict[str, Any]:
    return flatten_dict(params, sep="/")


def nested(weights: dict[str, Any]) -> Tree:
    return unflatten_dict(weights, sep="/")


def matches(name: str, patterns: Iterable[str]) -> bool:
    """A pattern names a weight or anything that holds it, and may have shell wildcards."""
    return any(fnmatchcase(name, each) or fnmatchcase(name, f"{each}/*") for each in patterns)


def check_patterns(key: str, patterns: Iterable[str], names: Sequence[str]) -> None:
    for pattern in patterns:
        if not any(matches(name, [pattern]) for name in names):
            layers = dict.fromkeys(name.rpartition("/")[0] for name in names)
            raise UserError(f"{key}: {pattern!r} matches none of {', '.join(layers)}.")


def add_lora(params: Tree, config: Lora, seed: int) -> Tree:
    """The same policy with adapters, which add nothing as yet."""
    bits = config.quantize or "fp32"
    base = {name: quantize.roundtrip(leaf, bits) for name, leaf in by_name(params).items()}
    kernels = [name for name in base if name.endswith("/kernel") and not matches(name, [LOSSES])]
    matrices = [name for name in kernels if base[name].ndim == 2]
    trunk = [name for name in matrices if not name.startswith(HEAD)]
    check_patterns("lora.layers", config.layers, trunk)
    heads = ["*"] if config.heads is None else config.heads
    adapters: dict[str, Any] = {"scale": np.float32(config.scale)}
    normal = np.random.default_rng([seed, 2]).standard_normal
    for name in matrices:
        if matches(name.removeprefix(HEAD), config.layers if name in trunk else heads):
            layer = name.removesuffix("/kernel")
            inputs, outputs = base[name].shape
            adapters[f"{layer}/a"] = normal((inputs, config.rank), np.float32) / inputs**0.5
            adapters[f"{layer}/b"] = np.zeros((config.rank, outputs), np.float32)
    if len(adapters) == 1:
        raise UserError("lora.layers and lora.heads are both empty, so nothing would learn.")
    return nested(base) | {LORA: nested(adapters)}


def split_lora(params: Tree) -> tuple[Tree, dict[str, Any]]:
    """The base weights, and by name the adapter, which is empty if there is none."""
    base = {key: value for key, value in params.items() if key != LORA}
    return base, by_name(params.get(LORA, {}))


def merge_lora(params: Tree) -> Tree:
    """Plain weights that act as these do with their adapters, if they have any."""
    if LORA not in params:
        return params
    base, adapter = split_lora(params)
    return nested({name: adapted(name, leaf, adapter) for name, leaf in by_name(base).items()})


def trainable(params: Tree, frozen: Sequence[str]) -> dict[str, Any]:
    """The weights that learn, by name. With adapters, only those and the losses' layers do."""
    wanted = [f"{LORA}/*/[ab]", LOSSES] if LORA in params else ["*"]
    weights = by_name(params)
    unfrozen = (name for name in weights if not matches(name.removeprefix(f"{LORA}/"), frozen))
    return {name: weights[name] for name in unfrozen if matches(name, wanted)}


def of_critic(name: str) -> bool:
    """Whether this weight has no bearing on any action."""
    return name.removeprefix(f"{LORA}/").startswith((CRITIC, f"{LOSSES}/"))
