"""The land rules against games of the real engine, none of which was picked or drawn again.

    python -m benchmarks.scenarios seed=11 count=42 attempts=1 out=scenarios.npz

That is each scenario twice on each map. The rules were neither fitted to this seed nor measured on
it when docs/openfront.md got its figures, which is where the limits come from.
"""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from benchmarks.openfront import agreement
from benchmarks.openfront.agreement import GameTrace
from benchmarks.openfront.scripts import SCENARIOS
from envs_native.openfront import maps
from envs_native.openfront.scene import SeatOrders

pytestmark = pytest.mark.usefixtures("optimised")
with np.load(Path(__file__).with_name("scenarios.npz")) as file:
    RECORDED = dict(file)


@pytest.fixture(scope="module")
def games(map_dir):
    """Each game's largest error and its IoU, and the same for the engine against itself."""
    found = []
    for name in agreement.MAPS:
        tiles = maps.load(map_dir, name, compact=True)
        for number, scenario in enumerate(RECORDED[f"{name}/scenario"]):
            real, orders = (
                kind._make(RECORDED[f"{name}/{field}"][number] for field in kind._fields)
                for kind in (GameTrace, SeatOrders)
            )
            ours = agreement.on_rules(tiles, orders, shape=(126, 156))  # One size, compiled once.
            own = RECORDED[f"{name}/own_spread"][number]  # [3 other seeds, (tiles, troops, IoU)]
            game = SimpleNamespace(scenario=scenario, own_error=own[:, :2].max(), own_iou=own[0, 2])
            game.error = max(agreement.errors(real, ours))
            game.iou = agreement.overlap(real.owners, ours.owners)
            found.append(game)
    return found


@pytest.mark.slow
def test_games_that_the_engine_repeats_agree_as_often_as_documented(games):
    """9 of 140 such games differ. At that rate, 99 of 100 recordings would pass."""
    steady = [game for game in games if game.own_error <= 0.025]
    differ = [game for game in steady if game.error > 0.05 or game.iou < game.own_iou - 0.1]
    assert len(games) == 42 and len(steady) >= len(games) / 2
    assert len(differ) <= stats.binom.ppf(0.99, len(steady), 9 / 140), differ


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_median_game_of_each_scenario_agrees(games, scenario):
    """Within the documented limits, beyond what the engine differs from itself by."""
    six = [game for game in games if game.scenario == scenario]
    assert len(six) == 6
    assert np.median([game.error - game.own_error for game in six]) <= 0.05
    assert np.median([game.own_iou - game.iou for game in six]) <= 0.1


def test_the_measures_by_hand():
    one = GameTrace(np.array([[100, 0]]), np.array([[50, 7]]), np.array([1, 1, 2, 0]))
    other = GameTrace(np.array([[104, 0]]), np.array([[45, 0]]), np.array([1, 2, 2, 2]))
    assert agreement.errors(one, other) == (0.04, 0.1)
    assert agreement.overlap(one.owners, other.owners) == 2 / 5
