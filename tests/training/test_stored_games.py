"""A run outlives a change to its env's state."""

import json
import shutil
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import pytest
import toy
from toy import Toy
from toy_runs import STEPS, figures, run

from rtsjax.goals.config import Goals
from rtsjax.goals.strategies import parse
from rtsjax.goals.wrapper import GoalWrapper
from rtsjax.learn.learner import Learner
from rtsjax.store.catalog import read_meta
from rtsjax.store.checkpoints import Checkpoints, read_item

pytestmark = pytest.mark.usefixtures("toy_configs", "traced_once")

UNSHARED = Learner.__init__  # As it is without `traced_once`.
LEAGUE = "league=pfsp", "league.league_exploiters=0", "league.main_share=0.5", "league.loaded=4"


@pytest.fixture(params=[(), LEAGUE], ids=["alone", "league"])
def resume(request, tmp_path):
    """Goes on with a copy of a run that was paused after 2 of 4 updates, in mid-game."""
    keys = *request.param, "env.turns=20", "model.depth=1", "checkpoint.every_updates=1"
    keys += "checkpoint.keep=4", f"total_steps={4 * STEPS}"
    assert run(tmp_path / "whole", *keys) == 0

    def go_on(name, change=lambda folder: None):
        folder = shutil.copytree(tmp_path / "whole", tmp_path / name)
        for later in ("3", "4"):
            shutil.rmtree(folder / "checkpoints" / later)
        change(folder)
        assert run(folder, *keys) == 0
        return folder

    return go_on


def as_format_1(folder):
    """Each learner's games inside its state, and no state version."""
    checkpoint = folder / "checkpoints" / "2"
    meta = read_meta(checkpoint) | {"format_version": 1}
    del meta["state_version"]
    names = {path.name for path in checkpoint.glob("*/")} - {"meta", "score"}
    items = {name: read_item(checkpoint, name) for name in names}
    for name, games in (("state", "games"), ("learner_1", "games_1")):
        if name in items:
            items[name]["games"] = items.pop(games)
    shutil.rmtree(checkpoint)
    with Checkpoints(folder, keep=4) as checkpoints:
        checkpoints.save(2, items, meta, None)


class Renamed(NamedTuple):
    turn: jax.Array
    mark: jax.Array
    score: jax.Array
    steps: jax.Array  # It was an int32 `clock`.

    @property
    def clock(self):
        return self.steps.astype(jnp.int32)


@pytest.mark.slow
def test_games_go_on_where_they_can_be_migrated_and_else_start_anew(
    resume, tmp_path, monkeypatch, capsys
):
    whole = tmp_path / "whole"
    expected = figures(whole)
    assert figures(resume("earlier format", as_format_1)) == expected

    def migrate(self, state, version):
        assert version == 1
        return {"steps": state.pop("clock"), **state}

    with monkeypatch.context() as newer:
        newer.setattr(toy, "State", lambda *all: Renamed(*all[:3], all[3].astype(jnp.int16)))
        newer.setattr(Toy, "state_version", 2)
        newer.setattr(Toy, "migrate", migrate)
        newer.setattr(Learner, "__init__", UNSHARED)
        migrated = resume("migrated")
    assert figures(migrated) == expected
    assert read_meta(migrated / "checkpoints" / "4")["state_version"] == 2
    assert "anew" not in capsys.readouterr().err

    monkeypatch.setattr(Toy, "state_version", 2)
    anew, league = resume("anew"), (whole / "league.json").exists()
    lost = 32 if league else 16
    [message] = (line for line in capsys.readouterr().err.splitlines() if "anew" in line)
    assert f"The {lost} games in progress start anew: they have state version 1" in message
    rows = figures(anew)
    assert rows[:2] == expected[:2]
    assert [row.get("games_lost") for row in rows[2:]] == [lost, None]
    assert [row["learning_rate"] for row in rows] == [row["learning_rate"] for row in expected]
    clocks = read_item(anew / "checkpoints" / "3", "games")["state"]["clock"]
    assert clocks.tolist() == [12] * 16
    adam = read_item(anew / "checkpoints" / "3", "optimizer")
    assert [leaf for leaf in jax.tree.leaves(adam) if not leaf.ndim] == [4 if league else 6]
    kept = (read_item(each / "checkpoints" / "3", "state") for each in (anew, whole))
    chex.assert_trees_all_equal(*kept)
    if league:
        members = json.loads((anew / "league.json").read_text())["members"]
        assert [member["updates"] for member in members[:2]] == [2, 2]


def test_an_env_with_goals_has_the_state_version_and_migration_of_its_game(monkeypatch):
    monkeypatch.setattr(Toy, "state_version", 3)
    wrapped = GoalWrapper(Toy(), [parse(Toy.spec, {"order": []})], Goals())
    assert wrapped.state_version == 3
    assert wrapped.migrate({"game": 10, "done": True}, 2) is None
    monkeypatch.setattr(Toy, "migrate", lambda self, state, version: state + version)
    assert wrapped.migrate({"game": 10, "done": True}, 2) == {"game": 12, "done": True}
