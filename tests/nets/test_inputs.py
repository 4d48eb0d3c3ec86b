"""Features are matched by name."""

import dataclasses

import jax
import numpy as np
import pytest
from own_parts import Guess, WiderGuess
from toy import Toy

import rtsjax
from rtsjax import UserError, api
from rtsjax.env import EnvWrapper, as_env, stack_levels, training_settings
from rtsjax.nets import inputs
from rtsjax.nets.network import Network
from rtsjax.training import warm_start
from rtsjax.training.presets import train_config
from tests.plugins.policies import write_random_policy

pytestmark = pytest.mark.usefixtures("toy_configs")


class Noisy(EnvWrapper):
    """Each kind of feature gets two new ones, and all of them are shuffled."""

    def __init__(self, env, seed):
        super().__init__(env)
        self.rng = np.random.default_rng(seed)
        self.orders = {}
        for field, kind in inputs.NAMES.items():
            if names := getattr(env.spec, kind):
                order = self.orders[field] = self.rng.permutation(len(names) + 2)
                if field == "grid":  # Its first feature marks the padding.
                    order = self.orders[field] = np.append(0, order[order > 0])
                names = np.array([*names, "new", "newer"])[order].tolist()
                self.spec = dataclasses.replace(self.spec, **{kind: tuple(names)})

    def widen(self, view):
        for field, order in self.orders.items():
            old = getattr(view, field)
            new = self.rng.integers(1, 9, (*old.shape[:-1], 2)).astype(old.dtype)
            view = view._replace(**{field: jax.numpy.concatenate([old, new], -1)[..., order]})
        return view

    def reset(self, keys, settings):
        state, view = self._env.reset(keys, settings)
        return state, self.widen(view)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("toy", {}),
        ("toy", {"encoder": "transformer", "core": "lstm"}),
        ("mapped", {}),
        ("own_parts.Guess", {"encoder": "own_parts.Convolved"}),
    ],
)
def test_new_features_change_nothing_at_first(tmp_path, name, model):
    config, env = train_config({"env": name} | {f"model.{k}": v for k, v in model.items()})
    source = rtsjax.load(write_random_policy(tmp_path / "p", env, dataclasses.asdict(config)))
    settings = training_settings(stack_levels([env.level(0), env.level(1)]), 8)
    view = jax.jit(env.reset)(jax.random.split(jax.random.key(0), 8), settings)[1]
    expected = source.act(view, jax.random.key(1))
    wider = Noisy(env, seed=0)
    if name == "own_parts.Guess":  # Only its size tells which features a layer reads.
        wider.spec = dataclasses.replace(wider.spec, seat_features=("a", *env.spec.seat_features))
        wider.orders["seats"] = np.array([3, 0, 1, 2])

    config.init = source.name
    network = Network(config.model, "float32", wider.spec.heads)
    params = warm_start.initial_params(config, wider, network)
    started = dataclasses.replace(source, stored=params, spec=wider.spec)
    for policy in (started, source.for_env(wider)):
        found = policy.act(wider.widen(view), jax.random.key(1))
        np.testing.assert_array_equal(found.action, expected.action)
        np.testing.assert_allclose(found.log_prob, expected.log_prob, atol=1e-4)
        np.testing.assert_allclose(found.value, expected.value, atol=1e-4)


def test_an_own_encoder_is_widened_where_entities_and_seats_have_the_same_features(tmp_path):
    keys = {"model.encoder": "own_parts.Linear"}
    config, env = train_config(keys, env=as_env(Guess()))
    source = rtsjax.load(write_random_policy(tmp_path / "p", env, dataclasses.asdict(config)))
    config, wider = train_config(keys | {"init": source.name}, env=as_env(WiderGuess()))
    network = Network(config.model, "float32", wider.spec.heads)
    for name, layer in warm_start.initial_params(config, wider, network)["encoder"].items():
        expected = np.pad(source.params["encoder"][name]["kernel"], ((1, 0), (0, 0)))
        np.testing.assert_array_equal(layer["kernel"], expected)


def test_a_feature_that_the_env_lacks_is_named(toy_policy):
    env = Toy()
    env.spec = dataclasses.replace(env.spec, seat_features=("turn", "time"))
    with pytest.raises(UserError, match="which lacks lead"):
        rtsjax.load(toy_policy).for_env(env)


@pytest.mark.slow
def test_a_wider_run_has_an_earlier_policy_as_start_teacher_and_rival_in_evaluate(tmp_path):
    keys = {"algo.games": 16, "algo.rollout": 8, "algo.minibatches": 2, "eval.games": 0}
    config, env = train_config({"env": "own_parts.Guess"})
    old = write_random_policy(tmp_path / "old", env, dataclasses.asdict(config))
    keys |= {"init": old, "teacher": old, "algo.learning_rate.start": 0, "total_steps": 128}
    run = rtsjax.fit(WiderGuess(), keys | {"run_dir": tmp_path / "new"})
    assert run.metrics[0]["teacher_kl/action"] == pytest.approx(0, abs=1e-6)
    report = api.evaluate("own_parts.Guess", [old, run.policy], {"games": 32, "temperature": 0})
    assert [row["games"] for row in report["results"]] == [16, 16]
    with pytest.raises(UserError, match="different config"):
        rtsjax.fit(Guess(), {"run_dir": tmp_path / "new"})
