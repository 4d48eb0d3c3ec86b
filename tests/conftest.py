import gc
import os
import sys
from importlib import metadata
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
CACHE = str(CHECKOUT / ".pytest_cache" / "compiled")

# JAX and litellm read these when they are imported.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
os.environ.setdefault("XDG_CACHE_HOME", CACHE)
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", CACHE)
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
    "tests/test_hosts.py",
    "tests/envs_bridged/starcraft2/test_training.py",
    "tests/test_train.py",
    "tests/envs_bridged/test_orbitwars.py",
    "tests/learn/test_learner.py",
    "tests/envs_native/openfront/test_env.py",
    "tests/test_league_trainer.py",
    "tests/envs_bridged/test_training.py",
    "tests/test_throughput.py",
    "tests/arena/test_evaluate.py",
    "tests/envs_native/orbitwars/test_submission.py",
    "tests/adapters/test_adapters.py",
    "tests/test_extending.py",
    "tests/test_imitate.py",
    "tests/test_pretrain.py",
    "tests/test_prior.py",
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


@pytest.fixture(scope="session")
def learner_programs():
    return {}


@pytest.fixture
def traced_once(monkeypatch, learner_programs):
    """Learners made from equal arguments share their jitted functions.

    Not for tests that patch code which gets traced.
    """
    import numpy as np

    from envs_bridged.callback import Bridged
    from rtsjax.learn.learner import Learner

    init = Learner.__init__

    def sharing(self, env, network, algo, mesh, *rest, **options):
        init(self, env, network, algo, mesh, *rest, **options)
        if isinstance(getattr(env, "_env", env), Bridged):  # Its programs call its own engines.
            return
        with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
            key = type(env), mesh, repr((env.spec, vars(env), network, algo, rest, options))
        own = {name: getattr(self, name) for name in ("play", "learn", "_start", "_restart")}
        vars(self).update(learner_programs.setdefault(key, own))

    monkeypatch.setattr(Learner, "__init__", sharing)


@pytest.fixture(scope="session")
def eager_policy(tmp_path_factory) -> Path:
    """An orbax export for 60-step Orbit Wars: an LSTM, random weights, no liking for holding."""
    import dataclasses

    import jax
    import numpy as np

    from rtsjax import policy
    from rtsjax.env import observation_shapes
    from rtsjax.exports import write_orbax
    from rtsjax.run_configs import train_config

    train, env = train_config(["env=orbitwars", "env.episode_steps=60", "model.core=lstm"])
    blank = policy.Policy("eager", None, env.spec, dataclasses.asdict(train))
    view = observation_shapes(env)
    normal = np.random.default_rng(0).standard_normal

    def draw(path, leaf):
        if leaf.ndim == 2:
            return normal(leaf.shape, np.float32) / len(leaf) ** 0.5
        return leaf - env.spec.heads[0].prior[0] * ("nothing" in str(path))

    params = jax.tree.map_with_path(draw, blank.network.initial_params(0, view))
    path = tmp_path_factory.mktemp("policies") / "eager"
    write_orbax(path, dataclasses.replace(blank, stored=params))
    return path


@pytest.fixture(scope="session")
def patient_policy(eager_policy) -> Path:
    """The same network as a clock, whose reading at step t of a game is tanh((t + 1) / 50).

    That is its log-odds of winning. It holds before step 10, and launches from then on.
    """
    import dataclasses

    import jax
    import numpy as np

    import rtsjax
    from rtsjax.exports import write_orbax

    policy = rtsjax.load(eager_policy)
    params = jax.tree.map(np.zeros_like, policy.params)
    cell, nothing = params["core"]["cell"], params["head_target"]["nothing"]
    for gate in ("hi", "hf", "ho"):
        cell[gate]["bias"][0] = 30
    cell["hg"]["bias"][0] = np.arctanh(1 / 50)
    for layer in (params["core"]["entities"], params["slot"], params["critic"]):
        layer["kernel"][0, 0] = 1
    params["critic_out"]["kernel"][0, 1] = 1
    nothing["kernel"][0], nothing["bias"][0] = -10_000, 10_000 * np.tanh(10.5 / 50)
    write_orbax(
        path := eager_policy.with_name("patient"), dataclasses.replace(policy, stored=params)
    )
    return path


@pytest.fixture(scope="session")
def idle_policy(eager_policy) -> Path:
    """For the same game, a policy with no core that always holds."""
    import dataclasses

    import jax

    import rtsjax
    from rtsjax.exports import write_orbax

    policy = rtsjax.load(eager_policy)
    params = jax.tree.map_with_path(
        lambda path, leaf: leaf * 0 + 100 * ("nothing" in str(path)), policy.params
    )
    del params["core"]
    config = policy.config | {"model": policy.config["model"] | {"core": "none"}}
    path = eager_policy.with_name("idle")
    write_orbax(path, dataclasses.replace(policy, stored=params, config=config))
    return path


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
