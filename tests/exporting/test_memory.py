"""A policy's memory in the arena and in exports, on a game that only memory wins."""

import dataclasses
import json

import jax
import numpy as np
import pytest
from toy import Recall

import rtsjax
from rtsjax import evaluate, export
from rtsjax.env import observation_shapes, stack_levels, training_settings
from rtsjax.exporting import agreement
from rtsjax.exporting.formats import given_fields, write_orbax
from rtsjax.policy import Policy


def write_policy(path, core="lstm", sign=1):
    """It adds `sign` to a cell if it sees cue 0, and answers 1 unless it finds that there."""
    model = {"core": core, "width": 4, "depth": 1}
    policy = Policy("recall", None, Recall.spec, {"env": {"name": "recall"}, "model": model})
    params = policy.network.initial_params(0, observation_shapes(Recall()))
    params = jax.tree.map(np.zeros_like, params)
    params["encoder"]["entities"]["kernel"][0, 0] = -1
    params["slot"]["kernel"][1, 0] = 1
    logits = params["head_cue"]["logits"]
    logits["kernel"][0, 0], logits["bias"][1] = 100, 30
    if core == "lstm":
        params["core"]["sights"]["kernel"][0, 0] = 1
        params["core"]["cell"]["ig"]["kernel"][0, 0] = 30 * sign
        for gate in ("hi", "hf", "ho"):
            params["core"]["cell"][gate]["bias"][0] = 30
        params["core"]["entities"]["kernel"][0, 1] = sign
    write_orbax(path, dataclasses.replace(policy, stored=params))
    return path


@pytest.fixture(autouse=True)
def recall_config(tmp_path, monkeypatch):
    (tmp_path / "env").mkdir()
    (tmp_path / "env" / "recall.yaml").write_text("_target_: toy.Recall")
    monkeypatch.setenv("RTSJAX_CONFIGS", str(tmp_path))


@pytest.fixture(scope="module")
def remembers(tmp_path_factory):
    return write_policy(tmp_path_factory.mktemp("recall") / "policy")


def answers_and_cues(decide):
    """[games, slots, players], over three games in a row. `decide` may keep what it likes."""
    env, settings = Recall(), training_settings(stack_levels([Recall().level(0)]), 8)
    first, *keys = jax.random.split(jax.random.key(0), (1 + 3 * (env.turns + 1), 8))
    state, view = jax.jit(env.reset)(first, settings)
    step, found = jax.jit(env.step), []
    for key in keys:
        action = decide(view)
        state, view, outcome = step(state, action, key, settings)
        if np.all(outcome.done):
            found.append((np.array(action)[:, :, 0, 0], state.mark))
    answers, cues = np.swapaxes(found, 0, 1)
    assert (cues[:-1] < cues[1:]).any()  # A memory of the game before would mislead.
    return answers, cues


def exported(policy, format, path):
    assert export.main([f"run={policy}", f"format={format}", f"out={path}"]) == 0
    return path


def test_the_arena_keeps_a_memory_for_each_policy_and_game(remembers, tmp_path):
    agents = f"agents=[{remembers},{write_policy(tmp_path / 'opposite', sign=-1)}]"
    assert evaluate.main(["env=recall", agents, "games=40", f"out={tmp_path / 'out.json'}"]) == 0
    assert json.loads((tmp_path / "out.json").read_text())["stats"] == {"right": 80}


def test_an_actor_carries_its_memory_and_a_peek_leaves_it(remembers):
    actor = rtsjax.load(remembers).at(0).actor()
    keys = jax.random.split(jax.random.key(0), 8)

    def decide(view):
        actor.peek(view._replace(first=np.ones_like(view.first), entities=-view.entities), keys)
        return actor.act(view, keys).action

    np.testing.assert_array_equal(*answers_and_cues(decide))


def test_an_orbax_export_remembers_one_game_at_a_time(remembers, tmp_path):
    policy, memory = rtsjax.load(exported(remembers, "orbax", tmp_path / "copy")), None

    def decide(view):
        nonlocal memory
        output = policy.act(view, jax.random.key(0), 0, memory)
        memory = output.memory
        return output.action

    np.testing.assert_array_equal(*answers_and_cues(decide))


@pytest.mark.parametrize("core", ["lstm", "none"])
def test_stablehlo_takes_a_memory_if_the_policy_has_one(tmp_path, capsys, monkeypatch, core):
    monkeypatch.setattr(agreement, "FEWEST_MOVES", 1)
    file = exported(write_policy(tmp_path / "policy", core), "stablehlo", tmp_path / "policy.hlo")
    assert "100.00% of" in capsys.readouterr().out
    call = jax.jit(jax.export.deserialize(bytearray(file.read_bytes())).call)
    memory = [np.zeros((8, 2, 1, 8), np.float32)] if core == "lstm" else []

    def decide(view):
        output = call(
            given_fields(view), np.zeros((8, 2, 1, 1), np.float32), np.float32(0), *memory
        )
        memory[:] = jax.tree.leaves(output["memory"])
        return output["action"]

    answers, cues = answers_and_cues(decide)
    np.testing.assert_array_equal(answers, cues if core == "lstm" else 1)


def test_agreement_notices_an_export_that_forgets(remembers):
    policy = rtsjax.load(remembers)

    def forgetful(view, noise, temperature, memory):
        return agreement.from_noise(policy)(view, noise, temperature, 0 * memory)

    found = agreement.measure(policy, forgetful)
    assert 0 < found.same < found.decisions
