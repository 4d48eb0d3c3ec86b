"""The loop's lengths, pauses, signals, saves and failures, with no learner compiled."""

import itertools
import os
import shutil
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from toy_runs import figures, saved

from rtsjax.base.errors import UserError
from rtsjax.store.catalog import find_checkpoint
from rtsjax.store.checkpoints import read_item
from rtsjax.store.metrics import MetricsLog, read_metrics

from .stub_loop import STEPS, StubLoop, command

PAUSE = "max_minutes=0.25"  # After one update.


@pytest.fixture(autouse=True)
def each_update_takes_20_seconds(monkeypatch):
    seconds = itertools.count(0, 20)
    clock = SimpleNamespace(monotonic=lambda: next(seconds), process_time=lambda: 0)
    monkeypatch.setattr("rtsjax.training.pace.time", clock)


def run(folder, updates, *keys):
    """None if the run is finished, and otherwise its exit status."""
    length = [f"total_steps={updates * STEPS}"] if updates else []
    return command([f"run_dir={folder}", *length, *keys])


def column(folder, key):
    return [row.get(key) for row in read_metrics(folder)]


def stored_weight(folder, update):
    return read_item(folder / "checkpoints" / str(update), "params")["w"].item()


@pytest.fixture
def before_call(monkeypatch):
    """Have `act` happen once, with the method's arguments, before its call of that number."""

    def before_call(number, owner, method, act):
        calls, plain = itertools.count(1), getattr(owner, method)

        def patched(*arguments):
            if next(calls) == number:
                act(*arguments)
            return plain(*arguments)

        monkeypatch.setattr(owner, method, patched)

    return before_call


def raising(error):
    def act(*_):
        raise error

    return act


def sending(number):
    def act(loop, *_):
        os.kill(os.getpid(), number)
        while not loop._own_signals:  # The main thread handles it.
            time.sleep(0.001)

    return act


@pytest.mark.parametrize(("keys", "updates"), [([], 3), (["total_steps=11"], 2)])
def test_a_run_lasts_whole_updates_and_then_stays_as_it_is(tmp_path, keys, updates):
    for _ in range(2):
        assert run(tmp_path, None, *keys) is None
        assert column(tmp_path, "env_steps") == [10, 20, 30][:updates]
        assert saved(tmp_path) == [updates]


def test_minutes_count_over_all_starts(tmp_path, before_call):
    before_call(1, StubLoop, "update", sending(signal.SIGTERM))
    assert [run(tmp_path, None, "max_minutes=1") for _ in range(2)] == [143, None]
    assert column(tmp_path, "seconds") == [20, 40, 60]
    assert column(tmp_path, "position") == pytest.approx([0, 1 / 3, 2 / 3])


def test_a_run_that_is_paused_after_each_update_equals_an_unbroken_one(tmp_path, capsys):
    whole, paused = tmp_path / "whole", tmp_path / "paused"
    run(whole, 3, "evaluate_every=2")
    assert [run(paused, 3, "evaluate_every=2", PAUSE) for _ in range(3)] == [0, 0, None]
    assert f"Saved {paused} at update 2. The same command resumes it." in capsys.readouterr().out
    assert column(whole, "param_norm") == [1, 2, 103]
    assert figures(paused) == figures(whole)


def test_saves_come_when_due_or_asked_for_and_the_best_is_kept(tmp_path, before_call, capsys):
    before_call(1, StubLoop, "after_update", lambda loop, *_: setattr(loop, "save_now", True))
    run(tmp_path / "all", 5, "checkpoint.every_updates=3", "checkpoint.keep=9")
    assert saved(tmp_path / "all") == [1, 3, 5]
    run(tmp_path / "best", 4, "evaluate_every=1")
    assert saved(tmp_path / "best") == [1, 3, 4]
    assert f"stands for {tmp_path / 'best' / 'checkpoints' / '1'}." in capsys.readouterr().out


def test_a_longer_run_goes_on_from_its_place_in_the_schedules(tmp_path):
    run(tmp_path, 4)
    run(tmp_path, 6, PAUSE)
    run(tmp_path, 6)
    # Updates read them at their middles. The last eighth is spread over the two new ones.
    expected = [1 / 8, 3 / 8, 5 / 8, 7 / 8, 7 / 8 + 1 / 32, 7 / 8 + 3 / 32]
    assert column(tmp_path, "position") == pytest.approx(expected)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "sigterm"])
def test_a_signal_lets_the_update_finish_and_saves_it(tmp_path, before_call, number):
    handler = signal.getsignal(number)
    before_call(2, StubLoop, "update", sending(number))
    assert run(tmp_path, 9) == 128 + number
    assert (saved(tmp_path), column(tmp_path, "update")) == ([2], [1, 2])
    assert signal.getsignal(number) is handler


