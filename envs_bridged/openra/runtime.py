"""The engine inside this process. Its state is static, so a process has one mod and one world."""

import importlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache
from typing import Any

from rtsjax.base import remote
from rtsjax.base.errors import EngineError, require

from . import install

_stream: Iterator[Any] = iter(())  # In an `EngineProcess`: the generator that is being read.


@cache
def bridge(mod: str) -> Any:
    """The bridge's .NET namespace, with the mod loaded."""
    if "RtsJax" in sys.modules:
        raise EngineError(f"This process already runs another mod of OpenRA than {mod}.")
    found = install.find(mod)
    pythonnet = require("pythonnet", "openra")
    folder = install.prepare(found)
    os.environ.update(install.QUIET)
    config = str(folder / "runtimeconfig.json")
    pythonnet.load("coreclr", runtime_config=config, dotnet_root=str(found.dotnet))
    clr, system = map(importlib.import_module, ("clr", "System"))
    system.AppDomain.CurrentDomain.SetData("APP_CONTEXT_BASE_DIRECTORY", f"{found.binaries}/")
    for name in install.REFERENCES:  # .NET then finds their libraries beside them.
        system.Reflection.Assembly.LoadFrom(str(found.binaries / name))
    clr.AddReference(str(folder / install.ASSEMBLY))
    namespace = importlib.import_module("RtsJax")
    namespace.Host.Start(str(found.root), str(folder), mod)
    return namespace


class EngineProcess:
    """Calls a module's functions in another process, so that this one stays free of .NET."""

    def __init__(self) -> None:
        self._remote = remote.Remote()

    def call(self, function: Callable[..., remote.Answer], *arguments: Any) -> remote.Answer:
        self._remote.send(function, *arguments)
        return self._receive()

    def stream(
        self, generator: Callable[..., Iterator[remote.Answer]], *arguments: Any
    ) -> Iterator[remote.Answer]:
        """Each item is made while the one before is in use. Take them all before the next call."""
        self.call(_open_stream, generator, *arguments)
        self._remote.send(_next_item)
        while (item := self._receive()) is not None:
            self._remote.send(_next_item)
            yield item

    def close(self) -> None:
        self._remote.close()

    def _receive(self) -> Any:
        try:
            return self._remote.receive()
        except remote.ChildFailure as failure:
            message = f"OpenRA's engine failed with status {failure.status}. {failure.output}"
            raise EngineError(message) from None


def apart(function: Callable[..., remote.Answer], *arguments: Any) -> remote.Answer:
    """One call, in an `EngineProcess` of its own."""
    with closing(EngineProcess()) as process:
        return process.call(function, *arguments)


def _open_stream(generator: Callable[..., Iterator[Any]], *arguments: Any) -> None:
    global _stream
    _stream = generator(*arguments)


def _next_item() -> Any:
    return next(_stream, None)
