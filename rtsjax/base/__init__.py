"""What everything else stands on: errors, files, processes and scores. It needs no JAX."""

from typing import Any

Tree = Any  # A JAX pytree.
