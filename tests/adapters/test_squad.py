"""A subset head and `EngineEnv`'s hooks, from the contract to a cloned and exported policy."""

import json
from collections import Counter
from dataclasses import replace

import jax
import numpy as np
import pytest
from squad import Squad
from toy_runs import figures

import rtsjax
from envs_bridged.engine import Engines, Field
from rtsjax import UserError, imitate
from rtsjax.adapters import gymnasium_env, pettingzoo_env
from rtsjax.adapters.actions import random_options, to_action
from rtsjax.arena.match import Arena, MatchSpec
from rtsjax.env import Head, Observation, Outcome, Shown, action_shape, training_settings
from rtsjax.exporting.formats import read_stablehlo, write_stablehlo
from rtsjax.imitation.dataset import DemoDataset, Writer
from rtsjax.imitation.loader import SequenceLoader, largest
from rtsjax.learn.config import Algo
from rtsjax.runtime import devices

INLINE = Engines(workers=0)


def view(candidates, masks, grid=None):
    """One view, with one slot."""
    return Observation(
        first=np.ones(1, bool),
        entities=np.zeros((1, candidates, 3), np.float32),
        present=np.ones((1, candidates), bool),
        owner=np.zeros((1, candidates), np.int32),
        seats=np.zeros((1, 1, 2), np.float32),
        seated=np.ones((1, 1), bool),
        acts=np.ones((1, 1), bool),
        candidates=np.arange(candidates, dtype=np.int32)[None, :, None],
        pairs=np.zeros((1, candidates, 1, 0), np.float32),
        masks={name: np.array(mask, bool)[None, ..., None] for name, mask in masks.items()},
        grid=grid,
    )


def test_it_keeps_the_contract_but_nothing_may_follow_a_subset():
    with Squad(INLINE) as game:
        rtsjax.check_env(game)
        order, units, kit = game.spec.heads
        game.spec = replace(game.spec, heads=(order, units, replace(kit, follows="units")))
        with pytest.raises(UserError, match="head kit may not follow a subset"):
            rtsjax.check_env(game)


@pytest.mark.parametrize(
    ("wish", "granted"),
    [
        ([1, 1, 0, 1, 0, 1], [1, 1, 0, 1, 0, 1]),
        ([1, 0, 0, 1, 1, 1], [1, 0, 0, 1, 0, 1]),  # Candidate 3 is dropped.
        ([1, 0, 0, 0, 0, 0], [1, 1, 0, 0, 0, 0]),  # Nobody becomes the first allowed,
        ([2, 1, 0, 1, 1, 1], [2, 0, 1, 0, 0, 1]),  # in the order's own row.
        ([0, 1, 1, 1, 1, 1], [0, 0, 0, 0, 0, 0]),
    ],
)
def test_a_wish_for_a_subset_is_repaired(wish, granted):
    seen = view(4, {"units": [[1, 1, 1, 0], [0, 1, 0, 0]]})
    assert to_action(Squad.spec, seen, np.array([[wish]])).tolist() == [[granted]]


def test_random_options_reach_every_legal_subset_and_no_other():
    seen = view(4, {"units": [[1, 0, 1, 0], [0, 1, 0, 0]]})
    seen = jax.tree.map(lambda leaf: leaf.repeat(200, axis=0), seen)
    options = random_options(Squad.spec, seen, np.random.default_rng(0))[:, 0, :5].tolist()
    legal = {(1, 1, 0, 0, 0), (1, 0, 0, 1, 0), (1, 1, 0, 1, 0), (2, 0, 1, 0, 0)}
    assert {tuple(row) for row in options if row[0]} == legal


def test_it_is_played_from_the_readable_observation():
    with gymnasium_env(Squad(INLINE), observation="readable", seat=1) as env:
        seen, info = env.reset(seed=0)
        assert env.action_space.nvec.tolist() == [3, 2, 2, 2, 2, 2]
        masks = [mask.tolist() for mask in info["action_mask"]]
        assert masks == [[1, 1, 1], [1, 1], [1, 1], [1, 1], [1, 0], [1, 1]]
        assert env.action_space.sample(mask=info["action_mask"])[4] == 0
        with pytest.raises(UserError, match=r"\(slot 0, head units\) must be from 0 to 1, not 2"):
            env.step([1, 0, 0, 0, 2, 0])
        over, mended = False, 0
        while not over:
            assert "777" not in json.dumps(seen)
            hurt = [int(entity["features"]["hurt"]) for entity in seen["entities"]]
            seen, reward, over, *_ = env.step([max(hurt), *hurt[::-1], 1])
            mended += sum(hurt)
            assert reward == 1
        assert mended


