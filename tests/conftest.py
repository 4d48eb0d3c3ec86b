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


@pytest.fixture(scope="module")
def quick_compiles():
    """For modules that compile large programs and run them only briefly."""
    import jax

    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="session")
def eager_policy(tmp_path_factory) -> Path:
    """An orbax export for 60-step Orbit Wars, with random weights and no liking for holding."""
    import dataclasses

    import jax
    import numpy as np

    from rtsjax import config, policy
    from rtsjax.env import observation_shapes
    from rtsjax.store.formats import write_orbax

    train, env = config.train_config(["env=orbitwars", "env.episode_steps=60"])
    blank = policy.Policy("eager", None, env.spec, dataclasses.asdict(train))
    view = observation_shapes(env)
    normal = np.random.default_rng(0).standard_normal

    def draw(path, leaf):
        if leaf.ndim == 2:
            return normal(leaf.shape, np.float32) / len(leaf) ** 0.5
        return leaf - env.spec.heads[0].prior * ("nothing" in str(path))

    params = jax.tree.map_with_path(draw, blank.network.initial_params(0, view))
    path = tmp_path_factory.mktemp("policies") / "eager"
    write_orbax(path, dataclasses.replace(blank, params=params))
    return path
