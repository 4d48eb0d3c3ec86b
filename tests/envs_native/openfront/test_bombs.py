"""A nation's bombs, on a plain of 768 tiles whose eastern half is a seat's."""

import numpy as np
import pytest

from envs_native.openfront.formulas import CITY, PORT, SILO
from envs_native.openfront.nations.bombs import ATOM, HYDROGEN
from envs_native.openfront.nations.tempers import HARD

from .positions import NATION_ROW, add_alliance, add_structure, halves, parted, play, position

WIDE = parted(0, 0, scale=8)
TILES = 768 * 384


def feud(gold, silo=True):
    """The nation hates the seat, and has few troops. The seat has two cities, 200 tiles apart."""
    owner = halves(NATION_ROW, 1)
    board = position(
        owner, [10**6, 0, 0, 100], [0, 0, 0, gold], on=WIDE, awake=[NATION_ROW], difficulty=HARD
    )
    add_structure(board, CITY, 1, 576, 300, level=3)
    add_structure(board, CITY, 1, 576, 500)
    add_structure(board, CITY, NATION_ROW, 100, 100, level=9)  # It can afford no more.
    for kind in (PORT, SILO)[: 1 + silo]:
        add_structure(board, kind, NATION_ROW, 100, 200 * kind // 2, level=9)
    board.ties.relation[NATION_ROW, 1] = -100
    return board


@pytest.mark.parametrize(
    ("gold", "bomb", "price", "burnt"),
    [(750_000, ATOM, 750_000, 1640), (5_000_000, HYDROGEN, 5_000_000, 25_760)],
)
def test_a_bomb_destroys_the_largest_city_and_kills_troops(gold, bomb, price, burnt):
    """The engine burns all of an inner disc and half of the ring, and each tile kills 5 shares."""
    board = feud(gold)
    board.navy.bought[0] = 1  # It has its warship.
    board.armies.attacks[1, 0] = 10**6  # These have nothing to take, and go home.
    board.armies.troops[1] = 0
    after = play(board, on=WIDE)
    assert after.dropped[0].tolist() == [bomb == ATOM, bomb == HYDROGEN]
    assert after.built.kind[:2].tolist() == [0, CITY]
    assert after.armies.gold[NATION_ROW] == gold - price + 2000
    growth = 20 * (10 + 10**4.38 / 4)  # At most.
    survivors = 10**6 * (1 - burnt / TILES) ** 5
    assert survivors < after.armies.troops[1] < survivors + growth


@pytest.mark.parametrize("obstacle", ["no silo", "no gold", "ally", "no grudge", "third bomb"])
def test_what_keeps_a_nation_from_bombing(obstacle):
    board = feud(700_000 if obstacle == "no gold" else 1_600_000, silo=obstacle != "no silo")
    if obstacle == "ally":
        add_alliance(board, 1, NATION_ROW)
    if obstacle == "no grudge":
        board.ties.relation[NATION_ROW, 1] = 0
    if obstacle == "third bomb":  # It seems to cost 1,687,500, while a third player is alive.
        board.dropped[0, ATOM] = 2
        board.land.owner[0, 0] = board.land.rival[0, 0] = 2
        board.armies.tiles[2] = 1024
    after = play(board, on=WIDE)
    np.testing.assert_array_equal(after.dropped, board.dropped)
    assert after.built.kind[:2].tolist() == [CITY, CITY]