def test_a_match_stops_finished_games_and_starts_no_worker_for_padding(tmp_path):
    log, shown = tmp_path / "log", []
    with Squad(Engines(own_process=True), str(log)) as game:
        arena = Arena(game, devices.mesh(1, 3), 3, translate=True)
        games = [MatchSpec(0, (0, 0)), MatchSpec(3, (0, 0))]  # Of 2 and 5 turns.
        results = arena.demonstrate(["mechanic"], games, [True] * 2, lambda *s: shown.append(s))
    calls = {"start": 2, "reset 2": 1, "step 2": 2, "reset 5": 1, "step 5": 5}
    assert Counter(log.read_text().splitlines()) == calls
    assert [(result.steps, result.stats["games_lost"]) for result in results] == [(2, 0), (5, 0)]
    mended = [0, 0]
    for number, step in shown:
        hurt = step.observation.entities[:, :4, 2]
        np.testing.assert_array_equal(step.action[:, 0, 1:5], hurt[:, ::-1])  # From `translate`.
        np.testing.assert_array_equal(step.outcome.built, hurt.any(axis=1))
        mended[number] += hurt.sum()
    assert [result.stats["mended"] for result in results] == mended != [0, 0]


def test_a_frame_may_take_its_size_from_the_levels():
    class Sized(Squad):
        def fields(self, settings):
            return self.frame() | {"grid": Field((2, 1, len(settings.levels), 1), np.uint8)}

    settings = training_settings(np.zeros(7, np.int32), 1)
    _, seen = jax.eval_shape(Sized().reset, jax.random.key(0)[None], settings)
    assert seen.grid.shape == (1, 2, 1, 7, 1)


def test_windows_pad_a_subset_and_keep_the_later_columns_in_place(tmp_path):
    heads = (Head("units", "subset"), Head("cell", "cell"), Head("target", "pointer"))
    spec, yes, one = replace(Squad.spec, heads=heads), np.ones(1, bool), np.ones(1, np.int32)
    cache, outcome = (
        DemoDataset(tmp_path, spec, {}),
        Outcome(np.ones((1, 1)), yes, yes, one, 0, 1, {}),
    )
    for key, candidates, width, action in [("a", 2, 2, [0, 1, 3, 2]), ("b", 3, 4, [1, 0, 1, 6, 3])]:
        seen = view(candidates, {"units": [1] * candidates}, np.ones((1, 2, width, 1), np.uint8))
        with Writer(cache, key, key) as writer:
            writer.add(Shown(seen, np.array([[action]]), outcome, one, 0 * one))
            writer.finish()
    games = cache.games()[0]
    algo = Algo(games=2, rollout=1, minibatches=1)
    batch = SequenceLoader(games, largest(games, spec), spec, algo, False).batch([0, 1])
    assert batch.action[0, :, 0, 0].tolist() == [[0, 1, 0, 5, 2], [1, 0, 1, 6, 3]]
    assert batch.observation.masks["units"][0, :, 0, :, 0].tolist() == [[1, 1, 0], [1, 1, 1]]


@pytest.mark.slow
def test_the_bot_is_cloned_and_its_export_plays_perfectly(tmp_path, toy_configs):
    keys = ["env=squad", "env.engines.workers=0", "data=mechanic", "live.games=24", "workers=1"]
    keys += ["algo.games=8", "algo.rollout=5", "algo.minibatches=1", "total_steps=2400"]
    keys += ["model.width=8", "model.depth=1", "algo.learning_rate.start=0.05", "devices=1"]
    assert imitate.main([*keys, f"run_dir={tmp_path / 'run'}"]) == 0
    assert figures(tmp_path / "run")[-1]["accuracy/units"] == 1

    write_stablehlo(tmp_path / "export", rtsjax.load(tmp_path / "run"))
    exported, env = read_stablehlo(tmp_path / "export"), pettingzoo_env(Squad(INLINE))

    def decide(arrays):
        fields = {name: array[None, None] for name, array in arrays.items() if name != "seat"}
        masks = {head.name: fields.pop(f"masks/{head.name}") for head in Squad.spec.heads}
        seen = Observation(**fields | {"first": fields["first"][0]}, masks=masks)
        seen = jax.tree.map(lambda leaf: leaf.repeat(2, axis=1), seen)
        noise = np.zeros(action_shape(Squad.spec.heads, seen), np.float32)
        return exported(seen, noise, np.float32(0), None)[0][0, 0, 0]

    for seed in range(3):
        seen, _ = env.reset(seed=seed)
        while env.agents:
            seen, rewards, *_ = env.step({agent: decide(seen[agent]) for agent in env.agents})
            assert rewards == {"player_0": 1, "player_1": 1}
    env.close()
