import math

import pytest

from rtsjax.arena import ratings
from rtsjax.arena.match import Fault, MatchSpec, Result


def game(seats, places, failed=()):
    faults = tuple(Fault(seat, 0, "ERROR", "") for seat in failed)
    return MatchSpec(0, seats), Result(places, 1, {}, faults=faults)


def counts(agent, games):
    record = ratings.record(agent, games)
    return [record[key] for key in ("games", "wins", "draws", "losses", "errors")]


def test_wilson_interval():
    assert ratings.wilson(5, 10) == pytest.approx((0.2366, 0.7634), abs=1e-4)
    assert ratings.wilson(10, 10) == pytest.approx((10 / 13.8415, 1), abs=1e-4)
    assert ratings.wilson(0, 0) == (0, 1)


def test_an_agent_in_several_seats_has_one_result_a_game():
    seats = (1, 0, 1, 1)
    games = [game(seats, (1, 3, 1, 4)), game(seats, (1, 1, 3, 4)), game(seats, (2, 1, 3, 4))]
    assert counts(0, games[:1]) == [1, 0, 0, 1, 0]
    assert counts(1, games[:1]) == [1, 1, 0, 0, 0]
    assert counts(0, games) == counts(1, games) == [3, 1, 1, 1, 0]
    assert counts(2, games) == [0, 0, 0, 0, 0]


def test_an_error_loses_the_game():
    assert counts(1, [game((1, 0, 1, 1), (1, 2, 3, 4), failed=[3])]) == [1, 0, 0, 1, 1]
    assert counts(0, [game((0, 1), (1, 1), failed=[0, 1])]) == [1, 0, 0, 1, 1]


def test_elo_of_an_unbeaten_agent_is_finite():
    # With the imagined draws, agent 0 scores 9.5 to 0.5 against each of two equals.
    games = [game((0, 1), (1, 2)), game((2, 0), (2, 1))] * 9 + [game((1, 2), (1, 1))]
    gap = 400 * math.log10(19)
    assert ratings.elo(3, games) == pytest.approx([2 * gap / 3, -gap / 3, -gap / 3])
