"""The presets, in shorter runs than their own."""

import pytest

import rtsjax

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("optimised")]
QUICKLY = {"devices": 1, "eval.games": 0, "env.engines.workers": 0}


def test_cartpole_is_solved(tmp_path):
    keys = {"env.id": "CartPole-v1", "total_steps": 50_000, "run_dir": tmp_path / "run"}
    run = rtsjax.fit("gymnasium", keys | QUICKLY)
    report = rtsjax.api.evaluate("gymnasium", [run.run_dir], {"games": 16})
    assert report["results"][0]["mean_return"] >= 475  # Gymnasium's `reward_threshold`.


def test_tictactoe_beats_random_play(tmp_path):
    factory = "pettingzoo.classic.tictactoe_v3"
    keys = {"env.factory": factory, "total_steps": 30_000, "run_dir": tmp_path / "run"}
    run = rtsjax.fit("pettingzoo", keys | QUICKLY)
    report = rtsjax.api.evaluate("pettingzoo", [run.run_dir, "random"], {"games": 200})
    assert report["results"][0]["win_rate"] > 0.6  # Random play wins 44%, over both seats.
