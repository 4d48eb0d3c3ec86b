import ast
import os
import re
import subprocess
import sys
from math import log
from pathlib import Path

import pytest

from rtsjax import evaluate, replay
from rtsjax.store.metrics import read_metrics
from tests.viewer.pages import unpack

CHECKOUT = Path(__file__).parents[1]
EXAMPLES = sorted((CHECKOUT / "examples").glob("*.py"))


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.stem)
def test_an_example_is_short_uses_public_names_and_is_run_here(file):
    source = file.read_text()
    assert len(source.splitlines()) < 40
    public = (CHECKOUT / "docs" / "architecture.md").read_text().partition("## Public API")[2]
    imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)]
    ours = [node for node in imports if node.module.startswith(("rtsjax", "envs_"))]
    names = [name for node in ours for name in (node.module, *(each.name for each in node.names))]
    for name in names + re.findall(r"rtsjax\.(?:api\.)?(\w+)\(", source):
        assert re.search(rf"[`.]{re.escape(name)}`", public), name
    assert f"test_{file.stem}" in globals()


@pytest.fixture
def python(tmp_path):
    """Each call is a fresh process, in a folder that has the examples on its path."""

    def run(module, *arguments):
        variables = os.environ | {"PYTHONPATH": str(CHECKOUT)}
        command = [sys.executable, "-m", module, *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.slow
def test_custom_encoder(python, tmp_path):
    python("examples.custom_encoder")
    assert "after update 3" in python("rtsjax.train", "run_dir=runs/max_pool", "total_steps=8192")
    assert len(read_metrics(tmp_path / "runs" / "max_pool")) == 4
    entry = "format=kaggle", "search.depth=0", "out=entry.tar.gz"
    exported = python("rtsjax.export", "run=runs/max_pool", *entry)
    assert "Agreement in it: 100.00%" in exported


@pytest.mark.slow
def test_auxiliary_loss(python, tmp_path):
    assert python("examples.auxiliary_loss").count("accuracy") == 3
    last = read_metrics(tmp_path / "runs" / "next_owner")[-1]
    right = last["next_owner/accuracy"]
    # A head that ignored the embeddings could not get below the entropy of being right.
    assert last["loss/next_owner"] < -right * log(right) - (1 - right) * log(1 - right)


@pytest.mark.slow
def test_new_feature(python, tmp_path, replay_dir):
    assert re.search(r"\npretrained:orbitwars +16 ", python("examples.new_feature"))
    assert read_metrics(tmp_path / "runs" / "comets")[-1]["reward_size/comets"] > 0
    entry = "format=kaggle", "search.depth=1", "out=entry.tar.gz"
    exported = python("rtsjax.export", "run=runs/comets", *entry)
    assert "it won against starter" in exported and "Agreement in it: 100.00%" in exported
    ladder = replay_dir / "78265622.json.gz"
    python("rtsjax.replay", "view", ladder, "env=orbitwars", "agent=runs/comets", "out=game.html")
    [game] = unpack((tmp_path / "game.html").read_text())
    assert any(frame.get("choices") for frame in game["frames"])


@pytest.mark.slow
def test_sweep(python, tmp_path):
    assert python("examples.sweep").count("ends with a win rate") == 4
    assert "algo.learning_rate.start" in (tmp_path / "runs/rates/compare.html").read_text()


@pytest.mark.slow
def test_single_game(python, tmp_path):
    python("examples.single_game")
    assert read_metrics(tmp_path / "runs" / "catch")[-1]["win_rate/alone"] > 0.9


def test_own_viewer(tab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = "env=examples.own_viewer.WatchedCatch"
    assert not evaluate.main([env, "agents=[random]", "games=8", "env.columns=7", "replays=games"])
    assert not replay.main(["view", "games", env, "out=games.html"])
    games = unpack((tmp_path / "games.html").read_text())
    number, game = next(pair for pair in enumerate(games, 1) if pair[1]["events"])
    time = game["events"][0]["time"]
    before = game["frames"][time]
    tab.open(tmp_path / "games.html", f"#game={number}&turn={time}")
    assert tab.events()[0] == (str(time), "random moved away from the ball")
    away = ["left"] * (before["ball"] >= before["paddle"])
    away += ["right"] * (before["ball"] <= before["paddle"])
    assert tab.rows("action")[0][0] in away
    assert tab.point_at(3, 3) == f"The ball, in column {before['ball']}"
    assert tab.pixel(before["paddle"] + 0.5, 7.8) == [0x56, 0xB4, 0xF5]
