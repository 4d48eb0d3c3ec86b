import os
import shutil
from unittest import mock

import jax
import numpy as np
import pytest
import toy_runs
from toy import Ladder
from toy_runs import SMALL, STEPS, figures, run, saved

import rtsjax
from rtsjax.base.errors import EngineError
from rtsjax.learn.learner import Learner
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


@pytest.mark.slow
def test_a_run_goes_back_and_forth_compiles_each_stage_once_and_resumes_bit_for_bit(
    tmp_path, arguments, capsys
):
    keys = (
        "curriculum.demotion=0.25",
        "curriculum.window=8",
        "curriculum.stages.1.env.hopeless=true",
    )
    with mock.patch.object(Learner, "lower", autospec=True, side_effect=Learner.lower) as lower:
        assert run(tmp_path, *arguments, *keys) == 0
    assert lower.call_count == 2
    shown, rows = capsys.readouterr().out, figures(tmp_path)
    assert "Stage 1 failed in update 2, winning 0% of 8 games. Starting stage 0." in shown
    expected = {
        "stage": [0, 1, 0, 1, 0],
        "stage_games": [32, 36, 32, 36, 32],
        "stage_cleared": [1, None, 1, None, 1],
        "stage_demoted": [None, 1, None, 1, None],
        "rehearsed": [0, 12, 0, 12, 0],
        "other_bots": [0, 48, 0, 48, 0],
        "learning_rate": pytest.approx([0.003, 0.5, 0.003, 0.5, 0.003]),
    }
    assert {key: [row.get(key) for row in rows] for key in expected} == expected

    shutil.rmtree(tmp_path / "checkpoints" / "5")
    assert run(tmp_path, *arguments) == 0
    assert "after update 4." in capsys.readouterr().out
    assert figures(tmp_path) == rows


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


def test_a_file_sets_the_win_rate_below_which_even_a_cleared_last_stage_is_left(
    tmp_path, monkeypatch
):
    (tmp_path / "curriculum").mkdir()
    text = "{threshold: 0.7, window: 4, demotion: 0.5, start: 1, stages: [{}, {}]}"
    (tmp_path / "curriculum" / "strict.yaml").write_text(text)
    monkeypatch.setenv("RTSJAX_CONFIGS", str(tmp_path), prepend=os.pathsep)
    subject = scheduler("curriculum=strict")
    assert "stage_cleared" in subject.record(np.float32([[1, 1], [1, 0]]))
    assert subject.record(np.float32([[0, -1]]))["stage_win_rate"] == 0.5
    assert subject.next is None
    row = subject.record(np.float32([[-1, 0]]))
    assert row == {"stage": 1, "stage_games": 6, "stage_win_rate": 0.25, "stage_demoted": 1}
    assert subject.next == CurriculumState(stage=0)


@pytest.mark.parametrize("keys", [["curriculum.start=1"], ["curriculum.demotion=0.25"]])
def test_losses_change_nothing_without_demotion_or_in_the_first_stage(keys):
    subject = scheduler("curriculum.window=2", *keys)
    assert "stage_demoted" not in subject.record(np.float32([[0, 0]]))
    assert subject.next is None


@pytest.mark.parametrize(("score", "start", "following"), [(0, 1, 0), (1, 0, 1)])
def test_with_demotion_short_games_alone_decide_nothing(score, start, following):
    keys = "curriculum.window=2", "curriculum.demotion=0.25", f"curriculum.start={start}"
    subject = scheduler(*keys)
    subject.record(np.float32([[score, -1]] * 3))
    assert subject.next is None
    subject.record(np.float32([[-1, score]]))
    assert subject.next == CurriculumState(following)


def test_the_wait_for_long_games_begins_again_when_a_resume_drops_every_game():
    keys = "env=ladder", "curriculum.start=1", "curriculum.window=1", "curriculum.demotion=0.25"
    trainer = Trainer(*train_config([*SMALL, *keys]))
    trainer.curriculum.state.reported = [0, 1]
    trainer.learner = mock.Mock(pure=False)
    for lost, demoted in [(15, True), (16, False)]:  # Of 16 games.
        values = {"games_lost": lost, "stage/scores": np.float32([[0, -1]])}
        trainer.learner.update.return_value = None, values
        assert ("stage_demoted" in trainer.update(None)[1]) == demoted


def test_a_stage_keeps_its_levels_only_if_the_run_may_come_back():
    mesh = devices.mesh(2, 2)
    for demotion, kept in [("0.25", True), ("null", False)]:
        subject = scheduler(f"curriculum.demotion={demotion}")
        pools = []
        for stage in (0, 1, 0):
            subject.state = CurriculumState(stage)
            pools.append(subject.pool(mesh))
        assert [pool is pools[0] for pool in pools] == [True, False, kept]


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
        ("curriculum.demotion=0.5", "demotion must be below curriculum.threshold, which is 0.5"),
        ("curriculum.window=0", "curriculum.window"),
        ("curriculum.rehearsal=0.99", "none of algo.games"),
    ],
)
def test_a_mistake_in_any_stage_gets_one_line_and_writes_nothing(tmp_path, capsys, argument, named):
    assert run(tmp_path / "run", "env=ladder", argument) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert named in line
    assert not any(tmp_path.iterdir())
