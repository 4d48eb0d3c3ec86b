"""Against games of the real engine, which `python -m benchmarks.scenarios out=FILE` records."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks import scenarios
from envs_native.openfront import maps
from envs_native.openfront.scene import Orders

pytestmark = pytest.mark.usefixtures("optimised")
with np.load(Path(__file__).with_name("scenarios.npz")) as file:
    RECORDED = dict(file)
GAMES = [key.removesuffix("/tiles") for key in RECORDED if key.endswith("/tiles")]


def test_there_are_20_scenarios_on_three_maps():
    assert (len(GAMES), len({game.split("/")[1] for game in GAMES})) == (20, 3)


@pytest.mark.parametrize("game", GAMES)
def test_tiles_troops_and_territory_follow_the_engine(game, map_dir):
    real, orders = (
        kind(*(RECORDED[f"{game}/{name}"] for name in kind._fields))
        for kind in (scenarios.Trace, Orders)
    )
    tiles = maps.load(map_dir, game.split("/")[1], compact=True)
    ours = scenarios.on_rules(tiles, orders, shape=(504, 624))  # One size, to compile once.
    assert max(scenarios.errors(real, ours)) <= 0.05
    assert scenarios.overlap(real.owners, ours.owners) >= RECORDED[f"{game}/own_overlap"] - 0.1


def test_bots_grow_and_fall_as_the_engines_do(map_dir):
    ours = scenarios.bots_on_rules(maps.load(map_dir, "onion", compact=True))
    np.testing.assert_allclose(*map(scenarios.census, (ours, RECORDED["bots"])), rtol=0.08)


def test_the_measures_by_hand():
    one = scenarios.Trace(np.array([[100, 0]]), np.array([[50, 7]]), np.array([1, 1, 2, 0]))
    other = scenarios.Trace(np.array([[104, 0]]), np.array([[45, 0]]), np.array([1, 2, 2, 2]))
    assert scenarios.errors(one, other) == (0.04, 0.1)
    assert scenarios.overlap(one.owners, other.owners) == 2 / 5
