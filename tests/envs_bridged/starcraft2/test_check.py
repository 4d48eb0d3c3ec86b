"""The check of an install, against the stand-in."""

import getpass
import re
import socket
import tempfile

import psutil
import pytest

from envs_bridged.starcraft2.check import privacy, report


@pytest.fixture
def check(game, capsys, tmp_path, monkeypatch):
    """Its status, each step's verdict and the report, once nothing is seen to be left."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)

    def run(*arguments):
        status = report.main(arguments)
        said = capsys.readouterr().out
        started = [psutil.Process(pid) for pid in game.pids() if psutil.pid_exists(pid)]
        assert not psutil.wait_procs(started, timeout=5)[1] and not [*tmp_path.iterdir()]
        assert str(game.root) not in said and str(tmp_path) not in said
        return status, re.findall(r"(?m)^\w+ +(ok|FAILED|not run)\b", said), said

    return run


def test_one_launch_plays_a_game_and_its_replay(game, check):
    (game.root / "workers").write_text("8")
    status, verdicts, said = check()
    assert (status, verdicts) == (0, ["ok"] * 6) and len(game.logs()) == 1
    assert "8 SCVs, and one more by loop 288" in said  # 272 loops, in steps of 32.
    assert "builds [9999, 86383, 90000]" in said and "It is build 90000" in said


@pytest.mark.parametrize(
    ("files", "arguments", "step", "cause"),
    [
        ({}, ["map=Atlantis"], "map", "no map 'Atlantis' in Maps/ of SC2PATH=<SC2PATH>"),
        ({"last_words": "No /home/ann/a.so"}, [], "launch", "it started. No <folder>/a.so"),
        ({}, [], "game", "no SCV had joined 12. The game took the command"),
        ({"workers": "8", "no_fog": ""}, [], "replay", "without fog of war"),
    ],
)
@pytest.mark.slow
def test_the_report_tells_which_step_failed_and_why(game, check, files, arguments, step, cause):
    for name, text in files.items():
        (game.root / name).write_text(text)
    status, verdicts, said = check(*arguments)
    before = report.STEPS.index(step)
    assert (status, verdicts) == (1, ["ok"] * before + ["FAILED"] + ["not run"] * (5 - before))
    assert cause in said and f"The step `{step}` failed." in said


@pytest.mark.slow
def test_a_game_that_hangs_is_ended_at_the_limit(game, check):
    (game.root / "hang").touch()  # For a minute.
    status, verdicts, said = check("seconds=7")
    assert (
        status == 1 and "FAILED" in verdicts and re.search(r"No end after 7 s|no connection", said)
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/ann/Star Craft/Versions/x", "<SC2PATH>/Versions/x"),
        ("In /home/ann.", "In ~."),
        ("No '/home/ann/acme corp/a.SC2Map'", "No '<folder>/a.SC2Map'"),
        (r"C:\Users\Bo Berg\Documents\a.txt is", "<folder>/a.txt is"),
        (r"'C:\\Users\\Bo Berg\\a.txt'", "'<folder>/a.txt'"),
        ("ANN@Den.example.org, ann_1 on den", "<user>@<host>, <user>_1 on <host>"),
        ("cannot at 10.1.2.3 or 127.0.0.1:5", "cannot at <address> or 127.0.0.1:5"),
        ("no Versions/Base*/SC2_x64 in Maps/ or docs/a.md",) * 2,
    ],
)
def test_nothing_private_is_told(monkeypatch, text, expected):
    monkeypatch.setenv("HOME", "/home/ann")
    monkeypatch.setenv("SC2PATH", "~/Star Craft")
    monkeypatch.setattr(getpass, "getuser", lambda: "ann")
    monkeypatch.setattr(socket, "gethostname", lambda: "den.example.org")
    assert privacy.anonymous(text) == expected
