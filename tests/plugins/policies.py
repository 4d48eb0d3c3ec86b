"""Small policies whose behaviour is known."""

import dataclasses
from pathlib import Path

import pytest


def write_random_policy(path, env, config, hold_bias=0.0) -> Path:
    """Every matrix has unit gain, the last ones too, so its choices depend on what it sees."""
    import jax
    import numpy as np

    from rtsjax.env import observation_shapes
    from rtsjax.exporting.formats import write_orbax
    from rtsjax.policy import Policy

    blank = Policy(path.name, None, env.spec, config)
    normal = np.random.default_rng(0).standard_normal

    def draw(name, leaf):
        if leaf.ndim == 2:
            return normal(leaf.shape, np.float32) / len(leaf) ** 0.5
        return leaf + hold_bias * ("nothing" in str(name))

    params = jax.tree.map_with_path(draw, blank.network.initial_params(0, observation_shapes(env)))
    write_orbax(path, dataclasses.replace(blank, stored=params))
    return path


@pytest.fixture(scope="session")
def toy_policy(tmp_path_factory) -> Path:
    """An orbax export for 100 turns of the toy, with matrices large enough to be quantised."""
    from toy import Toy

    config = {"env": {"name": "toy", "turns": 100}, "model": {"width": 32, "depth": 1}}
    return write_random_policy(tmp_path_factory.mktemp("policies") / "toy", Toy(), config)


@pytest.fixture(scope="session")
def eager_policy(tmp_path_factory) -> Path:
    """An orbax export for 60-step Orbit Wars: an LSTM, random weights, no liking for holding."""
    from rtsjax.training.presets import train_config

    keys = ["env.episode_steps=60", "model.core=lstm", "search.depth=0"]
    train, env = train_config(["env=orbitwars", *keys])
    path = tmp_path_factory.mktemp("policies") / "eager"
    return write_random_policy(path, env, dataclasses.asdict(train), -env.spec.heads[0].prior[0])


@pytest.fixture(scope="session")
def patient_policy(eager_policy) -> Path:
    """The same network as a clock, whose reading at step t of a game is tanh((t + 1) / 50).

    That is its log-odds of winning. It holds before step 10, and launches from then on.
    """
    import jax
    import numpy as np

    import rtsjax
    from rtsjax.exporting.formats import write_orbax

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
    import jax

    import rtsjax
    from rtsjax.exporting.formats import write_orbax

    policy = rtsjax.load(eager_policy)
    params = jax.tree.map_with_path(
        lambda path, leaf: leaf * 0 + 100 * ("nothing" in str(path)), policy.params
    )
    del params["core"]
    config = policy.config | {"model": policy.config["model"] | {"core": "none"}}
    path = eager_policy.with_name("idle")
    write_orbax(path, dataclasses.replace(policy, stored=params, config=config))
    return path


@pytest.fixture(scope="session")
def eager_arena(eager_policy):
    """Four games at a time of that policy's env, compiled once for all tests."""
    import jax

    from rtsjax.arena import match, tournament

    with jax.enable_x64(True):
        env, _ = tournament.gather("orbitwars", {}, [str(eager_policy)])
    return match.Arena(env, match.local_mesh(4), 4)
