"""Opt in with RTSJAX_SC2_MAP, the name of a two-player map in your SC2PATH."""

import os

import pytest

from envs_bridged.starcraft2 import tools
from rtsjax import evaluate, make, train
from rtsjax.store.metrics import read_metrics

from .test_client import begin, order, step

MAP = os.environ.get("RTSJAX_SC2_MAP")
pytestmark = pytest.mark.skipif(not MAP, reason="RTSJAX_SC2_MAP does not name a map of SC2PATH.")


def test_a_command_has_its_effect_and_comes_back_from_the_replay():
    env = make("starcraft2", maps=[MAP], opponents=["very_easy"], races=["terran"], minutes=0.5)
    engine, name = env.engine(), "SCV@CommandCenterTrain.0"
    kind, scv = engine.tables["commands"].index(name), env.spec.entity_features.index("kind/SCV")
    engine.start()
    try:
        frame = begin(engine)
        workers = frame["entities"][0, :, scv].sum()  # Patches differ in that.
        action, hall = (
            order(engine, 128, name),
            env.spec.entity_features.index("kind/CommandCenter"),
        )
        action[3:-2] = frame["entities"][0, 1:, hall]
        frame = step(engine, action)
        assert not frame["stats/orders_failed"]
        while not frame["truncated"]:
            frame = step(engine, order(engine, 128))
        assert frame["entities"][0, :, scv].sum() == workers + 1
    finally:
        engine.close()
    (replay,) = env.spool.iterdir()
    assert kind in [shown.action[0, 0, 0] for shown in tools.demonstrate(env, replay)]


def test_two_agents_train_and_are_evaluated(tmp_path):
    env = ["env=starcraft2", f"env.maps=['{MAP}']", "env.minutes=0.5", "env.cell=4"]
    short = ["model=distar_tiny", "algo.games=1", "devices=1", "total_steps=128"]
    assert train.main([*env, *short, f"run_dir={tmp_path}"]) == 0
    rows = read_metrics(tmp_path)
    assert sum(row["games"] for row in rows) > 1 and not any(row["games_lost"] for row in rows)
    assert evaluate.main([*env, f"agents=[{tmp_path},very_easy]", "games=2"]) == 0
