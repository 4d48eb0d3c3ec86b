"""Every other kind that a release stored still opens, decides alike and goes on training.

Games in progress may start anew, so no test here depends on them.
"""

import json
import shutil
import tarfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import rtsjax
from rtsjax import evaluate, imitate, pretrain
from rtsjax.exporting.formats import named_weights
from rtsjax.goals import strategies
from rtsjax.goals.config import Goals
from rtsjax.store.catalog import find_checkpoint
from rtsjax.store.checkpoints import read_item
from rtsjax.store.metrics import read_metrics
from rtsjax.training.pace import Pace
from rtsjax.training.presets import train_config
from rtsjax.training.trainer import Trainer

from . import kinds
from .kinds import EXPLOITER, FINAL_RATE, FORMATS, GRADIENT_NORM, POLICIES, RUNS

# The answers were recorded from these runs' scored checkpoints, which are not their latest.
SCORED = {"curriculum": 2, "clone": 1, "autoencoder": 1}
MOMENTUM = {"adam": 0.9, "muon": 0.95}
SQUARES_DECAY = 0.999  # Of Adam's second moment.


@pytest.fixture(scope="module", params=["1"])
def unpacked(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name(f"{request.param}-kinds.tar.xz")) as tar:
        tar.extractall(folder, filter="data")
    return folder


@pytest.fixture(autouse=True)
def stored(unpacked, monkeypatch, toy_configs):
    monkeypatch.chdir(unpacked)


@pytest.fixture
def copy(stored, unpacked, tmp_path, monkeypatch):
    """For a test that writes: it works in an empty folder, and copies in the runs that it names."""
    monkeypatch.chdir(tmp_path)

    def copy(*names):
        for name in names:
            shutil.copytree(unpacked / name, name)

    return copy


def read_json(path):
    return json.loads(Path(path).read_text())


def weights(checkpoint):
    return np.concatenate([*named_weights(read_item(checkpoint, "params")).values()], axis=None)


def moments(checkpoint):
    """The optimiser's state as vectors, by rule and field, such as `muon/mu` and `adam/count`."""
    found = {}
    for path, leaf in named_weights(read_item(checkpoint, "optimizer")).items():
        parts = path.split("/")
        rule = "muon" if "muon" in parts else "adam"
        for field in {"count", "mu", "nu"} & set(parts):
            found.setdefault(f"{rule}/{field}", []).append(leaf)
    return {name: np.concatenate(leaves, axis=None, dtype=float) for name, leaves in found.items()}


def assert_one_step_apart(old, new, gradient_norm):
    """The first moments imply a gradient. It must explain the second, and have this length."""
    gradients = {
        rule: (new[f"{rule}/mu"] - decay * old[f"{rule}/mu"]) / (1 - decay)
        for rule, decay in MOMENTUM.items()
        if f"{rule}/mu" in old
    }
    for rule in gradients:
        assert set(new[f"{rule}/count"]) == set(old[f"{rule}/count"] + 1)
    squares = SQUARES_DECAY * old["adam/nu"] + (1 - SQUARES_DECAY) * gradients["adam"] ** 2
    np.testing.assert_allclose(new["adam/nu"], squares, rtol=1e-3, atol=1e-6 * squares.max())
    if gradient_norm:
        length = np.linalg.norm(np.concatenate([*gradients.values()]))
        assert length == pytest.approx(gradient_norm, rel=1e-3)


def finish(name, gradient_norm=GRADIENT_NORM):
    """End a run with one more update, and check that it went on from what was stored.

    Returns the metrics of the last stored update and of the new one.
    """
    history = read_metrics(Path(name))
    old_weights = weights(kinds.latest(name))
    old_moments = moments(kinds.latest(name))

    with mock.patch.object(Pace, "read", return_value=1.0):  # Where the weights hardly move.
        assert kinds.train_until(name, RUNS[name].updates + 1) == 0

    *earlier, row = read_metrics(Path(name))
    assert earlier == history
    assert row["update"] == RUNS[name].updates + 1
    assert row["seconds"] > history[-1]["seconds"]
    assert row["learning_rate"] == pytest.approx(FINAL_RATE, rel=1e-3)
    assert 0 < np.abs(weights(kinds.latest(name)) - old_weights).max() < 10 * FINAL_RATE
    assert_one_step_apart(old_moments, moments(kinds.latest(name)), gradient_norm)
    return history[-1], row


