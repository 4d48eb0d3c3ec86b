"""A command that is stopped keeps what it has finished, and leaves nothing in the way."""

import json
import signal
from contextlib import closing
from types import SimpleNamespace

import pytest
from toy import Toy

from envs_native.orbitwars.env import OrbitWars
from envs_native.orbitwars.kaggle import match_runner
from rtsjax import evaluate, export
from rtsjax.arena.match import MatchSpec, Result
from rtsjax.exporting import formats


@pytest.fixture
def signalling(toy_configs, monkeypatch, tmp_path):
    """The toy game gets replays. Saving the fourth raises any signal in the list returned."""
    pending = []

    def save_replay(env, path, seed, names, moves):
        if pending and path.stem == "game_0003":
            signal.raise_signal(pending.pop())
        path.write_text(str(seed))

    tools = SimpleNamespace(SUFFIX=".txt", EVALUATION={}, save_replay=save_replay)
    monkeypatch.setattr(Toy, "tools", lambda _: tools)
    monkeypatch.chdir(tmp_path)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
    yield pending
    signal.signal(signal.SIGINT, usual)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "sigterm"])
def test_an_evaluation_reports_its_finished_games_and_can_be_run_again(
    signalling, tmp_path, capsys, number
):
    command = ["env=toy", "agents=[idle,idle]", "games=6", "replays=games", "out=out.json"]
    signalling.append(number)
    assert evaluate.main(command) == 128 + number
    assert "when 3 of 6 games had ended" in capsys.readouterr().out
    stopped = json.loads((tmp_path / "out.json").read_text())
    assert (stopped["finished"], stopped["results"][0]["games"]) == (False, 3)
    assert [game["game"] for game in stopped["played"]] == [0, 1, 2]

    assert evaluate.main(command) == 0
    assert json.loads((tmp_path / "out.json").read_text())["results"][0]["games"] == 6
    assert json.loads((tmp_path / "out_unfinished.json").read_text()) == stopped
    assert len([*(tmp_path / "games").glob("game_*")]) == 6
    assert len([*(tmp_path / "games" / "unfinished").iterdir()]) == 3

    for taken in ("out=out.json", "replays=games"):
        assert evaluate.main([*command[:3], taken]) == 2
        assert "already exists" in capsys.readouterr().err


def test_a_slow_game_with_an_agent_file_holds_back_no_other(monkeypatch):
    def play(runner, match):
        if match.seed == 0:
            assert runner.stop.wait(60)
        return Result((1, 2), match.seed, {})

    monkeypatch.setattr(match_runner.KaggleMatchRunner, "play", play)
    monkeypatch.setattr(match_runner, "cores", lambda: 2)
    matches = [MatchSpec(seed, (0, 0)) for seed in range(3)]
    with closing(
        match_runner.play_agent_files(OrbitWars(), ["starter"], matches, names=[])
    ) as games:
        assert sorted(next(games)[0] for _ in range(2)) == [1, 2]


def test_sigterm_in_an_export_leaves_nothing(toy_policy, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "check_weights", lambda *_: signal.raise_signal(signal.SIGTERM))
    assert export.main([f"run={toy_policy}", "format=orbax", f"out={tmp_path}/a"]) == 143
    assert not any(tmp_path.iterdir())
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