def test_a_signal_in_an_evaluation_lets_it_finish(tmp_path, before_call):
    before_call(1, StubLoop, "evaluate", sending(signal.SIGTERM))
    assert run(tmp_path, 9, "evaluate_every=2") == 143
    assert (column(tmp_path, "merit"), stored_weight(tmp_path, 2)) == ([None, -2], 102)


@pytest.mark.parametrize("update", [2, 4], ids=["midway", "last"])
@pytest.mark.parametrize("blow", ["exit", "signal"])
def test_an_evaluation_that_is_cut_short_is_made_on_resuming(tmp_path, before_call, blow, update):
    if blow == "exit":
        before_call(update // 2, StubLoop, "evaluate", raising(SystemExit()))
        with pytest.raises(SystemExit):
            run(tmp_path, 4, "evaluate_every=2")
    else:
        before_call(update, StubLoop, "update", sending(signal.SIGTERM))
        assert run(tmp_path, 4, "evaluate_every=2") == 143
    assert find_checkpoint(tmp_path).name == str(update)
    assert len(figures(tmp_path)) == update - 1
    assert run(tmp_path, 4, "evaluate_every=2") is None
    assert column(tmp_path, "merit") == [None, -2, None, -4]
    assert (find_checkpoint(tmp_path).name, stored_weight(tmp_path, 4)) == ("2", 204)


@pytest.mark.parametrize(
    ("owner", "method", "call", "rows"),
    [
        (StubLoop, "update", 3, 2),
        (StubLoop, "after_update", 2, 2),
        (StubLoop, "evaluate", 1, 2),
        (MetricsLog, "write", 2, 1),
    ],
)
def test_a_bug_is_raised_after_a_save(tmp_path, before_call, owner, method, call, rows):
    keys = ["evaluate_every=2"] if method == "evaluate" else []
    before_call(call, owner, method, raising(KeyError("bug")))
    with pytest.raises(KeyError, match=r"Saved .* at update 2"):
        run(tmp_path, 3, *keys)
    assert (saved(tmp_path), stored_weight(tmp_path, 2), len(figures(tmp_path))) == ([2], 2, rows)
    assert run(tmp_path, 3, *keys) is None
    assert column(tmp_path, "param_norm")[-1] == 3


def test_a_mistake_stays_one_message_that_also_tells_of_the_save(tmp_path, before_call):
    before_call(2, StubLoop, "update", raising(UserError("The engine is gone.")))
    with pytest.raises(UserError, match=r"^The engine is gone\.\nSaved .* at update 1\."):
        run(tmp_path, 3)


def test_a_state_that_a_failed_update_has_used_up_is_not_saved(tmp_path, before_call):
    def donate_and_fail(_, state):
        state["params"]["w"].delete()
        raise KeyError("bug")

    before_call(2, StubLoop, "update", donate_and_fail)
    with pytest.raises(KeyError):
        run(tmp_path, 3)
    assert saved(tmp_path) == []


def test_weights_that_are_not_finite_are_not_saved(tmp_path, before_call):
    before_call(3, StubLoop, "update", lambda _, state: state.update(params={"w": float("nan")}))
    with pytest.raises(UserError, match="finite in update 3"):
        run(tmp_path, 9, "checkpoint.every_updates=2")
    assert (saved(tmp_path), column(tmp_path, "update")) == ([2], [1, 2])


@pytest.mark.parametrize("emptied", [False, True])
def test_a_run_that_has_lost_its_checkpoints_is_left_alone(tmp_path, emptied):
    run(tmp_path, 2)
    history = read_metrics(tmp_path)
    shutil.rmtree(tmp_path / "checkpoints")
    if emptied:
        (tmp_path / "checkpoints").mkdir()
    with pytest.raises(UserError, match="its checkpoints are missing"):
        run(tmp_path, 2)
    assert read_metrics(tmp_path) == history


def test_a_run_that_was_killed_in_its_first_save_starts_over_and_keeps_its_rows(tmp_path):
    run(tmp_path, 2)
    history = (tmp_path / "metrics.jsonl").read_text()
    (tmp_path / "checkpoints" / "2").rename(tmp_path / "checkpoints" / "2.tmp")
    assert run(tmp_path, 2) is None
    assert saved(tmp_path) == [2]
    assert (tmp_path / "metrics_undone.jsonl").read_text() == history


def test_a_save_reads_no_metrics(tmp_path, monkeypatch):
    opened, plain = [], Path.open

    def spy(path, mode="r", *rest, **options):
        opened.append((path.name, mode))
        return plain(path, mode, *rest, **options)

    monkeypatch.setattr(Path, "open", spy)
    run(tmp_path, 3, "checkpoint.every_updates=1")
    assert [mode for name, mode in opened if name == "metrics.jsonl"] == ["rb", "a", "a", "a"]
    assert (tmp_path / "curves.svg").read_text().count("<circle") >= 3
