"""The RL trainer's own part in surviving a failure. test_loop.py has the loop's."""

import pytest
from toy import Toy
from toy_runs import STEPS, figures, run, saved

import rtsjax
from rtsjax.training.evaluator import Evaluator

pytestmark = pytest.mark.usefixtures("toy_configs", "traced_once")


def fail_after(calls, error, plain):
    left = iter(range(calls))

    def failing(*arguments):
        if next(left, None) is None:
            raise error
        return plain(*arguments)

    return failing


def test_a_bug_in_making_a_level_is_raised_after_a_save(tmp_path, monkeypatch):
    monkeypatch.setattr(Toy, "level", fail_after(8, KeyError("bug"), Toy.level))
    with pytest.raises(KeyError, match=r"Saved .* at update"):
        run(tmp_path, "levels.pool=2", f"total_steps={20 * STEPS}")
    assert saved(tmp_path) == [len(figures(tmp_path))]


@pytest.mark.slow
def test_an_evaluation_that_is_cut_short_loses_nothing(tmp_path, monkeypatch):
    keys = "levels.pool=2", "eval.games=2", "eval.every_updates=2", f"total_steps={4 * STEPS}"
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    run(whole, *keys)
    with monkeypatch.context() as broken, pytest.raises(SystemExit):
        broken.setattr(Evaluator, "play", fail_after(1, SystemExit(), Evaluator.play))
        run(cut, *keys)
    assert rtsjax.load(cut).update == 4
    assert run(cut, *keys) == 0
    assert figures(cut) == figures(whole)
    assert (saved(cut)[-1], rtsjax.load(cut).update) == (4, rtsjax.load(whole).update)


@pytest.mark.slow
def test_a_game_for_one_trains_and_is_scored(tmp_path):
    rtsjax.check_env("solitaire")
    keys = "env=solitaire", "eval.games=16", "eval.every_updates=10", f"total_steps={20 * STEPS}"
    assert run(tmp_path, *keys) == 0
    first, last = (row for row in figures(tmp_path) if "merit" in row)
    # Guessing hits three times in five in a tenth of its games.
    assert last["win_rate/alone"] > 0.8
    assert first["win_rate/last_best"] > 0.7
    assert rtsjax.load(tmp_path).update in (10, 20)
