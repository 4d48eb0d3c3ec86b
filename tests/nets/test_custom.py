import jax
import numpy as np
import own_parts
import pytest
from own_parts import Convolved, Guess
from toy import Recall

import rtsjax
from rtsjax import UserError, api
from rtsjax.base import imports
from rtsjax.env import as_env, observation_shapes, training_settings
from rtsjax.exporting.formats import write_orbax
from rtsjax.nets.config import Model
from rtsjax.nets.network import Network
from rtsjax.policy import Policy

SMALL = {"algo.games": 16, "algo.rollout": 8, "algo.minibatches": 2, "model.width": 8}
SMALL |= {"algo.learning_rate.start": 0.02, "eval.games": 0, "total_steps": 128}
OWN = SMALL | {
    "model.encoder": Convolved,
    "model.encoder_options.taps": 1,
    "model.core": "flax.linen.GRUCell",
    "model.core_options.features": 5,
    "algo.losses": [own_parts.next_digit, "own_parts.reward"],
    "algo.optimizer": "optax.lion",
    "algo.optimizer_options": {"b1": 0.8},
    "total_steps": 128 * 30,
}


def first_weights(seed, env=None, **model):
    env = as_env(env or Guess())
    network = Network(Model(width=8, **model), "float32", env.spec.heads)
    return network, network.initial_params(seed, observation_shapes(env))


def test_an_encoders_own_initialisers_hold_and_follow_the_seed():
    first, again, other = (first_weights(s, encoder="own_parts.Convolved")[1] for s in (0, 0, 1))
    np.testing.assert_equal(first, again)
    square = first["encoder"]["square"]["kernel"]
    np.testing.assert_allclose(square.T @ square, np.eye(8), atol=1e-5)
    for layer in ("convolution", "square"):
        assert (first["encoder"][layer]["kernel"] != other["encoder"][layer]["kernel"]).all()
    assert len(np.unique(first["slot"]["kernel"])) == first["slot"]["kernel"].size


@pytest.mark.parametrize("core", ["flax.linen.GRUCell", "flax.linen.LSTMCell"])
def test_a_cell_gives_the_same_over_time_as_step_by_step_and_forgets_a_game(core):
    env = Recall(turns=2)
    network, params = first_weights(0, env, core=core)
    keys, settings = jax.random.split(jax.random.key(0), 3), training_settings(np.zeros(2), 3)
    state, view = env.reset(keys, settings)
    action, views = np.zeros((3, 2, 1, 1), np.int32), [view]
    for _ in range(3):
        state, view, _ = jax.jit(env.step)(state, action, keys, settings)
        views.append(view)
    score, memory, values = jax.jit(network.score), network.blank_memory(view), []
    for view in views:
        output = score(params, view, action, memory)
        memory = output.memory
        values.append(output.value)
    stacked = jax.tree.map(lambda *x: np.stack(x), *views)
    at_once = score(params, stacked, np.stack([action] * 4), network.blank_memory(view))
    np.testing.assert_allclose(at_once.value, values, atol=1e-6)
    np.testing.assert_allclose(values[3], values[0], atol=1e-6)  # The same game begins again.
    forgetful = score(params, views[1], action, network.blank_memory(view))
    assert (abs(forgetful.value - values[1]) > 1e-6).all()


@pytest.fixture(scope="module")
def own_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own") / "run"
    rtsjax.fit(Guess(), OWN | {"run_dir": folder}, callbacks=[lambda row: row["update"] == 15])
    return rtsjax.fit("own_parts.Guess", {"run_dir": folder})


def test_a_run_of_own_parts_resumes_from_its_record_and_learns(own_run):
    config, first, last = own_run.policy.config, own_run.metrics[0], own_run.metrics[-1]
    assert config["model"]["encoder"] == "own_parts.Convolved"
    assert config["algo"]["losses"] == ["own_parts.next_digit", "own_parts.reward"]
    assert own_run.policy.params["encoder"]["convolution"]["kernel"].shape == (1, 3, 8)
    assert (last["update"], last["next_digit/right"]) == (30, pytest.approx(1))
    assert first["win_rate"] < 0.3 and last["win_rate"] > 0.9
    assert last["loss/next_digit"] < first["loss/next_digit"] / 4


def test_a_terms_metrics_are_means_over_the_valid_seats_of_all_devices(own_run):
    for row in own_run.metrics:
        assert row["next_digit/two"] == pytest.approx(2)
        # Minibatches hold equally many valid steps, so the mean of their means is the rollout's.
        assert row["reward/mean"] == pytest.approx(row["reward/reward"], abs=1e-5)
    same = np.mean([row["next_digit/same"] for row in own_run.metrics])
    assert same == pytest.approx(1 / 3, abs=0.04)  # 2,880 steps: over four standard errors.


def test_it_is_evaluated_and_exported(own_run, tmp_path, capsys):
    [row] = api.evaluate("own_parts.Guess", [own_run.run_dir], {"games": 16})["results"]
    assert row["wins"] >= 14
    api.export(own_run.run_dir, "stablehlo", tmp_path / "policy.hlo")
    copy = rtsjax.load(api.export(own_run.run_dir, "orbax", tmp_path / "copy"))
    assert copy.network == own_run.policy.network


