"""JAX's threads do not survive a fork, so a child that inherits a running JAX would wait for ever.

`import rtsjax` imports this, to see forks from then on. It must not import JAX.
"""

import os
import sys

from rtsjax.base.errors import UserError

_owner: int | None = None  # The process that was running JAX when it forked.


def inherited_jax() -> bool:
    return _owner not in (None, os.getpid())


def refuse_inherited_jax() -> None:
    if inherited_jax():
        raise UserError(
            "This process was forked from one that had already started JAX, so JAX cannot run "
            'here. Use AsyncVectorEnv(..., context="spawn"), or that start method of '
            "multiprocessing."
        )


def _before_fork() -> None:
    global _owner
    backends = sys.modules.get("jax._src.xla_bridge")  # No public call asks without starting them.
    if _owner is None and backends and backends.backends_are_initialized():
        _owner = os.getpid()


if hasattr(os, "register_at_fork"):  # Windows does not fork.
    os.register_at_fork(before=_before_fork)
