import gc
import os
from importlib import metadata
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
pytest_plugins = [
    "tests.plugins.absent",
    "tests.plugins.browsers",
    "tests.plugins.compiling",
    "tests.plugins.learners",
    "tests.plugins.policies",
]

# JAX and litellm read these when they are imported.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
CACHE = os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache" / "rtsjax-tests"))
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(CACHE, "rtsjax-compiled")))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # Most programs run only briefly.
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")  # They slow down lowering.
# XLA's older code generator takes under half the time. A flag that XLA does not know is fatal.
WHOLE = "--xla_cpu_parallel_codegen_split_count=1"
FLAGS = {"0.10": f"{WHOLE} --xla_cpu_use_fusion_emitters=false", "0.12": WHOLE}
os.environ.setdefault("XLA_FLAGS", FLAGS.get(metadata.version("jaxlib")[:4], ""))
gc.set_threshold(50_000)  # Tracing makes many objects that last, and each collection visits them.

# These files take longest. They start first, so that the workers finish together.
LONG = (
    "tests/test_examples.py",
    "tests/runtime/test_distributed.py",
    "tests/released/test_kinds.py",
    "tests/envs_bridged/test_orbitwars.py",
    "tests/training/test_league_trainer.py",
    "tests/training/test_train.py",
    "tests/learn/test_learner.py",
    "tests/envs_native/orbitwars/submission/test_archive.py",
    "tests/envs_bridged/test_bridge.py",
    "tests/envs_native/openfront/test_env.py",
    "tests/envs_bridged/starcraft2/test_training.py",
    "tests/benchmarks/test_throughput.py",
    "tests/cli/test_suggestions.py",
    "tests/test_extending.py",
    "tests/test_pretrained.py",
)


def pytest_configure(config):
    config.option.loadscopereorder = False  # Or xdist orders the files by their number of tests.


def pytest_collection_modifyitems(items):
    places = {file: place for place, file in enumerate(LONG)}
    items.sort(key=lambda item: places.get(item.nodeid.partition("::")[0], len(LONG)))


def shared(name, what) -> Path:
    """Other people's data, which is kept beside the checkout."""
    folder = CHECKOUT.parent / "shared" / "data" / name
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"{what} are not in {folder}.")
    return folder


@pytest.fixture(scope="session")
def replay_dir() -> Path:
    return shared("orbitwars_replays", "The ladder replays")


@pytest.fixture(scope="session")
def map_dir() -> Path:
    return shared("openfront_maps", "OpenFront's maps")


@pytest.fixture(scope="session")
def capture_dir() -> Path:
    return shared("starcraft2", "StarCraft II's captures")


@pytest.fixture(scope="module")
def optimised():
    """For modules in which rounding matters, or that run their programs for long."""
    import jax

    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture
def toy_configs(monkeypatch):
    """The commands find the toy games, in this process and in any that it starts."""
    toy = CHECKOUT / "tests" / "toy"
    monkeypatch.setenv("RTSJAX_CONFIGS", str(toy))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(toy), str(CHECKOUT)]))


@pytest.fixture(params=["cpu", "accelerator"])
def form(request, monkeypatch):
    """What is traced in the test takes the forms of that back end, and runs on the CPU."""
    monkeypatch.setattr("jax.default_backend", lambda: "cpu" if request.param == "cpu" else "gpu")
    return request.param
