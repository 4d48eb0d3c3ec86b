import numpy as np

from rtsjax.base import scoring
from rtsjax.env import Outcome
from rtsjax.learn.metrics import stage_scores
from rtsjax.runtime import devices


def test_only_the_first_seats_endings_on_stage_are_results():
    games = [  # Its valid, terminated and place, the game's truncated, and the result.
        (1, 1, 1, 0, 1),
        (1, 1, 2, 0, 0),
        (1, 0, 1, 1, 0),  # Cut off while in the lead.
        (1, 1, 1, 1, 1),
        (1, 0, 1, 0, -1),
        (0, 0, 1, 1, -1),  # A fault, or cut off after the seat was out.
        (1, 1, 1, 0, None),  # Rehearsals.
        (1, 1, 2, 0, None),
    ]
    valid, terminated, place, truncated = np.int32([game[:4] for game in games]).T[:, None]
    seats = (column[..., None] for column in (valid > 0, terminated > 0, place))
    outcome = Outcome(None, *seats, truncated > 0, None, {})

    def results(outcome):
        score = scoring.against_all(outcome.place, outcome.valid)
        return stage_scores(outcome, score, rehearsing=2)

    sharded = devices.jit_shard_map(
        results, devices.mesh(2, 8), (devices.TIME_BATCH,), devices.REPLICATED
    )
    assert sharded(outcome).tolist() == [[game[4] for game in games[:6]]]
