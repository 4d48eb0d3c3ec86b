"""Names for types that a checker cannot follow."""

from typing import Any

Tree = Any  # A JAX pytree.
