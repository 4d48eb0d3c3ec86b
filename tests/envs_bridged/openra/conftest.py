import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest

from envs_bridged.openra import catalogue

from . import recorder


@pytest.fixture(scope="session")
def openra():
    """The real engine's catalogue, with the bridge compiled. This process stays free of .NET."""
    if not os.environ.get("OPENRA_DIR"):
        pytest.skip("OPENRA_DIR does not name an install of OpenRA.")
    return catalogue.load("ra")


@pytest.fixture(scope="session")
def hosted(openra):
    """Tests that use this run in one other process, where they may start the engine."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool
        pool.submit(os._exit, 0)  # .NET takes seconds to shut down.


def pytest_itemcollected(item):
    if "openra" in item.fixturenames:  # It needs the real engine.
        item.add_marker(pytest.mark.slow)


def pytest_pyfunc_call(pyfuncitem):
    if pool := pyfuncitem.funcargs.get("hosted"):
        code = pyfuncitem.obj.__code__
        arguments = [pyfuncitem.funcargs[name] for name in code.co_varnames[: code.co_argcount]]
        pool.submit(pyfuncitem.obj, *arguments).result()
        return True


@pytest.fixture(scope="session")
def trace():
    return recorder.load()
