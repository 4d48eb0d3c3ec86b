import copy
import json
import math
from fractions import Fraction

import jax
import numpy as np
import pytest

from envs_native.orbitwars.agent_files.moves import InvalidAction, plain_moves
from envs_native.orbitwars.kaggle.game import Game
from envs_native.orbitwars.kaggle.verify import differences

GOOD = [0, 0.5, 2]  # On seed 42, player 0 has 10 ships on planet 0, and player 1 has planet 3.


@pytest.mark.parametrize(
    "action",
    [
        *(None, {}, {0: GOOD}, "north", 7, (GOOD,), np.array([GOOD]), GOOD, {0: GOOD}.values()),
        *(
            [move, GOOD]
            for move in (
                *([0, 0.0, 1, 7], [0, 1], [], {}, "north", "007", (0, 1.0, 3), np.array([0, 1, 3])),
                *(None, "abc", {"planet": 0, "angle": 1, "ships": 3}),
                *([source, 1, 3] for source in ("0", None, [0], 0.0, False, np.int64(0), math.nan)),
                *([0, angle, 3] for angle in (math.nan, math.inf, None, "1", 10**400, [1])),
                *([0, angle, 3] for angle in (True, np.float32(0.1), Fraction(1, 3), 10**30)),
                *([0, 1, ships] for ships in ("3", "3.0", 3.9, True, np.float64(3), 10**400, -1)),
                *([0, 1, ships] for ships in (None, math.nan, math.inf)),
                *([3, None, 3], [0, "up", 11], [0, math.inf, 0], [99, 0, None]),
            )
        ),
        [[0, 1, 9], [0, None, 2]],  # The first leaves too few ships for the second to be read.
    ],
    ids=lambda action: repr(action)[:50],
)
def test_an_odd_answer_does_what_it_does_in_kaggles_engine(opening, action):
    engine, seen = opening
    try:
        state = engine.step([action, []])
    except (TypeError, ValueError, OverflowError):
        with pytest.raises(InvalidAction):
            plain_moves(action, seen)
        return
    assert state[0].status == "ACTIVE"
    with jax.enable_x64(True):
        game = Game(42)
        game.step([json.loads(json.dumps(plain_moves(action, seen))), []])
    seen = [{"observation": seat.observation} for seat in state]  # It keeps an angle's odd type.
    assert not any(differences(game, json.loads(json.dumps(seen, default=float), parse_int=float)))


@pytest.fixture(scope="module")
def duel(kaggle):
    engine = kaggle.make("orbit_wars", {"seed": 42})
    return engine, engine.state


@pytest.fixture
def opening(duel):
    engine, state = duel
    engine.state = copy.deepcopy(state)
    engine.steps = [engine.state]
    return engine, state[0].observation
