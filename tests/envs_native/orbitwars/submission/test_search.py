"""A policy that prefers to hold, in a position that one launch wins in three turns."""

import dataclasses
import itertools
import json
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import rtsjax
from envs_native.orbitwars.agent_files.process import locate
from envs_native.orbitwars.standalone import player
from envs_native.orbitwars.standalone.player import SearchClock, SubmissionPlayer
from envs_native.orbitwars.submission.archive import RUNTIME
from rtsjax import evaluate, export
from rtsjax.exporting.formats import write_orbax

PLANETS = [[0, 0, 5, 5, 1, 1000, 1], [1, 1, 25, 5, 1, 10, 1]]
SEEN = {"planets": PLANETS, "initial_planets": PLANETS, "angular_velocity": 0.03}
SEEN |= {"step": 5, "player": 0}


def test_the_clock_allows_what_fits_in_the_turn_and_recovers():
    clock = SearchClock(deepest=8, actions=4)
    assert clock.depth(turn_seconds=1) == 0
    clock.record(depth=0, seconds=0.01)
    assert clock.depth(turn_seconds=1) == 8
    clock.record(depth=8, seconds=2)
    assert (clock.depth(turn_seconds=1), clock.depth(turn_seconds=2)) == (2, 4)
    clock.record(depth=2, seconds=2)
    depths = []
    for _ in range(60):
        depths.append(depth := clock.depth(turn_seconds=1))
        clock.record(depth, seconds=0.05 * depth or 0.01)
    assert depths[:10] == [0] * 10 and depths == sorted(depths) and depths[-1] == 8


def test_a_network_that_is_too_slow_for_any_search_never_tries_one():
    clock = SearchClock(deepest=8, actions=4)
    for _ in range(100):
        clock.record(depth=0, seconds=0.2)
        assert clock.depth(turn_seconds=1) == 0


@pytest.fixture(scope="module")
def hesitant(idle_policy):
    """Its weights are zero, so it has only its priors, and its critic no opinion."""
    policy = rtsjax.load(idle_policy)
    params = jax.tree.map(np.zeros_like, policy.params)
    write_orbax(
        path := idle_policy.with_name("hesitant"), dataclasses.replace(policy, stored=params)
    )
    return path


@pytest.mark.slow
def test_a_submission_finds_the_win_while_it_has_the_time(hesitant, tmp_path, monkeypatch):
    keys = "format=kaggle", "temperature=0", "search.depth=3", "search.actions=8"
    assert export.main([f"run={hesitant}", f"out={tmp_path / 'a.tar.gz'}", *keys]) == 0
    [package] = locate(tmp_path / "a.tar.gz", tmp_path).parent.glob("rtsjax_agent_*")
    agent = SubmissionPlayer(RUNTIME, package)
    monkeypatch.setattr(player, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    ample = {"actTimeout": 100}  # Each turn seems to take a second.
    assert not agent.act(SEEN, ample)  # The first is timed without a search.
    [[source, angle, ships]] = agent.act(SEEN, ample)
    assert (source, angle, ships) == (0, pytest.approx(0, abs=1e-6), 1000)
    assert not agent.act(SEEN | {"remainingOverageTime": 9}, ample)
    assert not agent.act(SEEN, {"actTimeout": 30})  # It has time for two turns of depth.
    assert agent.act(SEEN, ample)

    allowed = agent.clock.depth(turn_seconds=3)
    for _ in range(30):  # It has no ships, so there is nothing to search.
        agent.act(SEEN | {"planets": [[0, 0, 5, 5, 1, 0, 1], PLANETS[1]]}, ample)
    assert agent.clock.depth(turn_seconds=3) == allowed < 3


@pytest.mark.slow
@pytest.mark.parametrize("rival", ["{policy}", "{file}"])
def test_evaluate_lets_the_first_agent_search(eager_policy, tmp_path, rival):
    """Its likeliest action is always to hold. Only a search follows its critic's whims."""
    policy = rtsjax.load(eager_policy)
    params = jax.tree.map(np.array, policy.params)
    params["head_target"] = jax.tree.map(np.zeros_like, params["head_target"])
    params["head_target"]["nothing"]["bias"] += 2
    write_orbax(path := tmp_path / "policy", dataclasses.replace(policy, stored=params))
    (file := tmp_path / "idle.py").write_text("def agent(observation):\n    return []")
    keys = [f"agents=[{path},{rival.format(policy=path, file=file)}]", "temperature=0", "games=2"]
    keys += ["env.episode_steps=16", "search.depth=1", "search.actions=3", "search.prior=0"]
    assert evaluate.main(["env=orbitwars", *keys, f"out={tmp_path / 'out.json'}"]) == 0
    first, second = json.loads((tmp_path / "out.json").read_text())["results"]
    assert first["stats"]["launches"] > second["stats"]["launches"] == 0
