"""Berths and distances by sea, on maps that are drawn here. A boat moves along rows and columns."""

import numpy as np
import pytest

from envs_native.openfront import maps
from envs_native.openfront.charts import NO_ROUTE
from envs_native.openfront.generator import generate
from envs_native.openfront.terrain import coarsen

from .positions import PLAIN, STRAIT, harbour_at, parted

SLACK = 8  # Tiles. A berth stands for the shore of a cell, at each end of a voyage.


def distance(terrain, start, end):
    return terrain.sea.distance[harbour_at(terrain, *start), harbour_at(terrain, *end)]


def test_a_strait_is_crossed_straight_or_aslant():
    assert distance(STRAIT, (15, 50), (80, 50)) == pytest.approx(64, abs=2)
    assert distance(STRAIT, (15, 10), (80, 90)) == pytest.approx(64 + 80, abs=SLACK)
    np.testing.assert_array_equal(STRAIT.sea.distance, STRAIT.sea.distance.T)


def test_the_way_leads_round_a_peninsula():
    tiles = np.zeros((96, 96), np.uint8)
    tiles[:72, 40:56] = maps.LAND
    down = 72 - 10
    around = distance(coarsen(tiles), (40, 10), (55, 10))
    assert around == pytest.approx(down + 17 + down, abs=SLACK)


def test_no_way_joins_two_lakes_and_only_a_large_one_is_open_water():
    tiles = np.full((96, 96), maps.LAND, np.uint8)
    tiles[8:88, 8:48] = 0  # 3,200 tiles.
    tiles[8:88, 49:85] = 0  # 2,880 tiles, behind a dam of one.
    terrain = coarsen(tiles)
    large, small = (7, 50), (85, 50)
    assert distance(terrain, large, small) == NO_ROUTE
    assert distance(terrain, small, (85, 10)) == pytest.approx(40, abs=SLACK)
    assert [terrain.sea.wide[harbour_at(terrain, *end)] for end in (large, small)] == [True, False]


def test_a_map_without_water_has_no_berths():
    assert not PLAIN.sea.used.any()
    assert (PLAIN.sea.distance == NO_ROUTE).all()


@pytest.mark.parametrize("west", range(44, 48))
@pytest.mark.parametrize("width", range(1, 7))
def test_each_bank_faces_the_other_across_up_to_four_tiles(width, west):
    """The engine's AIs look at the fifth tile from a shore."""
    terrain = parted(west, west + width)
    sea = terrain.sea
    masses = np.cumsum(np.append(0, terrain.east[0, :-1] == 0))  # By column of cells.
    near, far = (masses[tile[0][sea.used] // 4] for tile in (sea.site, sea.across))
    fords = {(one, other) for one, other in zip(near, far, strict=True) if one != other}
    assert fords == ({(0, masses[-1]), (masses[-1], 0)} if width <= 4 else set())


def test_every_berth_is_on_land_that_can_be_taken():
    """One in the water would be free for ever, and nations would send all their boats to it."""
    for terrain in (parted(48, 52), *(coarsen(generate(seed, 256, True)) for seed in range(3))):
        x, y = terrain.sea.site[:, terrain.sea.used] // 4
        assert len(x) and terrain.land[y, x].all()


def test_a_small_island_off_a_long_coast_has_a_berth():
    tiles = np.zeros((768, 768), np.uint8)
    tiles[:, :100] = tiles[:, 668:] = tiles[400:404, 108:112] = maps.LAND
    sea = coarsen(tiles).sea
    assert (sea.used & (sea.site[0] >= 108) & (sea.site[0] < 112)).any()
