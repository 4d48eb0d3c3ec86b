import json

import chex
import jax
import numpy as np
import pytest

import rtsjax
from envs_native.orbitwars.constants import BODIES
from rtsjax import evaluate, replay, train
from rtsjax.env import Settings, stack_levels, training_settings
from rtsjax.store.metrics import read_metrics


def attack(spec, view, rng):
    """Planets often send ships to what they can take, and now and then anywhere."""
    gain = view.pairs[..., spec.pair_features.index("gain")]
    logits = np.pad(3.0 * (gain > 0), ((0, 0), (0, 0), (1, 0), (0, 0)), constant_values=4.5)
    option = np.where(view.masks["target"], logits + rng.gumbel(size=logits.shape), -99).argmax(2)
    target = np.take_along_axis(view.candidates, option[:, :, None] - 1, axis=2)[:, :, 0]
    action = np.stack([(target + 1) * (option > 0), rng.integers(4, size=option.shape)], axis=-1)
    return (action * view.acts[..., None]).astype(np.int32)


@pytest.mark.slow
def test_in_float64_both_envs_give_the_same_observations_and_outcomes():
    """Through two comet spawns, cuts, eliminations, endings and resets, with a bot in one seat."""
    seeds, rng, seen = [3, 2**40 + 5, 11, 12], np.random.default_rng(0), []
    native = rtsjax.make("orbitwars", episode_steps=170)
    kaggle = rtsjax.make("orbitwars_kaggle", episode_steps=170, engines={"workers": 0})
    assert native.spec == kaggle.spec
    bots = np.full((4, 4), -1, np.int32)
    bots[1, 0] = bots[2, 1] = native.spec.bots.index("scripted")

    def games(env):
        choices = np.int32([[0, 1, 2, -1], [2, 4, 2, 0], [1, 1, 0, -1]])
        settings = Settings(stack_levels([env.level(seed) for seed in seeds]), *choices, bots)
        keys, step = jax.random.split(jax.random.key(0), (201, 4)), jax.jit(env.step)
        state = jax.jit(lambda: env.reset(keys[0], settings)[0])()
        action = yield state.board
        for key in keys[1:]:
            state, *result = step(state, action, key, settings)
            action = yield jax.device_get(result)

    with jax.enable_x64(True), kaggle:
        ours, theirs = games(native), games(kaggle)
        np.testing.assert_array_equal(next(ours).ships, next(theirs).ships)
        action = np.zeros((4, 1, BODIES, 2), np.int32)
        for _ in range(200):
            (view, outcome), found = ours.send(action), theirs.send(action)
            shared = outcome.stats.keys() & found[1].stats.keys()
            expected, found = (
                (v, o._replace(place=o.place * o.valid, stats={k: o.stats[k] for k in shared}))
                for v, o in ((view, outcome), found)
            )
            chex.assert_trees_all_close(found, expected, atol=1e-6)
            seen.append(outcome)
            action = attack(native.spec, view, rng)
    total = jax.tree.map(lambda *steps: np.sum(steps), *seen)
    assert total.done >= 4
    assert total.stats["games_cut_short"] in range(1, total.done)
    assert total.stats["captures"] > 100
    assert total.stats["launches"] > 500


def test_an_idle_game_is_not_played():
    with rtsjax.make("orbitwars_kaggle", engines={"workers": 0}) as env:
        settings = training_settings(stack_levels([env.level(0)]), 2)
        settings = settings._replace(idle=np.array([False, True]))
        keys = jax.random.split(jax.random.key(0), 2)
        lost = jax.jit(lambda: env.reset(keys, settings)[0].hidden.lost)()
    assert lost.tolist() == [False, True]


@pytest.mark.slow
def test_it_keeps_the_contract():
    rtsjax.check_env(rtsjax.make("orbitwars_kaggle", episode_steps=12, engines={"workers": 0}))


@pytest.mark.slow
def test_impala_trains_on_it_and_resumes_and_its_evaluation_is_saved(tmp_path):
    run, games = tmp_path / "run", tmp_path / "games"
    small = ["algo.games=4", "algo.rollout=16", "algo.minibatches=2", "eval.games=0"]
    arguments = ["env=orbitwars_kaggle", "algo=impala", "env.episode_steps=60", *small]
    arguments += ["model.width=8", "model.depth=1", "devices=1", "levels.pool=4"]
    arguments += ["env.engines.workers=0", "env.foresight=false"]
    arguments += ["total_steps=384", f"run_dir={run}"]
    assert train.main([*arguments, "max_minutes=0.000001"]) == 0
    assert train.main(arguments) == 0  # The games that were under way are gone.
    rows = read_metrics(run)
    assert [(row["lag"], row["engine_restarts"]) for row in rows] == [(0, 0)] + [(1, 0)] * 5
    assert [row["games_lost"] for row in rows] == [0, 4, 0, 0, 0, 0]
    assert sum(row["games"] for row in rows) == 4
    assert rtsjax.load(run).make_env("orbitwars").spec == rtsjax.load(run).spec

    keys = [f"agents=[{run},{run}]", "games=2", "env.engines.workers=1", f"replays={games}"]
    assert evaluate.main(["env=orbitwars_kaggle", *keys, f"out={tmp_path / 'report.json'}"]) == 0
    stats = json.loads((tmp_path / "report.json").read_text())["stats"]
    saved = [json.loads(file.read_text())["steps"] for file in games.glob("game_*")]
    fleets = sum(steps[-1][0]["observation"]["next_fleet_id"] for steps in saved)
    assert fleets == stats["launches"] > 0
    infos = [seat["info"] for steps in saved for seats in steps for seat in seats]
    assert sum(len(info.get("blocked", [])) for info in infos) == stats["blocked_launches"]
    assert replay.main(["verify", str(games)]) == 0


def test_a_missing_engine_is_named_before_anything_is_written(tmp_path, capsys, monkeypatch):
    (tmp_path / "kaggle_environments.py").write_text("raise ModuleNotFoundError")
    monkeypatch.syspath_prepend(tmp_path)
    assert train.main(["env=orbitwars_kaggle", f"run_dir={tmp_path / 'run'}"]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "pip install 'rtsjax[kaggle]'" in line
    assert not (tmp_path / "run").exists()