def assert_holds(report, released):
    """A report may gain keys. Those that it had keep their values."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert_holds(report[key], value)
    elif isinstance(released, list):
        for new, old in zip(report, released, strict=True):
            assert_holds(new, old)
    else:
        assert report == pytest.approx(released, abs=1e-3)


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_decides_as_it_did(name):
    then = read_json("answers.json")
    policy = rtsjax.load(f"{name}/checkpoints/{SCORED[name]}" if name in SCORED else name)
    assert kinds.sum_of_squares(policy.stored) == pytest.approx(then["weights"][name])
    found = kinds.decisions(policy, POLICIES[name])
    assert found == pytest.approx(then["decisions"][name], rel=1e-4, abs=1e-4)


@pytest.mark.parametrize(
    "name", ["transformer", "openfront", "openfront_engine", "openra", "starcraft2"]
)
def test_an_export_fits_the_env_of_its_settings(name):
    policy = rtsjax.load(name)
    with kinds.recorded_openra():
        assert policy.make_env().spec.heads == policy.spec.heads


def test_a_stablehlo_export_decides_as_it_did():
    assert kinds.stablehlo_actions() == read_json("answers.json")["stablehlo"]


def test_a_quantised_submission_launches_as_it_did():
    then = read_json("answers.json")["submission"]
    assert kinds.submission_moves() == pytest.approx(then, abs=1e-4)


def test_packed_weights_unpack_to_the_same_bits():
    with np.load("unpacked.npz") as then:
        for bits in FORMATS:
            np.testing.assert_array_equal(kinds.unpacked(bits), then[bits], err_msg=bits)


@pytest.mark.parametrize("name", ["league", "openfront", "curriculum", "lora"])
def test_a_run_is_restored(name, copy, capsys):
    """At its stored length it is finished, so nothing is compiled. The slow tests train it on."""
    copy(name)
    assert kinds.train_until(name, RUNS[name].updates) == 0
    assert f"Resuming {name} after update {RUNS[name].updates}." in capsys.readouterr().out


@pytest.mark.slow
def test_a_league_goes_on_with_its_members_and_payoffs(copy, unpacked):
    """It is on Orbit Wars, with IMPALA, an LSTM and Muon. The next update is its main's."""
    copy("league")
    before = read_json("league/league.json")
    written = kinds.latest(EXPLOITER)
    _, row = finish("league")
    assert row["lag"] == 1

    after = read_json("league/league.json")
    assert after.keys() >= before.keys()
    before["members"][0] |= {"updates": 5, "phase": 2}
    for member in before["members"]:
        del member["elo"]
    assert_holds(after["members"], before["members"])
    among_others = np.array(before["games"])[1:, 1:]
    assert among_others.any()
    np.testing.assert_array_equal(np.array(after["games"])[1:, 1:], among_others)

    assert kinds.latest(EXPLOITER) != written  # The end of a run writes it from the learner.
    then = read_json(unpacked / "answers.json")["weights"][EXPLOITER]
    assert kinds.sum_of_squares(rtsjax.load(EXPLOITER).stored) == pytest.approx(then)


@pytest.mark.slow
def test_openfront_goes_on_with_its_own_copy_of_the_goals(copy):
    copy("openfront")
    finish("openfront")


def test_openfront_keeps_its_grid_and_its_maps_in_one_piece():
    env = rtsjax.load("openfront").make_env()
    assert (env.grid, env.islands, env.nations) == (True, False, 0)


@pytest.mark.parametrize("name", ["openfront", "openfront_engine"])
def test_a_run_that_starts_from_a_policy_with_a_grid_has_one(name):
    def heads(*keys):
        return [head.name for head in train_config([f"env={name}", *keys])[1].spec.heads]

    assert "cell" in heads("init=openfront")
    assert "cell" not in heads()
    assert "cell" not in heads("init=openfront", "env.grid=false")


def test_goals_mean_what_they_did():
    spec = rtsjax.load("openfront").make_env().spec
    goal = strategies.read(Goals("goals.json"), spec)["cities"]
    assert [spec.builds[kind - 1] for kind in goal.order if kind] == ["City", "City"]
    assert goal.steps == 100


@pytest.mark.slow
def test_a_curriculum_goes_on_in_its_stage_with_its_promotions(copy):
    """It has a transformer for its encoder and its core, AdamW and bfloat16."""
    copy("curriculum")
    last, row = finish("curriculum")
    assert row["stage"] == last["stage"] == 1
    assert last["stage_games"] < row["stage_games"] <= last["stage_games"] + row["games"]
    assert "stage_cleared" not in row
    assert row["promotions"] == 2  # Each evaluation promotes, and the first was stored.


def test_a_run_stands_for_later_weights_than_those_that_it_scored():
    assert find_checkpoint(Path("curriculum")).name == "3"


@pytest.mark.slow
def test_an_adapter_goes_on_with_its_own_copy_of_the_teacher(copy):
    copy("lora")
    base = rtsjax.load(kinds.latest("lora")).stored
    del base["lora"]
    _, row = finish("lora")
    assert row["teacher_kl/target"] > 0
    tuned = rtsjax.load("lora").stored
    np.testing.assert_equal(tuned["encoder"], base["encoder"])


def test_a_clone_goes_on_from_its_cache(copy, capsys):
    copy("clone")
    report = read_json("clone/data.json")
    finish("clone")
    assert "Playing" not in capsys.readouterr().out
    assert_holds(read_json("clone/data.json"), report)


def test_the_cache_of_a_clone_is_data_for_another(copy):
    copy("clone")
    keys = [*RUNS["clone"].keys, "data=clone/cache", "total_steps=16", "devices=1"]
    assert imitate.main([*keys, "run_dir=another"]) == 0
    assert_holds(read_json("another/data.json"), read_json("clone/data.json"))


def test_an_autoencoder_goes_on_training(copy):
    copy("autoencoder")
    finish("autoencoder", gradient_norm=None)  # Its gradients are not clipped so short.


def test_a_new_run_takes_the_encoder_of_an_autoencoder():
    keys = [*kinds.MAPPED, *kinds.TINY, "autoencoder=autoencoder/checkpoints/1", "devices=1"]
    initial = Trainer(*train_config(keys)).initial
    then = rtsjax.load("lora/policies/teacher")  # It froze the same encoder.
    np.testing.assert_equal(initial["autoencoder"], then.stored["autoencoder"])


@pytest.mark.parametrize(
    ("command", "keys", "released"),
    [(evaluate, kinds.EVALUATE, "evaluate.json"), (pretrain, kinds.SCORE, "scores.json")],
    ids=["evaluate", "pretrain"],
)
def test_a_report_says_what_it_did(command, keys, released, copy, unpacked):
    copy("clone", "autoencoder")
    for name in ("clone", "autoencoder"):
        shutil.rmtree(kinds.latest(name))  # So that it stands for the one in `SCORED`.
    assert command.main([*keys, f"out={released}"]) == 0
    assert_holds(read_json(released), read_json(unpacked / released))
