import os
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
CACHE = str(CHECKOUT / ".pytest_cache" / "compiled")

# JAX and litellm read these when they are imported.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("XDG_CACHE_HOME", CACHE)
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", CACHE)


@pytest.fixture(scope="session")
def replay_dir() -> Path:
    """Games recorded on Kaggle's ladder, which are kept beside the checkout."""
    folder = CHECKOUT.parent / "shared" / "data" / "orbitwars_replays"
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"The ladder replays are not in {folder}.")
    return folder
