"""Train agents on real-time strategy games with JAX."""

from os import PathLike
from typing import TYPE_CHECKING, Any

from . import adapters, api
from .api import fit
from .base import malloc
from .base.errors import UserError

if TYPE_CHECKING:
    from .env import Env, SingleGame
    from .policy import Policy

__all__ = ["UserError", "adapters", "api", "check_env", "fit", "load", "make"]

malloc.separate_threads()


def make(name: str, **overrides: Any) -> "Env":
    """The env called `name`. Keywords are the keys of its config, such as `episode_steps=100`."""
    from .config import make_env

    return make_env(name, overrides)


def load(policy: str | PathLike[str]) -> "Policy":
    """A run folder, a checkpoint, an orbax export or `pretrained:NAME`."""
    from .policy import load

    return load(policy)


def check_env(
    env: "Env | SingleGame | str", *, games: int = 3, max_steps: int = 2000, seed: int = 0
) -> None:
    """Play random legal actions, and raise a `UserError` at the first breach of the contract.

    `games` are played at a time, and each has to end within `max_steps`.
    """
    from .adapters.conformance import check_env

    if isinstance(env, str):
        with make(env) as made:
            check_env(made, games, max_steps, seed)
    else:
        check_env(env, games, max_steps, seed)
