"""Recipes for a library's env, which a worker can follow too, and which of them to trust."""

import inspect
import pickle
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any

from rtsjax.base import imports
from rtsjax.base.errors import UserError, one_line, require

from .games import AecGame, Game, GymnasiumGame, ParallelGame

MODULE_FACTORIES = ("parallel_env", "env", "raw_env", "make_env")  # The first that it has is used.
REGISTER = "For an env of your own, write env.id=MODULE:NAME, where importing MODULE registers it."


class Maker(ABC):
    @abstractmethod
    def make(self) -> Game: ...


@dataclass
class Factory(Maker):
    """A class, a function, or a module that has one."""

    library: str  # `gymnasium` or `pettingzoo`, which is also the name of its extra.
    path: str
    kwargs: Mapping[str, Any]

    def make(self) -> Game:
        kinds = _kinds(self.library)
        _, factory = _find_factory(self.path)
        env = _call(factory, self.kwargs, f"env.factory={self.path}")
        for base, game in kinds.items():
            if isinstance(env, base):
                return game(env)
        found = f"an object of the class {type(env).__name__}"
        wanted = " or ".join(f"{self.library}.{base.__name__}" for base in kinds)
        raise UserError(f"env.factory={self.path} gives {found}, which is no {wanted}.")


class Registered(Maker):
    """An env in Gymnasium's registry. It carries its entry there, for a worker that lacks it."""

    def __init__(self, id: str, kwargs: Mapping[str, Any]) -> None:
        self._id = id
        self._kwargs = kwargs
        self._module, _, self._name = id.rpartition(":")
        self._entry: bytes | None = None  # A pickled `EnvSpec`, and its creator's import path.
        if spec := self._registry().get(self._name):
            with suppress(UserError, AttributeError, TypeError, pickle.PicklingError):
                self._entry = pickle.dumps((replace(spec, entry_point=None), _creator_path(spec)))

    def make(self) -> Game:
        gymnasium = require("gymnasium", "gymnasium")
        wanted = self._name
        if self._name not in self._registry() and self._entry:
            spec, path = pickle.loads(self._entry)
            try:
                wanted = replace(spec, entry_point=imports.find(path))
            except UserError as error:
                problem = f"A worker cannot make env.id={self._id}"
                raise UserError(f"{problem}: {error} {REGISTER}") from None
        make = partial(gymnasium.make, wanted)
        try:
            return GymnasiumGame(_call(make, self._kwargs, f"env.id={self._id}"))
        except UserError as error:
            if isinstance(error.__cause__, gymnasium.error.UnregisteredEnv):
                raise UserError(f"{error} {REGISTER}") from None
            raise

    def _registry(self) -> Mapping[str, Any]:
        registry = require("gymnasium", "gymnasium").registry
        if self._module:
            _import(self._module, f"env.id={self._id}")
        return registry


def vet_factory(library: str, path: str) -> None:
    """Refuse a stored policy's factory, unless it evidently makes an env. It is not called."""
    if imports.was_given(path):
        return
    if not (_is_importable(path) and _makes_env(library, *_find_factory(path))):
        raise _untrusted("factory", path)


def vet_id(id: str) -> None:
    module = id.rpartition(":")[0]
    if module and not _is_importable(module):
        raise _untrusted("id", id)


def _untrusted(key: str, value: str) -> UserError:
    return UserError(
        f"The stored policy asks to run {value}, which does not evidently make an env. "
        f"If you trust it, give env.{key}={value} yourself. `export` takes no such key: "
        "see docs/other-games.md."
    )


def _is_importable(path: str) -> bool:
    """Whether it is outside the standard library, and no program."""
    parts = re.split("[.:]", path)
    return parts[0] not in sys.stdlib_module_names and "__main__" not in parts


def _makes_env(library: str, name: str, factory: Any) -> bool:
    """`name` may be an alias, so where the factory is defined counts too."""
    while isinstance(factory, partial):
        factory = factory.func
    if isinstance(factory, type):
        return issubclass(factory, tuple(_kinds(library)))
    words = re.findall("[A-Z]?[a-z]+", name)
    if not (inspect.isfunction(factory) and {"env", "Env"} & set(words)):
        return False
    return factory.__module__.partition(".")[0] not in sys.stdlib_module_names


def _kinds(library: str) -> dict[type, Callable[[Any], Game]]:
    """The library's base classes of envs, and what plays each."""
    module = require(library, library)
    if library == "gymnasium":
        return {module.Env: GymnasiumGame}
    return {module.ParallelEnv: ParallelGame, module.AECEnv: AecGame}


def _find_factory(path: str) -> tuple[str, Any]:
    """The factory's name, and the factory."""
    argument = f"env.factory={path}"
    if imports.is_path(path):  # PettingZoo's packages import a game as it is looked up.
        found = _call(partial(imports.load, "env.factory", path), {}, argument)
    else:
        found = _import(path, argument)
    if callable(found):
        return re.split("[.:]", path)[-1], found
    for name in MODULE_FACTORIES:
        if callable(factory := getattr(found, name, None)):
            return name, factory
    wanted = f"a class, a function, or a module with one of {', '.join(MODULE_FACTORIES)}"
    raise UserError(f"{argument} must be {wanted}.")


def _import(module: str, argument: str) -> ModuleType:
    try:
        return sys.modules[imports.find(f"{module}.__name__")]
    except UserError as error:
        raise UserError(f"Cannot import {argument}: {error}") from error


def _creator_path(spec: Any) -> str:
    creator = spec.entry_point
    if isinstance(creator, str) and creator.startswith("__main__:"):
        creator = getattr(sys.modules["__main__"], creator.partition(":")[2])
    return creator if isinstance(creator, str) else imports.path_of(creator)


def _call(function: Callable[..., Any], kwargs: Mapping[str, Any], argument: str) -> Any:
    try:
        return function(**deepcopy(kwargs))
    except UserError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {one_line(error)}"
        raise UserError(f"Cannot make {argument}. {cause}.") from error
