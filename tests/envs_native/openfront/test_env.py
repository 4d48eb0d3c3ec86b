import json

import chex
import jax
import numpy as np
import pytest

import rtsjax
from envs_native.openfront.scene import NATION, ORDERS
from rtsjax import evaluate, export, train
from rtsjax.adapters.actions import random_options, to_action
from rtsjax.env import Settings, stack_levels
from rtsjax.store.metrics import read_metrics
from rtsjax.training.presets import train_config

SMALL = {"side": 64, "bots": 2, "minutes": 1, "ticks": 40, "rivals": 3, "units": 2, "structures": 4}
COARSE = {"side": 256, "min_side": 160, "cells": 32, "minutes": 3, "structures": 16}
CROWD = {"seats": 2, "bots": 4, "nations": 5, "difficulty": "Medium"}
GAMES, STEPS = 8, 50  # A game lasts 45 steps after its spawn.


@pytest.mark.slow
def test_it_keeps_the_contract():
    rtsjax.check_env(rtsjax.make("openfront", seats=2, nations=1, **SMALL), games=4, max_steps=40)


def settings_of(env, games):
    levels = stack_levels([env.level(seed) for seed in range(games)])
    return Settings(levels, *[np.arange(games, dtype=np.int32)] * 3)


@pytest.fixture(scope="module")
def played():
    """Random legal play among rich nations. Each step: its arguments, and what came of them."""
    env, rng = rtsjax.make("openfront", **SMALL | COARSE | CROWD), np.random.default_rng(0)
    settings, history = settings_of(env, GAMES), []
    first, *later = jax.random.split(jax.random.key(0), (1 + STEPS, GAMES))
    (state, view), step = jax.jit(env.reset)(first, settings), jax.jit(env.step)
    state = jax.tree.map(lambda leaf: np.array(leaf), state)
    state.hidden.armies.gold[:, 1:] = 10**6
    for keys in later:
        view = jax.device_get(view)
        arguments = state, to_action(env.spec, view, random_options(env.spec, view, rng)), keys
        state, view, outcome = jax.device_get(step(*arguments, settings))
        history.append((arguments, state, view, outcome))
    return env, settings, history


def test_these_games_have_all_that_the_rules_offer(played):
    """Or the tests of them would show little."""
    states = [state for _, state, *_ in played[2]]
    given = {list(ORDERS)[order] for state in states for order in state.orders.order.ravel()}
    assert given >= {"spawn", "expand", "attack", "build", "build_port", "boat", "ally", "betray"}
    assert states[0].start.level.terrain.cell.min() > 4
    last = states[40].hidden
    nations = last.kind == NATION
    assert last.launched[nations].any()
    assert last.bought[nations].any()
    assert any(state.done.any() for state in states)


def test_amounts_and_features_stay_finite_and_no_amount_is_negative(played):
    for _, state, view, outcome in played[2]:
        board, army = state.hidden, state.hidden.armies
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((board, view, outcome)))
        for amount in (army.troops, army.gold, army.tiles, army.attacks, board.boats.troops):
            assert amount.min() >= 0
        assert max(abs(view.entities).max(), abs(view.seats).max()) < 10


def test_the_counts_of_tiles_agree_with_the_grid(played):
    for _, state, *_ in played[2]:
        (owner, rival, taken), army = state.hidden.land, state.hidden.armies
        land = state.start.level.terrain.land
        assert ((taken >= 0) & (taken <= land)).all()
        rows = np.arange(army.tiles.shape[1])[:, None, None, None]
        held = ((owner == rows) * (land - taken) + (rival == rows) * taken).sum(axis=(2, 3)).T
        owed = army.owed.sum(axis=2) - army.owed.sum(axis=1)
        expected = np.maximum(held + owed, 0)  # A player may owe more than it has left.
        np.testing.assert_allclose(army.tiles[:, 1:], expected[:, 1:], atol=1)


def test_alliances_are_mutual_and_no_ally_is_attacked(played):
    for _, state, *_ in played[2]:
        board = state.hidden
        ends, army = board.ties.ends, board.armies
        parties = ends.shape[1]
        np.testing.assert_array_equal(ends[..., :parties], ends[..., :parties].mT)
        advancing = (army.attacks > 0) & (army.returns == 0)
        allied = ends > board.tick[:, None, None]
        assert not (allied & (advancing | advancing.mT)[:, :parties]).any()


