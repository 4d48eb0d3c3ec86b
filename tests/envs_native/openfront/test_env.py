import json

import chex
import jax
import numpy as np
import pytest

import rtsjax
from envs_native.openfront import env as env_module
from envs_native.openfront.scene import BUILDS, ORDER, ORDERS
from rtsjax import evaluate, export, train
from rtsjax.adapters.actions import random_options, to_action
from rtsjax.env import Settings, stack_levels
from rtsjax.store.metrics import read_metrics
from rtsjax.training.curriculum import CurriculumScheduler
from rtsjax.training.presets import train_config
from rtsjax.training.roster import Roster

SMALL = {"side": 64, "bots": 2, "minutes": 1, "ticks": 40, "rivals": 3, "units": 2, "structures": 4}
LAND_ORDERS = {"wait", "spawn", "expand", "attack", "retreat", "build", "upgrade"}


@pytest.mark.slow
def test_it_keeps_the_contract():
    rtsjax.check_env(rtsjax.make("openfront", seats=2, **SMALL), games=4, max_steps=40)


@pytest.fixture(scope="module")
def played():
    """Random legal play by rich seats. Each step: the state before, its view, and what followed."""
    env, rng = rtsjax.make("openfront", **SMALL), np.random.default_rng(0)
    numbers = np.arange(8, dtype=np.int32)
    settings = Settings(stack_levels([env.level(seed) for seed in range(8)]), *[numbers] * 3)
    keys = jax.random.split(jax.random.key(0), 8)
    (state, view), step, history = jax.jit(env.reset)(keys, settings), jax.jit(env.step), []
    army = state.hidden.armies._replace(gold=state.hidden.armies.gold + 10**6)
    state = state._replace(hidden=state.hidden._replace(armies=army))
    for _ in range(16):
        view = jax.device_get(view)
        action = to_action(env.spec, view, random_options(env.spec, view, rng))
        history.append((state, view, *(after := step(state, action, keys, settings))))
        state, view, _ = after
    return env, jax.device_get(history)


def test_only_land_orders_are_offered_and_each_has_its_effect(played):
    offered, seen = set(), set()
    for before, view, after, _, outcome in played[1]:
        offered |= {list(ORDERS)[k] for k in np.nonzero(view.masks["order"])[2]}
        assert not view.masks["build"][:, :, :, BUILDS.index("Factory") :].any()
        old, new = before.scene, after.scene
        effects = {
            "spawn": new.tiles[:, 1] > 26,
            "build": after.hidden.bought[:, 1].sum(1) > before.hidden.bought[:, 1].sum(1),
            "upgrade": new.gold[:, 1] < old.gold[:, 1],
            "expand": new.tiles[:, 1] > old.tiles[:, 1],
        }
        for name, effect in effects.items():
            given = (after.orders.order[:, 0] == ORDER[name]) & outcome.valid[:, 0]
            given &= (old.attacked[:, 1] == 0) & (new.attacked[:, 1] == 0)
            seen |= {name} if given.any() else set()
            assert effect[given].all(), name
    assert offered == LAND_ORDERS
    assert seen == set(effects)


def test_an_accelerators_forms_play_the_same_games(played, monkeypatch):
    monkeypatch.setattr("rtsjax.runtime.ops.accelerated", lambda: True)
    env, history = played
    numbers, keys = np.arange(8, dtype=np.int32), jax.random.split(jax.random.key(0), 8)
    settings = Settings(stack_levels([env.level(seed) for seed in range(8)]), *[numbers] * 3)
    step, rng = jax.jit(lambda *inputs: env.step(*inputs)), np.random.default_rng(0)
    assert any(before.done.any() for before, *_ in history)
    for before, view, after, *_ in history:
        action = to_action(env.spec, view, random_options(env.spec, view, rng))
        board = step(before, action, keys, settings)[0].hidden
        chex.assert_trees_all_close(board, after.hidden, rtol=1e-4, atol=1e-3)


def test_the_crop_and_the_grid_show_a_spawn_where_it_is(played):
    _, _, after, view, _ = played[1][0]
    spec, (x, y) = played[0].spec, (after.orders.x[:, 0], after.orders.y[:, 0])
    whole = after.scene.tiles[:, 1] == 52
    own = view.grid[:, 0, ..., spec.grid_features.index("own")]
    assert whole.any() and view.tiles is None
    for number in np.flatnonzero(whole):
        assert np.argwhere(own[number]).tolist() == [[y[number] // 8, x[number] // 8]]
        crop = view.crop[number, 0, ..., spec.crop_features.index("own")]
        assert crop[28:36, 28:36].all() and crop.sum() == 255 * 64


@pytest.mark.slow
def test_it_trains_from_the_command_and_one_seat_then_meets_the_bots(tmp_path):
    keys = [f"env.{key}={value}" for key, value in SMALL.items()]
    tiny = ["algo.games=2", "algo.rollout=16", "algo.minibatches=1", "devices=1", "levels.pool=2"]
    tiny += ["model.width=8", "model.depth=1"]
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


@pytest.mark.parametrize(
    ("key", "named"), [("players=65", "players must be"), ("replays=games", "env=openfront_engine")]
)
def test_what_a_match_cannot_do_is_refused(key, named, capsys):
    assert evaluate.main(["env=openfront", "agents=[random,bot]", key]) == 2
    assert named in capsys.readouterr().err


def test_games_that_cannot_be_won_are_warned_of(map_dir, caplog):
    env_module._warn_of_islands.cache_clear()
    settings = [f"env.map_dir={map_dir}", "env.maps=[pangaea]", "env.seats=2"]
    config, env = train_config(["env=openfront", *settings])
    CurriculumScheduler(config, env, Roster(config))
    assert "Nobody can take 80% of pangaea on foot" in caplog.text
    assert "add curriculum=none" in caplog.text


def test_the_adapters_make_room_for_opponents():
    env = rtsjax.make("openfront", **SMALL)
    with pytest.raises(rtsjax.UserError, match="players=2"):
        rtsjax.adapters.gymnasium_env(env, opponents="scripted")
    assert rtsjax.adapters.pettingzoo_env(env, players=3).possible_agents[-1] == "player_2"


def test_the_native_curriculum_ends_with_the_default_game():
    config, env = train_config(["env=openfront"])
    assert config.curriculum.stages[-1].env.items() <= vars(env).items()
    assert env.bots >= 10


@pytest.mark.parametrize(
    "bad", [{"ticks": 15}, {"seats": 0}, {"bots": 401}, {"side": 8}, {"minutes": 0}, {"units": 0}]
)
def test_bad_settings_are_named(bad):
    with pytest.raises(rtsjax.UserError, match=r"env\.\w+ must be"):
        rtsjax.make("openfront", **bad)
