"""The native rules against whole games of the engine's AIs, on seeds that nothing was fitted to.

python -m benchmarks.census 'maps=[caucasus,world]' out=census.npz
"""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from benchmarks.openfront.whole_games import TOLERANCE, CensusOptions, on_rules


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize("name", ["caucasus", "world"])  # They share a program.
def test_the_means_of_whole_games_are_the_engines(name, map_dir):
    """Within the documented 20%, or three standard errors of their difference if that is more."""
    with np.load(Path(__file__).with_name("census.npz")) as file:
        real = file[name]
    ours = on_rules(CensusOptions(), name, map_dir)
    error = np.hypot(stats.sem(ours), stats.sem(real))
    gap = abs(ours.mean(axis=0) - real.mean(axis=0))
    np.testing.assert_array_less(gap, np.maximum(TOLERANCE * real.mean(axis=0), 3 * error))
