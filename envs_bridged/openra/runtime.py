"""The engine inside this process. Its state is static, so a process has one mod and one world."""

import importlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import Any

from rtsjax.base import remote
from rtsjax.base.errors import EngineError, require

from . import build, install


@cache
def bridge(mod: str) -> Any:
    """The bridge's .NET namespace, with the mod loaded."""
    if "RtsJax" in sys.modules:
        raise EngineError(f"This process already runs another mod of OpenRA than {mod}.")
    found = install.find(mod)
    pythonnet = require("pythonnet", "openra")
    folder = build.prepare(found)
    os.environ.update(build.QUIET)
    config = str(folder / "runtimeconfig.json")
    pythonnet.load("coreclr", runtime_config=config, dotnet_root=str(found.dotnet))
    clr, system = map(importlib.import_module, ("clr", "System"))
    system.AppDomain.CurrentDomain.SetData("APP_CONTEXT_BASE_DIRECTORY", f"{folder}/")
    for name in build.REFERENCES:  # .NET then finds their libraries beside them.
        system.Reflection.Assembly.LoadFrom(str(found.binaries / name))
    clr.AddReference(str(folder / build.ASSEMBLY))
    namespace = importlib.import_module("RtsJax")
    namespace.Host.Start(str(found.root), str(found.binaries), str(folder), mod)
    return namespace


def apart(function: Callable[..., remote.Answer], *arguments: Any) -> remote.Answer:
    """Call a module's function in a process of its own, so that this one stays free of .NET."""
    with _engine_errors():
        return remote.call(function, *arguments)


@contextmanager
def process() -> Iterator[remote.Remote]:
    """Like `apart`, for several calls or a stream."""
    with _engine_errors(), closing(remote.Remote()) as child:
        yield child


@contextmanager
def _engine_errors() -> Iterator[None]:
    try:
        yield
    except remote.ChildFailure as failure:
        message = f"OpenRA's engine failed with status {failure.status}. {failure.output}"
        raise EngineError(message) from None
