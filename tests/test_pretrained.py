"""The policies that come with rtsjax."""

import json
from pathlib import Path

import chex
import pytest

import rtsjax
from rtsjax import evaluate, export, replay
from rtsjax.nets.config import Search
from rtsjax.training.presets import train_config
from rtsjax.training.trainer import Trainer

NAME = "pretrained:orbitwars"


@pytest.mark.parametrize("game", ["orbitwars", "openfront", "openra"])
def test_each_is_under_five_megabytes(game):
    files = (Path(rtsjax.__file__).parent / "pretrained" / game).rglob("*")
    assert 0 < sum(file.stat().st_size for file in files if file.is_file()) < 5_000_000


@pytest.mark.usefixtures("optimised")
@pytest.mark.slow
def test_it_beats_the_best_built_in_bot(tmp_path):
    """A change to what a feature means would show here."""
    out, agents = tmp_path / "out.json", f"agents=[{NAME},scripted]"
    assert evaluate.main(["env=orbitwars", agents, "games=8", f"out={out}"]) == 0
    assert json.loads(out.read_text())["results"][0]["wins"] >= 7


@pytest.mark.slow
def test_openfronts_beats_medium_nations_and_its_games_can_be_viewed(tmp_path):
    out, games = tmp_path / "out.json", tmp_path / "games"
    lobby = ["env.side=320", "env.cells=32", "env.bots=8", "env.nations=3", "env.difficulty=Medium"]
    keys = ["agents=[pretrained:openfront,bot]", "games=6", f"out={out}", f"replays={games}"]
    assert evaluate.main(["env=openfront", "env.minutes=15", *lobby, *keys]) == 0
    assert json.loads(out.read_text())["results"][0]["wins"] >= 5
    assert replay.main(["view", str(games), f"out={tmp_path / 'games.html'}"]) == 0
    assert len([*games.glob("*.json")]) == 6


def test_a_run_can_start_from_it(tmp_path):
    keys = ["env=orbitwars", f"init={NAME}", f"run_dir={tmp_path}", "levels.pool=2", "devices=1"]
    chex.assert_trees_all_equal(Trainer(*train_config(keys)).initial, rtsjax.load(NAME).params)


def test_the_gpu_recipe_has_its_network_and_the_long_one_a_smaller():
    examples = Path(__file__).parents[1] / "examples"
    gpu, _ = train_config([f"config={examples / 'orbitwars_gpu.yaml'}"])
    long, _ = train_config([f"config={examples / 'orbitwars_long.yaml'}"])
    assert gpu.model == rtsjax.load(NAME).network.model
    assert gpu.search == rtsjax.load(NAME).search
    assert rtsjax.load(NAME).config["algo"].items() <= vars(gpu.algo).items()
    assert 0 < long.model.messages < gpu.model.messages


def test_a_copy_keeps_its_search_but_for_the_keys_that_are_given(tmp_path):
    copy = tmp_path / "copy"
    assert export.main([f"run={NAME}", "format=orbax", f"out={copy}", "search.depth=2"]) == 0
    assert rtsjax.load(NAME).search == Search(depth=8, players=2)
    assert rtsjax.load(copy).search == Search(depth=2, players=2)
