from functools import partial

import jax
import numpy as np
import pytest

from envs_native.openfront.rewards import OpenFrontRewards, step_outcome
from envs_native.openfront.scene import Scene

OUTCOME = jax.jit(partial(step_outcome, OpenFrontRewards()))


def scene(tiles, tick=100, winner=0, troops=(0, 0, 0, 0), levels=0):
    """One seat and two bots on 1,000 tiles."""
    known = {"tick": tick, "spawning": False, "winner": winner, "land": 1000}
    known |= {"kind": [0, 1, 2, 2], "tiles": [0, *tiles], "levels": [0, levels, 0, 0]}
    known |= {"troops": troops, "attacking": [0, 0, 0, 0]}
    return Scene(*(np.array(known.get(name, 0)) for name in Scene._fields))


@pytest.mark.parametrize(
    ("after", "late", "place", "rewards"),
    [
        (scene((200, 50, 50), troops=(0, 3, 1, 0), levels=2), False, None, [0.2, 0.375, 0.1, 0, 0]),
        (scene((0, 50, 50)), False, 3, [-0.2, 0, 0, -0.5, 0]),
        (scene((850, 50, 0), winner=1), False, 1, [1.5, 0, 0, 0.5, 0.5]),
        (scene((100, 850, 0), winner=2), False, 2, [0, 0, 0, 0, 0]),
        (scene((100, 50, 50), tick=600), True, 2, [0, 0, 0, 0.5 / 3, 0]),
        (scene((100, 50, 50), tick=600, winner=1), True, 1, [0, 0, 0, 0.5, 0.5]),
    ],
    ids=["growth", "death", "win", "loss", "late", "won at the last"],
)
def test_rewards_and_places_by_hand(after, late, place, rewards):
    before, humans = scene((100, 50, 50)), np.ones(1, bool)
    outcome = OUTCOME(before, after, humans, np.True_, np.bool_(late))
    np.testing.assert_allclose(outcome.reward[0], rewards, atol=1e-6)
    assert (outcome.place[0] if outcome.done else None) == place
    assert outcome.stats["seats_won"].tolist() == [place == 1]
    assert outcome.stats["seats_eliminated"].tolist() == [after.tiles[1] == 0]
