"""The engine inside this process. Its state is static, so a process has one mod and one world."""

import importlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from envs_bridged.workers.process import environment
from rtsjax.base.errors import EngineError, UserError, require

from . import install

Answer = TypeVar("Answer")


@cache
def bridge(mod: str) -> Any:
    """The bridge's .NET namespace, with the mod loaded."""
    if "RtsJax" in sys.modules:
        raise EngineError(f"This process already runs another mod of OpenRA than {mod}.")
    found = install.find(mod)
    pythonnet, folder = require("pythonnet", "openra"), install.prepare(found)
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


def apart(function: Callable[..., Answer], *arguments: Any) -> Answer:
    """Call a module's function in a process of its own, so that this one stays free of .NET."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((function, arguments)),
        capture_output=True,
        env=environment(),
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-2000:]
        raise EngineError(f"OpenRA's engine failed with status {done.returncode}. {said}")
    answer = pickle.loads(done.stdout)
    if isinstance(answer, UserError):
        raise answer
    return answer


if __name__ == "__main__":
    line = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The engine prints.
    call, given = pickle.load(sys.stdin.buffer)
    try:
        line.write(pickle.dumps(call(*given)))
    except UserError as error:
        line.write(pickle.dumps(error))
    line.close()
    os._exit(0)  # Without waiting for the engine's threads.
