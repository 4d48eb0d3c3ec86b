"""An env round another."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, Self

import jax

from .contract import Env, Tree


def _forward(hook: Callable[..., Any]) -> Any:
    return property(attrgetter(f"_env.{hook.__name__}"))


class EnvWrapper(Env):
    """Passes every hook on to another env, `self._env`. A subclass overrides what it changes.

    `known` and `imagine` are not passed on, since a search would then go round the wrapper.
    """

    STATE_FIELD: str | None = None  # If it has a state of its own: the field with the env's state.

    made_with: tuple[tuple, dict[str, Any]]  # The constructor's arguments beside the env.

    def __new__(cls, env: Env | None = None, *args: Any, **kwargs: Any) -> Self:
        wrapper = super().__new__(cls)
        wrapper.made_with = args, kwargs
        return wrapper

    def __init__(self, env: Env) -> None:
        self._env = env
        self.spec = env.spec
        self.state_version = env.state_version
        self.former_settings = env.former_settings
        self.head_settings = env.head_settings
        self.WITHOUT_TOOLS = env.WITHOUT_TOOLS

    reset = _forward(Env.reset)
    step = _forward(Env.step)
    level = _forward(Env.level)
    bot_names = _forward(Env.bot_names)
    settle = _forward(Env.settle)
    table_sizes = _forward(Env.table_sizes)
    at_once = _forward(Env.at_once)
    block = _forward(Env.block)
    overlapping_groups = _forward(Env.overlapping_groups)
    occupancy = _forward(Env.occupancy)
    tools = _forward(Env.tools)
    select = _forward(Env.select)
    check = _forward(Env.check)
    close = _forward(Env.close)

    def rewrap(self, env: Env) -> Env:
        """The same wrapper round another env."""
        args, kwargs = self.made_with
        return type(self)(env, *args, **kwargs)

    def seating(self, players: int) -> Env:
        return self.rewrap(self._env.seating(players))

    def without_bots(self) -> Env:
        return self.rewrap(self._env.without_bots())

    def moves(self, state: Tree) -> Tree:
        return self._env.moves(self._inner(state))

    def translate(self, before: Tree, after: Tree) -> jax.Array:
        return self._env.translate(self._inner(before), self._inner(after))

    def migrate(self, state: Tree, version: int) -> Tree | None:
        if not self.STATE_FIELD:
            return self._env.migrate(state, version)
        inner = self._env.migrate(state[self.STATE_FIELD], version)
        return None if inner is None else state | {self.STATE_FIELD: inner}

    def _inner(self, state: Tree) -> Tree:
        return getattr(state, self.STATE_FIELD) if self.STATE_FIELD else state


def unwrapped(env: Env) -> tuple[Env, list[EnvWrapper]]:
    """The innermost env, and the wrappers round it from the inside out."""
    if not isinstance(env, EnvWrapper):
        return env, []
    inner, wrappers = unwrapped(env._env)
    return inner, [*wrappers, env]
