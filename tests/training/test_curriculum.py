from unittest import mock

import jax
import numpy as np
import pytest
import toy_runs
from toy import Ladder
from toy_runs import SMALL, STEPS, figures, run, saved

import rtsjax
from rtsjax.base.errors import EngineError
from rtsjax.learn.rollout import FrozenParams
from rtsjax.runtime import devices
from rtsjax.store.checkpoints import read_item
from rtsjax.training.curriculum import CurriculumScheduler, CurriculumState
from rtsjax.training.presets import train_config
from rtsjax.training.roster import Roster
from rtsjax.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("toy_configs", "traced_once")


def scheduler(*arguments):
    config, env = train_config([*SMALL, "env=ladder", *arguments])
    return CurriculumScheduler(config, env, Roster(config))


@pytest.fixture
def arguments(monkeypatch):
    """Five lagging updates on the ladder, at its stages' own learning rates."""
    monkeypatch.setattr(toy_runs, "SMALL", [key for key in toy_runs.SMALL if "rate" not in key])
    constant = "algo.learning_rate.shape=constant"
    return "env=ladder", "algo.lag=1", constant, "checkpoint.keep=9", f"total_steps={5 * STEPS}"


@pytest.mark.slow
def test_a_lagging_run_climbs_the_stages_and_resumes_bit_for_bit(
    tmp_path, arguments, capsys, monkeypatch
):
    whole, paused, closed = tmp_path / "whole", tmp_path / "paused", []
    monkeypatch.setattr(Ladder, "close", lambda env: closed.append(env.size))
    assert run(whole, *arguments) == 0
    shown, rows = capsys.readouterr(), figures(whole)
    assert "Stage 0 cleared in update 2, winning 100% of 40 games. Starting stage 1." in shown.out
    assert "Stage 1 cleared in update 4, winning 100% of 40 games. It is the last" in shown.out
    assert "stage 1 (108 games, winning 100%)" in shown.err
    # In 12 steps each slot ends two games of 5 turns, or three of 3. Then 4 of 16 slots rehearse.
    expected = {
        "stage": [0, 0, 1, 1, 1],
        "stage_games": [32, 64, 36, 72, 108],
        "stage_win_rate": [1] * 5,
        "stage_cleared": [None, 1, None, 1, None],
        "rehearsed": [0, 0, 12, 12, 12],
        "first_bots": [0] * 5,
        "other_bots": [0, 0, 48, 48, 48],
        "learning_rate": pytest.approx([0.003, 0.003, 0.5, 0.5, 0.5]),
        "lag": [0, 1, 1, 1, 1],
    }
    assert {key: [row.get(key) for row in rows] for key in expected} == expected
    assert (saved(whole), closed) == ([2, 4, 5], [3, 2])
    assert rtsjax.load(whole).make_env() == Ladder()
    assert "Win rate on stage" in (whole / "curves.svg").read_text()
    adam = read_item(whole / "checkpoints" / "5", "optimizer")
    assert [leaf for leaf in jax.tree.leaves(adam) if not leaf.ndim] == [10]  # Gradient steps.

    for _ in range(2):  # With the window part full, and at the change of stage.
        run(paused, *arguments, "max_minutes=0.000001")
    run(paused, *arguments)
    assert figures(paused) == rows


@pytest.mark.slow
def test_a_failure_in_the_update_that_clears_a_stage_does_not_hold_the_run_there(
    tmp_path, arguments
):
    checks = [None, None, None, EngineError("Gone.")]  # Two at the start, and one in each update.
    with mock.patch.object(Ladder, "check", side_effect=checks):
        assert run(tmp_path, *arguments) == 2
    assert [row.get("stage_cleared") for row in figures(tmp_path)] == [None, 1]
    assert run(tmp_path, *arguments) == 0
    assert [row["stage"] for row in figures(tmp_path)] == [0, 0, 1, 1, 1]


def test_the_bots_seat_is_outside_the_loss():
    trainer = Trainer(*train_config([*SMALL, "env=ladder", "curriculum.start=1"]))
    levels, learner = trainer.levels(0), trainer.learner
    state = learner.init(0, levels)
    valid = learner.unroll(
        state.actor_params, state.key, state.games, levels, FrozenParams()
    ).transitions.outcome.valid
    assert valid.sum(axis=(0, 1)).tolist() == [9 * 16, 0]  # Of 12 steps, 3 are resets.


def test_a_stage_needs_a_full_window_above_the_threshold():
    subject = scheduler("curriculum.window=4", "curriculum.threshold=0.75")
    assert subject.record(np.float32([[-1, -1]])) == {"stage": 0, "stage_games": 0}
    for results, rate in [([[1, -1], [-1, 1]], 1), ([[0, 1]], 0.75), ([[1, 1]], 0.75)]:
        assert subject.record(np.float32(results))["stage_win_rate"] == rate
        assert subject.next is None
    row = subject.record(np.float32([[-1, 1]]))
    assert row == {"stage": 0, "stage_games": 7, "stage_win_rate": 1, "stage_cleared": 1}
    assert subject.next == CurriculumState(stage=1)


def test_the_pool_holds_every_earlier_stage_padded_to_the_largest():
    stages = "curriculum.stages=[{env:{size:1}},{env:{size:3}},{env:{size:2}},{env:{size:9}}]"
    arguments = stages, "curriculum.start=2", "levels.pool=2"
    mesh = devices.mesh(2, 2)
    pool = scheduler(*arguments).pool(mesh)
    for renewals in (0, 3):
        assert pool.after(renewals).tolist() == [[1, 1, 0], [1, 1, 0], [1, 0, 0], [1, 1, 1]]
    alone = scheduler(*arguments, "curriculum.rehearsal=0").pool(mesh)
    assert alone.after(0).tolist() == [[1, 1]] * 2


def test_an_env_brings_its_curriculum_and_the_command_line_wins():
    assert rtsjax.make("ladder", turns=2) == Ladder(turns=2)
    assert scheduler("curriculum.start=1").env == Ladder(size=2, turns=3)
    assert scheduler("curriculum.start=1", "env.turns=5").env == Ladder(size=2)
    assert scheduler("curriculum.start=1").algo.learning_rate.start == 0.02  # The stage says 0.5.
    plain = scheduler("curriculum=none")
    assert (plain.env, plain.stage_spec) == (Ladder(), None)


@pytest.mark.parametrize(
    ("argument", "named"),
    [
        ("curriculum=steep", "ladder, none"),
        ("curriculum.stages.1.env.sise=1", "stages.1: Unknown key env.sise"),
        ("curriculum.stages.1.opponent=nobody", "stages.1: opponent: 'nobody' is neither"),
        ("curriculum.stages.0.env.cue=true", "stages.0: Its env has other features or heads"),
        ("curriculum.stages.1.env.size=0", "curriculum.rehearsal=0"),
        ("curriculum.stages.1.learning_rate=-1", "stages.1: learning_rate must be at least 0"),
        ("curriculum.stages.2.learning_rate=1", "curriculum.stages.2"),
        ("curriculum.stages=[{rate:1}]", "curriculum.stages"),
        ("curriculum.start=2", "curriculum.start must be from 0 to 1"),
        ("curriculum.window=0", "curriculum.window"),
        ("curriculum.rehearsal=0.99", "none of algo.games"),
    ],
)
def test_a_mistake_in_any_stage_gets_one_line_and_writes_nothing(tmp_path, capsys, argument, named):
    assert run(tmp_path / "run", "env=ladder", argument) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert named in line
    assert not any(tmp_path.iterdir())
