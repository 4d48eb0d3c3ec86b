"""A nation's warships, on a strait of 512 tiles. A seat holds the west, and the nation the east."""

import pytest

from envs_native.openfront.formulas import CITY, PORT
from envs_native.openfront.nations.tempers import EASY, IMPOSSIBLE

from .positions import NATION_ROW, add_alliance, add_structure, halves, parted, play, position

SEA = parted(16, 80, scale=8)
SHORE = 640, 400
BOAT = "boat", {"x": SHORE[0], "y": SHORE[1], "share": 0.2}


def shores(gold=0, difficulty=EASY):
    troops, gold = [50_000, 0, 0, 50_000], [0, 0, 0, gold]
    return position(halves(1, NATION_ROW), troops, gold, on=SEA, difficulty=difficulty)


def patrolled(station):
    board = shores()
    board.navy.bought[0], board.navy.station[0] = 1, station
    return board


def test_a_boat_is_sunk_with_its_troops_when_it_comes_within_130_tiles():
    board = play(patrolled(SHORE), BOAT, on=SEA)
    arrives = board.boats.arrives[1, 0]
    board = play(board, steps=(arrives - 150 - board.tick) // 20, on=SEA)
    assert board.boats.troops[1, 0] == 10_000
    board = play(board, steps=4, on=SEA)
    assert board.tick < arrives and not board.boats.troops.any()
    assert not play(board, steps=6, on=SEA).fought[1]


@pytest.mark.parametrize("escape", ["far away", "ally", "no shell in time"])
def test_what_lets_a_boat_pass(escape):
    board = play(shores(), BOAT, steps=23, on=SEA)
    board = board._replace(navy=patrolled((640, 100) if escape == "far away" else SHORE).navy)
    if escape == "ally":
        board = board._replace(ties=shores().ties)
        add_alliance(board, 1, NATION_ROW)
    if escape == "no shell in time":  # 100 tiles take a shell 33 ticks.
        board.navy.station[0, 1] += 100
        board = board._replace(tick=board.boats.arrives[1, 0] - 30)
    assert play(board, on=SEA).boats.troops[1, 0] == 10_000


def guard(board):
    """It meets four boats in five, so one of three is all but sure to be met."""
    for _ in range(3):
        board = play(board, BOAT, on=SEA)
    return play(board, on=SEA)


def test_a_nation_with_a_port_buys_one_warship_for_the_shore_that_boats_make_for():
    board = shores(gold=300_000, difficulty=IMPOSSIBLE)
    add_structure(board, PORT, NATION_ROW, 650, 100, level=9)
    add_structure(board, CITY, NATION_ROW, 700, 100, level=9)  # It can afford no more of either.
    after = guard(board)
    assert after.navy.bought[0] == 1
    assert after.navy.station[0] == pytest.approx(SHORE, abs=32)
    assert after.armies.gold[NATION_ROW] == 300_000 - 250_000 + 100 * 80


def test_a_nation_without_a_port_buys_none():
    assert not guard(shores(gold=10**6, difficulty=IMPOSSIBLE)).navy.bought.any()
