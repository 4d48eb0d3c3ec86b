"""The env around the engine. Without an engine, a recorded game stands in for it."""

import json
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import pytest

import rtsjax
from benchmarks import throughput
from envs_bridged.engine import Engine, Engines
from envs_bridged.openfront.env import OpenFrontEngine
from envs_native.openfront.scene import ORDER, Scene, SeatOrders
from rtsjax import evaluate, replay, train
from rtsjax.arena.agents import identify
from rtsjax.env import Settings, stack_levels
from rtsjax.store.metrics import read_metrics

TRACE = Path(__file__).with_name("game.npz")
SETTINGS = {"maps": ["onion"], "bots": 3, "nations": 1, "minutes": 1, "ticks": 40, "timer": True}
SPAWN, EXPAND = [ORDER["spawn"], 0, 8 * 32 + 26, 0, 0, 0], [ORDER["expand"], 0, 0, 0, 0, 3]


def play(env):
    """A game of one minute in which the seat only expands: its states, views and outcomes."""
    zero, keys = np.zeros(1, np.int32), jax.random.key(0)[None]
    settings, step = Settings(stack_levels([env.level(0)]), zero, zero, zero), jax.jit(env.step)
    with env:
        state, _ = jax.jit(env.reset)(keys, settings)
        history = [(state, None, None)]
        while not state.done[0]:
            action = np.int32(SPAWN if len(history) == 1 else EXPAND).reshape(1, 1, 1, -1)
            history.append(step(state, action, keys, settings))
            state = history[-1][0]
    return jax.tree.map(lambda leaf: np.asarray(leaf)[0], history)


def test_the_trace_is_what_the_engine_says(checkout, tmp_path):
    states = [state for state, *_ in play(OpenFrontEngine(grid=True, **SETTINGS))]
    rows = [state.scene._asdict() | state.orders._asdict() for state in states]
    fresh = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    np.savez_compressed(tmp_path / TRACE.name, **fresh)  # For when the engine's commit changes.
    np.testing.assert_equal(dict(np.load(TRACE)), fresh)


class Playback(Engine):
    def reset(self, start):
        assert bytes(start["map"]).rstrip(b"\0") == b"onion"
        with np.load(TRACE) as file:
            self.trace, self.turn = dict(file), 0
        return {name: self.trace[name][0] for name in Scene._fields}

    def step(self, orders):
        self.turn += 1
        assert all(orders[name] == self.trace[name][self.turn] for name in SeatOrders._fields)
        return {name: self.trace[name][self.turn] for name in Scene._fields}


def test_a_recorded_game_becomes_views_and_rewards(map_dir):
    @dataclass(eq=False)
    class Recorded(OpenFrontEngine):
        def engine(self):
            return Playback()

        def level(self, seed):
            return self.official_level(map_dir, self.maps, seed)

    env = Recorded(engines=Engines(workers=0), grid=True, **SETTINGS)
    assert env.spec == rtsjax.make("openfront", grid=True).spec
    states, views, outcomes = zip(*play(env)[1:], strict=True)
    assert not any(outcome.stats["games_lost"] for outcome in outcomes)
    assert [*states[0].orders[2:4], states[0].scene.tiles[1]] == [8 * 26 + 4, 8 * 8 + 4, 52]
    last = states[-1].scene
    assert last.tick >= 600 and outcomes[-1].terminated[0]
    assert outcomes[-1].place[0] == 1 + (last.tiles > last.tiles[1]).sum()
    land = sum(outcome.reward[0, 0] for outcome in outcomes)
    assert land == pytest.approx(2 * last.tiles[1] / 51_713, rel=1e-4)
    own = views[-1].grid[0, ..., env.spec.grid_features.index("own")]
    assert 64 * own.sum() / 255 == pytest.approx(last.tiles[1], rel=0.05)
    offered = np.any([view.masks["order"][0, :, 0] for view in views], axis=0)
    assert offered[[ORDER["boat"], ORDER["ally"], ORDER["embargo"]]].all()
    assert not offered[[ORDER["spawn"], ORDER["launch"]]].any()


@pytest.mark.parametrize("command", [train, evaluate])
def test_without_a_checkout_the_cause_is_named(command, monkeypatch, capsys, tmp_path):
    monkeypatch.delenv("OPENFRONT_DIR", raising=False)
    own = f"run_dir={tmp_path / 'run'}" if command is train else "agents=[random,bot]"
    assert command.main(["env=openfront_engine", own]) == 2
    assert "Set OPENFRONT_DIR" in capsys.readouterr().err
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("grid", [False, True])
def test_the_engine_keeps_the_contract(checkout, grid):
    rtsjax.check_env(OpenFrontEngine(seats=2, grid=grid, **SETTINGS), games=4, max_steps=40)


def test_a_curriculum_crosses_to_a_larger_map_and_the_policy_plays_itself(checkout, tmp_path):
    run, games, out = tmp_path / "run", tmp_path / "games", tmp_path / "out.json"
    stages = "curriculum.stages=[{env:{maps:[onion],bots:0}},{env:{maps:[pangaea],nations:2}}]"
    keys = ["env.minutes=1", "env.timer=true", "env.ticks=40", "curriculum.window=2", stages]
    tiny = ["algo.games=4", "algo.rollout=20", "algo.minibatches=1", "total_steps=240"]
    assert train.main(["env=openfront_engine", f"run_dir={run}", *keys, *tiny]) == 0
    rows = read_metrics(run)
    assert (rows[-1]["stage"], sum(row["games_lost"] for row in rows)) == (1, 0)
    arguments = [f"agents=[{run},{run}]", "games=2", "env.maps=[onion]", f"replays={games}"]
    assert evaluate.main(["env=openfront_engine", *arguments, f"out={out}"]) == 0
    assert json.loads(out.read_text())["stats"]["games_lost"] == 0
    assert replay.main(["verify", str(games)]) == 0


@pytest.mark.parametrize("name", ["openfront", "openfront_engine"])
def test_the_benchmark_times_both_against_the_bare_engine(checkout, name, tmp_path):
    small = ["env.maps=[onion]", "env.bots=3", "games=4", "seconds=0.01"]
    tiny = ["algo.games=2", "algo.rollout=2", "algo.minibatches=1", "warm_updates=1", "cached=true"]
    assert throughput.main([f"env={name}", f"out={tmp_path / 'speed.json'}", *small, *tiny]) == 0
    report = json.loads((tmp_path / "speed.json").read_text())
    for part in ("rules", "env", "train"):
        assert report[part]["times_baseline"] > 0


def test_an_agent_file_is_refused():
    with pytest.raises(rtsjax.UserError, match="Kaggle competition, and openfront has none"):
        identify(__file__, rtsjax.make("openfront_engine"), "agents")
