import json
import re

import pytest

from envs_native.orbitwars.kaggle.episodes import write_episode
from envs_native.orbitwars.rules import Rules
from rtsjax import replay
from tests.viewer.pages import unpack


@pytest.fixture(autouse=True)
def games(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in ((2, "2.json"), (10, "10.json.gz")):
        write_episode(tmp_path / "games" / name, Rules(), seed, ["a", "b"], [])
    (tmp_path / "games" / "notes.txt").write_text("Not a replay.")
    (tmp_path / "empty").mkdir()
    return tmp_path / "games"


def test_verify_reads_a_folder_in_the_order_of_its_numbers(capsys):
    assert replay.main(["verify", "games"]) == 0
    out = capsys.readouterr().out
    assert re.findall(r"seed (\d+)", out) == ["2", "10"]
    assert out.endswith("2 verified, 0 failed.\n")


def test_a_folder_stands_for_its_rendered_pages_and_no_others(games, capsys):
    payload = '{"environment": ' + (games / "2.json").read_text() + "}"
    (games / "3.html").write_text(f"<html><script>window.kaggle = {payload};</script></html>")
    (games / "notes.html").write_text('<p>The "configuration" of "orbit_wars".</p>')
    assert replay.main(["view", "games", "out=games/all.html"]) == 0
    assert len(unpack((games / "all.html").read_text("utf-8"))) == 3
    assert replay.main(["verify", "games"]) == 0
    assert capsys.readouterr().out.endswith("3 verified, 0 failed.\n")


def test_verify_goes_on_after_bad_files(games, capsys):
    (games / "1.json").write_text('{"name": "chess"}')
    assert replay.main(["verify", "absent.json", "games", "env=orbitwars"]) == 1
    out, err = capsys.readouterr()
    assert out.endswith("2 verified, 2 failed.\n")
    assert "absent.json does not exist" in err
    assert "1.json is a replay of 'chess'" in err


def test_each_file_hears_only_from_its_own_game(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("OPENFRONT_DIR", raising=False)
    info = {"gameID": "abcdefgh", "config": {}, "num_turns": 1}
    turns = [{"turnNumber": 0, "intents": [], "hash": 1}]
    record = {"version": "v0.0.2", "gitCommit": "f" * 40, "info": info, "turns": turns}
    files = {
        "a.json": ({"name": "orbit_wars"}, "a.json is malformed: it has no list of steps"),
        "b.json": (record | {"gitCommit": "main"}, "b.json is malformed: gitCommit must be"),
        "c.json": (record, "Cannot replay c.json. No OpenFront checkout was given."),
        "e.json": ({"rtsjax_game": "nim", "steps": []}, "e.json is a replay of a game of your own"),
        "d.json": ([], "d.json is not a replay of any known game"),
    }
    for name, (data, _) in files.items():
        (tmp_path / name).write_text(json.dumps(data))
    assert replay.main(["verify", *files]) == 1
    lines = capsys.readouterr().err.splitlines()
    for line, (name, (_, message)) in zip(lines, files.items(), strict=True):
        assert line.startswith(f"error: {message}") and line.count(name) == 1
    assert replay.main(["view", "games", "c.json"]) == 2
    assert "are of different games" in capsys.readouterr().err


def test_a_file_may_be_named_like_a_key(games, capsys):
    (games / "2.json").rename("seed=2.json")
    assert replay.main(["verify", "seed=2.json"]) == 0
    assert "(seed 2)" in capsys.readouterr().out


def test_follow_chooses_the_player_that_the_page_opens_on(tab, tmp_path, capsys):
    assert replay.main(["view", "games", "follow=B"]) == 0
    assert "The page follows 'b'." in capsys.readouterr().out
    tab.open(tmp_path / "replay.html")
    assert tab.get("#players .followed td") == "1b"


def test_view_replaces_its_own_page(tmp_path):
    for source, count in (("games", 2), ("games/2.json", 1)):
        assert replay.main(["view", source]) == 0
        assert len(unpack((tmp_path / "replay.html").read_text("utf-8"))) == count


@pytest.mark.parametrize("out", ["games/2.json", "games/notes.txt"])
def test_view_keeps_other_files(tmp_path, capsys, out):
    before = (tmp_path / out).read_bytes()
    assert replay.main(["view", "games", f"out={out}"]) == 2
    assert "exists and is not a replay page" in capsys.readouterr().err
    assert (tmp_path / out).read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "verify or view"),
        ("watch games", "one of verify, view, not 'watch'"),
        ("view", "Name the replay files"),
        ("view empty", "empty holds no .SC2Replay or .json or .orarep files"),
        ("view games games/notes.txt", "notes.txt is not a replay of any known game"),
        ("view games out=replay.webm", "has no videos"),
        ("view games agnet=run", "Did you mean agent?"),
        ("view games agent=absent", "absent"),
        ("view games temperature=1", "Add agent=POLICY"),
        ("view games agent=run temperature=101", "temperature must be"),
        ("verify games env=chess", "not 'chess'"),
    ],
)
def test_a_mistake_gets_a_message_and_no_page(tmp_path, capsys, arguments, message):
    assert replay.main(arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "replay.html").exists()
