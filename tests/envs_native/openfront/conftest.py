import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def map_dir():
    """Official maps, which are kept beside the checkout."""
    folder = Path(__file__).resolve().parents[4] / "shared" / "data" / "openfront_maps"
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"OpenFront's maps are not in {folder}.")
    return folder
