import os

import pytest

from envs_bridged.openra import catalogue


@pytest.fixture(scope="session")
def openra():
    """The real engine's catalogue, with the bridge compiled. This process stays free of .NET."""
    if not os.environ.get("OPENRA_DIR"):
        pytest.skip("OPENRA_DIR does not name an install of OpenRA.")
    return catalogue.load("ra")
