"""Train agents on real-time strategy games with JAX."""

from os import PathLike
from typing import TYPE_CHECKING, Any

from .errors import UserError

if TYPE_CHECKING:
    from .env import Env
    from .policy import Policy

__all__ = ["UserError", "load", "make"]


def make(name: str, **overrides: Any) -> "Env":
    """The env called `name`. Keywords are the keys of its config, such as `episode_steps=100`."""
    from .config import make_env

    return make_env(name, overrides)


def load(policy: str | PathLike[str]) -> "Policy":
    """A policy from a run folder (its best checkpoint), a checkpoint or an orbax export."""
    from .policy import load

    return load(policy)