@pytest.mark.slow
def test_a_weight_of_zero_leaves_a_terms_head_as_it_began(tmp_path):
    keys = SMALL | {"algo.losses": [own_parts.next_digit], "algo.loss_weights.next_digit": 0}
    run = rtsjax.fit(Guess(), keys | {"run_dir": tmp_path, "algo.optimizer": "optax.sgd"})
    assert not run.policy.params["losses"]["next_digit"]["Dense_0"]["bias"].any()
    assert run.policy.params["head_action"]["logits"]["bias"].any()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model.encoder": "mine"}, "one of pooled, transformer or an import path"),
        ({"model.encoder": "missing.Net"}, "model.encoder=missing.Net: there is no missing"),
        ({"model.encoder": "os.system"}, "is not a subclass of flax.linen.Module"),
        ({"model.encoder": own_parts.Narrow}, r"\[1, 1, 8\] for model.width=8, not \(\[1, 1, 3\]"),
        ({"model.encoder": own_parts.Stateful}, "the flax collection `batch_stats`"),
        ({"model.encoder": Convolved, "model.encoder_options.tap": 1}, "fields: width, taps"),
        ({"model.encoder_options.taps": 1}, "need your own model.encoder"),
        ({"model.core": Convolved}, "needs `initialize_carry`"),
        (
            {"model.core": "flax.linen.GRUCell", "model.core_options.gate_fn": jax.nn.relu},
            "gate_fn cannot be a function",
        ),
        ({"algo.losses": [lambda step: None]}, "not None"),
        ({"algo.losses": ["own_parts.missing"]}, "there is no own_parts.missing"),
        ({"algo.losses": [own_parts.reward] * 2}, "the same name"),
        (
            {"algo.losses": [own_parts.by_entity]},
            "loss/by_entity must be a number, or one for each",
        ),
        ({"algo.losses": [own_parts.reward], "algo.loss_weights.x": 1}, "must be one of reward"),
        ({"algo.optimizer": "os.getcwd"}, "cannot be called with learning_rate"),
        ({"algo.optimizer": "optax.sgd", "algo.optimizer_options.b1": 1}, "argument 'b1'"),
        ({"algo.optimizer_options.b1": 0.5}, "need a path"),
    ],
)
def test_a_mistake_in_a_part_is_named_before_anything_is_written(tmp_path, keys, message):
    with pytest.raises(UserError, match=message):
        rtsjax.fit(Guess(), SMALL | keys | {"run_dir": tmp_path / "run"})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("part", "before", "after", "message"),
    [
        ("encoder", "own_parts.Linear", "own_parts.Convolved", r"Dense_0/bias is \[8\] there"),
        ("core", "flax.linen.GRUCell", "flax.linen.SimpleCell", "h/kernel is missing there"),
    ],
)
def test_weights_are_refused_by_a_class_that_has_changed(part, before, after, message):
    params, network = first_weights(0, **{part: before})[1], first_weights(0, **{part: after})[0]
    view, action = observation_shapes(as_env(Guess())), np.zeros((1, 1, 1, 1), np.int32)
    with pytest.raises(UserError, match=f"model.{part}={after} has changed .* {message}"):
        jax.eval_shape(network.score, params, view, action)


def test_dropout_is_refused(tmp_path):
    keys = {"model.encoder": own_parts.Linear, "model.encoder_options.dropout": 0.1}
    with pytest.raises(UserError, match="needs a random key"):
        rtsjax.fit(Guess(), SMALL | keys | {"run_dir": tmp_path})


def stored(path, encoder):
    config = {"env": {"name": "own_parts.Guess"}, "model": {"width": 8, "encoder": encoder}}
    write_orbax(path, Policy("", first_weights(0)[1], as_env(Guess()).spec, config))
    return path


def test_a_policy_whose_module_is_missing_names_it(tmp_path):
    with pytest.raises(UserError, match=r"encoder=lost.Net: there is no lost. Put the module"):
        api.evaluate("own_parts.Guess", [stored(tmp_path / "policy", "lost.Net")])


def test_a_policy_cannot_run_code_that_came_with_it(tmp_path, monkeypatch):
    policy = stored(tmp_path / "download", "download.payload.Net")
    (policy / "payload.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match="which a stored policy may not do"):
        api.evaluate("own_parts.Guess", [policy])
    assert not (tmp_path / "ran").exists()


def test_a_runs_policy_keeps_its_class_when_the_name_is_taken_by_another(own_run, monkeypatch):
    monkeypatch.setitem(imports._given, "own_parts.Convolved", own_parts.Linear)
    assert own_run.policy.at(0).network.encoder_class is Convolved


def test_a_class_that_is_defined_anew_makes_another_network():
    def define():
        class Mine(Convolved):
            pass

        return first_weights(0, encoder=api._plain(Mine))[0]

    assert define() != define()