@pytest.mark.slow
def test_an_accelerators_forms_play_the_same_games(played, monkeypatch):
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    env, settings, history = played
    step = jax.jit(lambda *arguments: env.step(*arguments, settings))
    for arguments, after, *_ in history:
        chex.assert_trees_all_close(step(*arguments)[0].hidden, after.hidden, rtol=1e-4, atol=1e-2)


def test_the_most_players_and_the_fewest_units_keep_their_types_with_64_bits():
    extremes = {"seats": 64, "bots": 400, "nations": 400, "structures": 1, "units": 1}
    env = rtsjax.make("openfront", **SMALL | extremes)
    keys = jax.random.split(jax.random.key(0), 1)
    settings = settings_of(env, 1)._replace(bots=np.zeros((1, 64), np.int32))
    action = np.zeros((1, 64, 1, len(env.spec.heads)), np.int32)
    with jax.enable_x64():
        first = jax.eval_shape(env.reset, keys, settings)
        later = jax.eval_shape(env.step, first[0], action, keys, settings)[:2]
    chex.assert_trees_all_equal_shapes_and_dtypes(first, later)
    assert {leaf.dtype.itemsize for leaf in jax.tree.leaves(later)} == {1, 2, 4}


@pytest.mark.slow
def test_it_trains_from_the_command_and_one_seat_then_meets_the_bots(tmp_path):
    keys = [f"env.{key}={value}" for key, value in (SMALL | {"grid": True}).items()]
    tiny = ["algo.games=2", "algo.rollout=16", "algo.minibatches=1", "devices=1", "levels.pool=2"]
    tiny += ["model.width=8", "model.depth=1", "curriculum.stages=[{env:{bots:1}},{env:{bots:2}}]"]
    run, out = tmp_path / "run", tmp_path / "out.json"
    assert train.main(["env=openfront", f"run_dir={run}", "total_steps=64", *keys, *tiny]) == 0
    last = read_metrics(run)[-1]
    assert last["stage"] == 0 < last["stage_games"]
    assert last["entropy/cell"] > 0
    arguments = ["env=openfront", f"agents=[{run},bot]", "games=4", "env.side=96", f"out={out}"]
    assert evaluate.main(arguments) == 0
    own, bots = json.loads(out.read_text())["results"]
    assert own["wins"] + bots["wins"] == own["games"] == 4
    assert export.main([f"run={run}", "format=stablehlo", f"out={tmp_path / 'policy.hlo'}"]) == 0


def test_a_match_of_too_many_players_is_refused(capsys):
    assert evaluate.main(["env=openfront", "agents=[random,bot]", "players=65"]) == 2
    assert "players must be" in capsys.readouterr().err


def test_the_adapters_make_room_for_opponents():
    env = rtsjax.make("openfront", **SMALL)
    with pytest.raises(rtsjax.UserError, match="players=2"):
        rtsjax.adapters.gymnasium_env(env, opponents="scripted")
    assert rtsjax.adapters.pettingzoo_env(env, players=3).possible_agents[-1] == "player_2"


@pytest.mark.parametrize("name", ["openfront", "openfront_transfer"])
def test_a_curriculum_leads_from_easy_nations_to_medium_ones(name):
    curriculum = train_config(["env=openfront", f"curriculum={name}"])[0].curriculum
    first, *_, last = (rtsjax.make("openfront", **stage.env) for stage in curriculum.stages)
    assert (first.difficulty, last.difficulty) == ("Easy", "Medium")
    assert 0 < first.nations < last.nations


def test_a_side_below_the_least_one_holds():
    assert rtsjax.make("openfront", side=64, min_side=600).level(0).terrain.side == 64


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("ticks", 15),
        ("seats", 0),
        ("bots", 401),
        ("side", 8),
        ("minutes", 0),
        ("units", 0),
        ("nations", -1),
        ("difficulty", "easy"),
        ("cells", 31),
        ("min_side", 63),
    ],
)
def test_bad_settings_are_named(key, value):
    with pytest.raises(rtsjax.UserError, match=rf"env\.{key} must be"):
        rtsjax.make("openfront", **{key: value})
