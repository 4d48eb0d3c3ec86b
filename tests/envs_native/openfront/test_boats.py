"""Voyages across a strait of 64 tiles. The engine's boats sail a tile a tick."""

import numpy as np
import pytest

from envs_native.openfront.terrain import coarsen

from .positions import (
    BOT_ROW,
    NATION_ROW,
    STRAIT,
    WAIT,
    add_alliance,
    grown,
    halves,
    parted,
    play,
    position,
)

SHORE = 16 * 96  # Tiles
BOAT = ("boat", {"x": 80, "y": 50, "share": 0.2})


def shores(east=0, defence=0):
    return position(halves(1, east), (50_000, defence), on=STRAIT)


def sail(board, *seats, steps=1):
    return play(board, *seats, steps=steps, on=STRAIT)


def test_a_boat_takes_its_troops_across_and_they_spread_from_where_it_lands():
    board = sail(shores(), BOAT)
    assert board.boats.troops[1].tolist() == [10_000, 0, 0]
    assert board.boats.arrives[1, 0] == pytest.approx(100 + 64, abs=2)
    assert board.armies.troops[1] == pytest.approx(grown(40_000, SHORE, 20), abs=2)
    board = sail(board, steps=2)
    assert (board.tick, board.armies.tiles[1]) == (160, SHORE)
    board = sail(board, steps=20)
    assert not board.boats.troops.any()
    assert board.armies.tiles[1] == pytest.approx(SHORE + 1 + 10_000 / 16, abs=2)
    assert board.land.owner[[0, 12, 23], 20].tolist() == [0, 1, 0]


def test_a_landing_is_an_attack_on_the_owner_of_the_shore():
    before = sail(shores(east=2, defence=5000), BOAT, steps=3)
    assert (before.ties.embargo <= 0).all()
    after = sail(before)
    assert 0 < after.armies.attacks[1, 2] < 10_000
    assert after.armies.tiles[2] < SHORE < after.armies.tiles[1]
    assert after.ties.embargo[2, 1] == 160 + 3000


def test_a_recalled_boat_sails_back_and_loses_a_quarter():
    back = sail(sail(shores(), BOAT), ("recall_boat", {"unit": 0}))
    assert (back.boats.troops[1, 0], back.boats.arrives[1, 0]) == (10_000, 140)
    home = sail(back)
    expected = grown(grown(40_000, SHORE, 40) + 7500, SHORE, 20)
    assert home.armies.troops[1] == pytest.approx(expected, abs=3)
    assert sail(home, steps=3).armies.tiles[1] == SHORE


def test_a_boat_that_finds_a_new_ally_loses_nobody():
    board = sail(shores(east=2), BOAT)
    board = sail(board, ("ally", {"player": 2}), ("ally", {"player": 1}), steps=3)
    expected = grown(grown(40_000, SHORE, 60) + 10_000, SHORE, 20)
    assert board.armies.troops[1] == pytest.approx(expected, abs=4)
    assert board.armies.tiles[1:3].tolist() == [SHORE, SHORE]


def test_no_fourth_boat_leaves_until_the_first_has_landed():
    board, launched = shores(), []
    for _ in range(5):
        board = sail(board, ("boat", {"x": 80, "y": 10 + 16 * len(launched), "share": 0.01}))
        launched.append(board.launched[1])
    assert launched == [1, 2, 3, 3, 4]


@pytest.mark.parametrize("fault", ["own shore", "ally", "immune", "no shore", "no berth near"])
def test_an_illegal_boat_stays_home(fault):
    owner = halves(1, 1 if fault == "own shore" else 2)
    if fault == "no shore":
        owner[:, 3] = 3
    board = position(owner, (50_000,), tick=40 if fault == "immune" else 100, on=STRAIT)
    if fault == "ally":
        add_alliance(board, 1, 2)
    order = BOAT[1] | ({"x": 94} if fault == "no berth near" else {})
    after = sail(board, ("boat", order))
    assert not after.boats.troops.any()
    assert after.armies.troops[1] == sail(board, WAIT).armies.troops[1]


def test_no_boat_gets_from_one_lake_to_another():
    tiles = np.full((96, 96), 128, np.uint8)
    tiles[:, 16:32] = tiles[:, 64:80] = 0
    lakes, owner = coarsen(tiles), np.zeros((24, 24))
    owner[:, :4] = 1
    board = position(owner, (50_000,), on=lakes)
    boats = [("boat", BOAT[1] | {"x": x}) for x in (32, 80)]
    assert [play(board, boat, on=lakes).launched[1] for boat in boats] == [1, 0]


@pytest.mark.parametrize("row", [BOT_ROW, NATION_ROW])
@pytest.mark.parametrize(("west", "east"), [(47, 49), (46, 50), (48, 52)])
def test_an_ai_crosses_a_river_to_free_land_with_a_fifth_of_its_troops(row, west, east):
    river, owner = parted(west, east), halves(row, 0)
    board = play(position(owner, [20_000] * 5, on=river, awake=[row]), on=river)
    assert board.launched[row] == 1
    assert board.armies.tiles[row] > 96 * west
    cost = 8 if row == BOT_ROW else 16
    spent = cost * (board.armies.tiles[row] - 96 * west - 1)
    assert board.armies.attacks[row, 0] + spent == pytest.approx(4000, abs=cost)


def test_a_bot_does_not_see_across_wider_water():
    river = parted(44, 52)
    board = position(halves(BOT_ROW, 0), [20_000] * 5, on=river, awake=[BOT_ROW])
    assert not play(board, steps=5, on=river).launched.any()


def test_a_nation_without_neighbours_sooner_or_later_sails_to_free_land():
    """It does on one turn in five, so 50 turns all fail once in 70,000 times."""
    board = position(halves(NATION_ROW, 0), [20_000] * 4, on=STRAIT, awake=[NATION_ROW])
    assert sail(board, steps=54).armies.tiles[NATION_ROW] > SHORE
