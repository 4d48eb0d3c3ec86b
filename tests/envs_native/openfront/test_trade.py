"""Ports, against the engine's trade ships as they come out on average."""

import math

import numpy as np
import pytest

from envs_native.openfront import trade
from envs_native.openfront.formulas import CITY, PORT
from envs_native.openfront.terrain import coarsen

from .positions import (
    STRAIT,
    add_alliance,
    add_structure,
    halves,
    harbour_at,
    parted,
    play,
    position,
)

OCEAN = parted(16, 80, scale=8)  # 512 tiles across.
WEST, EAST = (127, 400), (640, 400)
# A port tries each second, at odds of 1 in 100, 50, 33, 25 and so on. That takes 12.0 tries.
TICKS_A_SHIP = 120


def ship_gold(tiles):
    return 75_000 / (1 + math.exp(-0.03 * (tiles - 300))) + 50 * tiles


def with_ports(*ports, owner=None, on=OCEAN):
    """Each port is its owner, its x and y, and its level."""
    board = position(halves(1, 2) if owner is None else owner, on=on)
    for row, place, level in ports:
        add_structure(board, PORT, row, *place, level=level, harbour=harbour_at(on, *place))
    return board


def earned(board, on=OCEAN):
    """Each seat's gold a tick, beyond the 100 that everyone gets."""
    return (play(board, on=on).armies.gold - board.armies.gold)[1:4] / 20 - 100


@pytest.mark.parametrize("level", [1, 2, 5])
def test_how_often_a_port_sends_a_ship(level):
    """Against its tries one by one. Each second, each level has one at the same odds."""
    rng, failures, ships = np.random.default_rng(0), np.zeros(200, int), 0
    for _ in range(2000):
        sent = (rng.random((level, 200)) * (100 // (failures + 1)) < 1).any(axis=0)
        failures = (failures + level) * ~sent
        ships += sent.mean()
    assert trade.ships_a_tick()[level] == pytest.approx(ships / 20_000, rel=0.015)


def test_each_ship_pays_both_of_its_ports():
    gold = earned(with_ports((1, WEST, 1), (2, EAST, 1)))
    assert gold[:2] == pytest.approx([2 * ship_gold(513) / TICKS_A_SHIP] * 2, rel=0.02)


def test_a_short_route_pays_little():
    board = with_ports((1, (15, 50), 1), (2, (80, 50), 1), on=STRAIT)
    assert earned(board, STRAIT)[0] == pytest.approx(2 * ship_gold(65) / TICKS_A_SHIP, rel=0.02)


def test_a_port_is_bought_and_pays_once_a_ship_has_crossed():
    board = with_ports((2, EAST, 1))
    board.armies.gold[1] = 125_000
    board = play(board, ("build_port", {"x": 127, "y": 400}), on=OCEAN)
    assert (board.built.kind[1], board.built.owner[1], board.built.ready[1]) == (PORT, 1, 152)
    assert board.armies.gold[1] == 2000
    assert earned(board._replace(tick=np.int32(600)))[0] == 0
    assert earned(board._replace(tick=np.int32(700)))[0] > 1000


@pytest.mark.parametrize(("x", "gold"), [(127, 124_999), (640, 10**6), (20, 10**6)])
def test_a_port_needs_its_price_and_a_shore_of_ones_own(x, gold):
    board = position(halves(1, 2), gold=[gold], on=OCEAN)
    assert not play(board, ("build_port", {"x": x, "y": 400}), on=OCEAN).built.kind.any()


def test_ports_get_a_quarter_of_the_places_and_four_more():
    board = with_ports(*[(2, (640, 50 + 100 * number), 1) for number in range(5)])
    board.armies.gold[1] = 10**7
    for y in (100, 600):
        board = play(board, ("build_port", {"x": 127, "y": y}), on=OCEAN)
    assert board.built.kind.tolist() == [PORT] * 6 + [0, 0]


def test_nobody_trades_with_itself_or_over_land():
    assert not earned(with_ports((1, WEST, 1), (1, EAST, 1), owner=halves(1, 1)))[0]
    tiles = np.full((96, 96), 128, np.uint8)
    tiles[:, 16:32] = tiles[:, 64:80] = 0
    lakes = coarsen(tiles)
    board = with_ports((1, (15, 50), 1), (2, (80, 50), 1), on=lakes)
    assert not earned(board, lakes)[:2].any()


@pytest.mark.parametrize("pair", [(1, 2), (2, 1)])
def test_an_embargo_by_either_side_stops_trade_until_a_ship_has_sailed_after_it(pair):
    board = with_ports((1, WEST, 1), (2, EAST, 1))._replace(tick=np.int32(1000))
    for ended, trades in ((1030, False), (530, False), (490, True)):  # The voyage takes 513.
        board.ties.embargo[pair] = ended
        assert earned(board)[:2].astype(bool).tolist() == [trades] * 2


@pytest.mark.parametrize(
    ("level", "ally", "share"), [(1, False, 1 / 2), (1, True, 3 / 5), (3, False, 3 / 4)]
)
def test_a_port_prefers_allies_and_higher_levels(level, ally, share):
    """Each level of a near port has two lots, and an ally's has three."""
    owner = halves(1, 2)
    owner[12:, 12:] = 3
    ports = (1, (127, 384), 1), (2, (640, 368), level), (3, (640, 400), 1)
    board = with_ports(*ports, owner=owner)
    board.ties.embargo[2, 3] = 1000
    if ally:
        add_alliance(board, 1, 2)
    ships = 1 / TICKS_A_SHIP + (1 - share) / TICKS_A_SHIP  # Its own, and the rest of the first's.
    assert earned(board)[2] == pytest.approx(ships * ship_gold(529), rel=0.025)


def test_other_structures_do_not_trade_when_every_place_is_taken():
    board = with_ports((1, WEST, 1))
    for number in range(7):
        add_structure(board, CITY, 2, x=700, y=50 + 100 * number)
    assert not earned(board)[:2].any()
