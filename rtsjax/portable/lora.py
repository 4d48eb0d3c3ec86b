"""A low-rank adapter: `scale`, and `a` and `b` under the name of each layer that it changes."""

from collections.abc import Mapping
from typing import Any


def adapted(name: str, weight: Any, adapter: Mapping[str, Any]) -> Any:
    """The weight of that name with the adapter folded in. One that it leaves alone is shared."""
    layer, _, kind = name.rpartition("/")
    if kind != "kernel" or f"{layer}/a" not in adapter:
        return weight
    return weight + adapter["scale"] * (adapter[f"{layer}/a"] @ adapter[f"{layer}/b"])
