"""What a nation buys next, against the engine's order and ratios."""

import numpy as np
import pytest

from envs_native.openfront.formulas import CITY, FACTORY, PORT, POST, SAM, SILO
from envs_native.openfront.maps import LAND
from envs_native.openfront.nations.tempers import EASY, HARD, MEDIUM
from envs_native.openfront.terrain import coarsen

from .positions import NATION_ROW, PLAIN, STRAIT, add_structure, halves, parted, play, position

# The strait has little land for a nation, and open water. The pond is too small for a port.
PLACES = {"inland": PLAIN, "coast": STRAIT, "pond": parted(60, 64), "crowded": parted(0, 48)}


def nation(place, gold, levels, difficulty=EASY):
    owner = halves(1, NATION_ROW)
    if place == "crowded":
        owner[:, :18] = 1
    board = position(owner, [50_000] * 4, [0, 0, 0, gold], on=PLACES[place], difficulty=difficulty)
    for number, (kind, level) in enumerate(levels.items()):
        add_structure(board, kind, NATION_ROW, x=92, y=4 + 16 * number, level=level)
    return board


def next_purchase(board, place):
    """Its kind and the board after it. A site may be too near another, so it has ten tries."""
    after = board
    for _ in range(10):
        after = play(after, on=PLACES[place])
        if (bought := np.flatnonzero((after.bought - board.bought)[NATION_ROW])).size:
            return bought.item(), after
    return None, after


@pytest.mark.parametrize(
    ("place", "gold", "levels", "difficulty", "kind"),
    [
        ("inland", 100_000, {}, EASY, None),
        ("inland", 125_000, {}, EASY, CITY),
        ("coast", 125_000, {}, EASY, PORT),
        ("crowded", 125_000, {}, EASY, FACTORY),
        ("coast", 125_000, {PORT: 1}, EASY, CITY),  # A second port seems to cost 500,000.
        ("inland", 480_000, {CITY: 1}, EASY, None),  # So does a second city.
        ("inland", 500_000, {CITY: 1}, EASY, CITY),
        ("coast", 10**7, {CITY: 2}, EASY, PORT),
        ("inland", 10**7, {CITY: 2}, EASY, FACTORY),
        ("pond", 10**7, {CITY: 2}, EASY, FACTORY),
        ("coast", 10**7, {CITY: 3, PORT: 2}, EASY, SILO),
        ("coast", 10**7, {CITY: 4, PORT: 3, SILO: 1}, MEDIUM, CITY),
        ("coast", 10**7, {CITY: 4, PORT: 3, SILO: 1}, HARD, SAM),
        ("coast", 10**7, {CITY: 5, PORT: 3, SILO: 1}, EASY, FACTORY),
    ],
)
def test_what_a_nation_buys_next(place, gold, levels, difficulty, kind):
    assert next_purchase(nation(place, gold, levels, difficulty), place)[0] == kind


@pytest.mark.parametrize(("place", "levels"), [("inland", [1, 1]), ("crowded", [2, 0])])
def test_with_under_1500_tiles_to_a_structure_it_upgrades(place, levels):
    board = nation(place, 500_000, {CITY: 1})
    board.armies.tiles[NATION_ROW] = 1499 if place == "crowded" else 1501
    after = next_purchase(board, place)[1]
    assert after.built.level[:2].tolist() == levels
    assert after.armies.gold[NATION_ROW] == 250_000 + 100 * (after.tick - board.tick)


@pytest.mark.parametrize(
    ("difficulty", "attack", "kind"),
    [(EASY, 18_000, CITY), (HARD, 18_000, POST), (HARD, 17_000, CITY)],
)
def test_attacked_by_35_percent_of_its_troops_it_builds_a_post_behind_the_front(
    difficulty, attack, kind
):
    board = nation("inland", 500_000, {CITY: 1}, difficulty)
    board.armies.attacks[1, NATION_ROW] = attack
    bought, after = next_purchase(board, "inland")
    assert bought == kind
    assert kind == CITY or 48 < after.built.x[1] <= 48 + 30


@pytest.mark.parametrize(("depth", "posts"), [(40, 1), (120, 2)])
def test_a_medium_nation_keeps_one_post_within_45_tiles_of_its_attacker(depth, posts):
    wide = parted(0, 0, scale=8)  # The border is at x = 384.
    troops, gold = [50_000] * 4, [0, 0, 0, 200_000]
    board = position(halves(1, NATION_ROW), troops, gold, on=wide, difficulty=MEDIUM)
    add_structure(board, POST, NATION_ROW, x=384 + depth, y=10)
    board.armies.attacks[1, NATION_ROW] = 18_000
    assert play(board, on=wide).bought[NATION_ROW, POST] == posts


def test_it_builds_elsewhere_once_its_best_site_is_taken():
    tiles = np.full((768, 768), LAND, np.uint8)
    tiles[320:384, 576:640] += 25  # One block of mountain.
    hill = coarsen(tiles, cell=32)
    board = position(halves(1, NATION_ROW), [50_000] * 4, [0, 0, 0, 700_000], on=hill)
    built = play(board, steps=2, on=hill).built
    assert built.kind[:2].tolist() == [CITY, CITY]
    assert (built.x[0], built.y[0]) == (608, 352) != (built.x[1], built.y[1])
