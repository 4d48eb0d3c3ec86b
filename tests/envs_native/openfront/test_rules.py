"""Three seats on a plain of 96 by 96 tiles, against hand arithmetic."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from envs_native.openfront import annexation, armies, land, rules, structures
from envs_native.openfront.board import Lobby, start
from envs_native.openfront.scene import BOT, BUILDS, NATION
from envs_native.openfront.terrain import coarsen

from .positions import (
    BOT_ROW,
    KEY,
    LIMIT,
    NATION_ROW,
    PLAIN,
    ROWS,
    SPAWN,
    WAIT,
    grown,
    halves,
    orders,
    parted,
    play,
    position,
    unspawned,
)

HALVES = halves(1, 2)
START = jax.jit(start, static_argnames="lobby")


def spawned(*homes, on=PLAIN):
    given = orders(*(("spawn", {"x": x, "y": y}) for x, y in homes))
    return jax.device_get(SPAWN(unspawned(len(homes)), on, given))


def test_a_spawn_has_52_tiles_and_grows():
    board = spawned((20, 20), (60, 60), (60, 60))
    assert board.armies.tiles[1:4].tolist() == [52, 52, 52]
    assert np.argwhere(board.land.owner == 3).min(axis=0).tolist() == [12, 14]  # The next block.
    board = play(board)
    assert grown(25_000, 52, 1) == 25_330
    assert board.armies.troops[1] == pytest.approx(grown(25_000, 52, 20), abs=2)
    assert board.armies.gold[1:4].tolist() == [2000, 2000, 2000]


@pytest.mark.parametrize("scale", [1, 2, 8], ids=lambda scale: f"cells of {4 * scale}")
def test_free_plains_cost_16_troops_a_tile(scale):
    plain = parted(0, 0, scale)
    board = spawned((44, 44), on=plain)
    assert board.armies.tiles[1] == 52
    board = play(board, ("expand", {"share": 0.32}), steps=12, on=plain)
    assert board.armies.attacks.sum() == 0
    assert board.armies.tiles[1] == pytest.approx(52 + 8000 / 16, abs=1)


def test_opposing_attacks_cancel_and_ones_own_merge():
    board = position(HALVES, (100_000, 100_000, 0))
    sent = ("attack", {"player": 2, "share": 0.5}), ("attack", {"player": 1, "share": 0.5})
    after = play(board, *sent)
    assert after.armies.attacks.sum() == 0
    assert after.armies.tiles[1:4].tolist() == [4608, 4608, 0]
    home = grown(grown(100_000, 4608, 1) - 50_000, 4608, 19)
    assert after.armies.troops[1:3] == pytest.approx([home, home], abs=2)

    attacks, sent = np.zeros((2, ROWS, ROWS), "f")
    attacks[1, 2], attacks[3, 1], sent[1, 2], sent[2, 1] = 30_000, 500, 20_000, 8000
    army = jax.jit(armies.launch)(board.armies._replace(attacks=attacks), sent, 0 * sent)
    assert army.attacks[[1, 2, 3], [2, 1, 1]].tolist() == [42_000, 0, 500]
    assert army.troops[1:4].tolist() == [80_000, 92_000, 0]


@pytest.mark.parametrize(("target", "kept"), [(2, 0.75), (0, 1.0)])
def test_a_retreat_freezes_an_attack_and_then_brings_it_home(target, kept):
    board = position(np.where(HALVES == 2, target, 1), (0, 50_000, 0))
    board.armies.attacks[1, target] = 40_000
    frozen = play(board, ("retreat", {"player": target}))
    assert (frozen.armies.attacks[1, target], frozen.armies.tiles[1]) == (40_000, 4608)
    back = play(frozen)
    assert back.armies.attacks.sum() == 0
    home = grown(grown(0, 4608, 21) + int(kept * 40_000), 4608, 19)
    assert back.armies.troops[1] == pytest.approx(home, abs=2)


@pytest.mark.parametrize(("target", "safe"), [(2, True), (NATION_ROW, True), (BOT_ROW, False)])
def test_for_50_ticks_a_human_can_attack_only_bots(target, safe):
    attack = ("attack", {"player": target, "share": 0.5})
    boards = (position(halves(1, target), (90_000, *[9000] * 4), tick=t) for t in (40, 60))
    early, late = (play(board, attack).armies.tiles[1] > 4608 for board in boards)
    assert (early, late) == (not safe, True)


@pytest.mark.parametrize(
    ("kind", "fought", "spoils"), [(1, 0, 0), (1, 1, 500_000), (BOT, 1, 10**6), (NATION, 1, 10**6)]
)
def test_under_100_tiles_a_player_falls_whole_with_its_gold(kind, fought, spoils):
    owner = np.zeros((24, 24))
    owner[:, :12], owner[10:13, 12:14] = 1, 2
    board = position(owner, (50_000, 10, 0), gold=(0, 10**6, 0))
    board.kind[2], board.fought[2] = kind, fought
    after = play(board, ("attack", {"player": 2, "share": 0.5}))
    assert after.armies.tiles[1:4].tolist() == [4608 + 96, 0, 0]
    assert after.armies.gold[1] == pytest.approx(2000 + spoils, abs=200)


def test_shut_in_land_is_annexed_but_not_a_main_region_with_two_neighbours():
    owner = HALVES.copy()
    owner[3:7, 3:7] = 2  # A pocket,
    owner[14:20, 9:15] = 3  # and a player between the two.
    assert play(position(owner)).armies.tiles[1:4].tolist() == [4608 - 288, 4608 - 288, 576]
    owner = HALVES.copy()
    owner[14:20, 3:9] = 3
    assert play(position(owner)).armies.tiles[1:4].tolist() == [4608, 4608, 0]
    owner[13, 4] = 0  # A way out.
    assert play(position(owner)).armies.tiles[3] == 576


def flooded(ground, seeds):
    wide = np.pad(ground, ((0, 0), (0, 1), (0, 1)))
    joined = ground & wide[:, :-1, 1:], ground & wide[:, 1:, :-1]
    return jax.jit(jax.vmap(annexation.flood))(seeds & ground, *joined)


def winding_path():
    """It goes through every other row, and has a seed at its far end."""
    ground, seeds = np.zeros((2, 70, 40), bool)
    ground[::2] = ground[1::4, -1] = ground[3::4, 0] = seeds[68, -1] = True
    return ground, seeds


def test_the_flood_reaches_what_labelling_joins(form, monkeypatch):
    monkeypatch.setattr(annexation, "SPREADS", 200)
    rng = np.random.default_rng(0)
    ground, seeds = rng.random((6, 70, 40)) < 0.65, rng.random((6, 70, 40)) < 0.005
    ground[-1], seeds[-1] = winding_path()
    for wet, own, sources in zip(flooded(ground, seeds), ground, seeds & ground, strict=True):
        labels = ndimage.label(own)[0]
        np.testing.assert_array_equal(wet, np.isin(labels, labels[sources]))


def test_a_flood_that_has_not_ended_shuts_nothing_in():
    ground, seeds = winding_path()
    assert np.all(flooded(ground[None], seeds[None]))


def test_the_later_post_guards_a_cell_that_two_owners_share(form):
    # Posts of 2 and 1 in a corner, one of 2 that is not finished, and a city of 2.
    columns = [2, 2, 2, 1], [2, 1, 2, 2], [0, 0, 80, 80], [0] * 4, [1] * 4, [0, 0, 11, 0], [99] * 4
    built = structures.Structures(*jnp.array(columns), harbour=jnp.zeros(4, int))
    owner, rival = jnp.array([[1, 2, 2, 3] * 6]), jnp.array([[2, 2, 3, 3] * 6])
    guards = jax.jit(lambda built: structures.guards(built, (owner, rival), cell=4, tick=10))(built)
    assert guards[0].tolist() == [1, 2, 2, 0] * 2 + [0] * 16  # 30 tiles reach into the eighth cell.


def test_rows_above_255_keep_their_land():
    @jax.jit
    def holdings(held):
        return land.holdings(land.widen(land.narrow(held, 301)), PLAIN, 301)

    owner = np.int32(halves(150, 300))
    tiles = np.asarray(holdings(land.Land(owner, owner, np.zeros(owner.shape, np.float32))))
    assert tiles[[150, 300]].tolist() == [4608, 4608]


def test_cities_cost_more_each_time_and_raise_the_cap_once_built():
    board = position(HALVES, (400_000, 0, 0), gold=(400_000, 0, 0))
    city = {"x": 20, "y": 20, "build": BUILDS.index("City")}
    for illegal in ({"x": 60}, {"build": BUILDS.index("Port")}):
        assert not play(board, ("build", city | illegal)).built.kind.any()
    board = play(board, ("build", city))
    assert (board.built.ready[0], board.armies.gold[1]) == (122, 400_000 - 125_000 + 2000)
    assert play(board, ("upgrade", {})).built.level[0] == 1  # It is not finished.
    assert play(board, ("build", city | {"x": 28})).built.kind.sum() == 1  # Too near.
    troops = grown(grown(int(board.armies.troops[1]), 4608, 2), 4608, 18, cities=1)
    board = play(board)
    assert board.armies.troops[1] == pytest.approx(troops, abs=3)
    board = play(board, ("upgrade", {}))
    assert (board.built.level[0], board.armies.gold[1]) == (2, 281_000 - 250_000)
    assert play(board, ("build", city | {"y": 60})).built.kind.sum() == 1  # It would cost 500,000.


def test_a_post_makes_its_surroundings_five_times_as_costly():
    owner = np.zeros((24, 24))
    owner[10:14] = HALVES[10:14]
    board = position(owner, (100_000, 0, 0), gold=(0, 50_000, 0))
    post = ("build", {"x": 60, "y": 44, "build": BUILDS.index("Defense Post")})
    prices = []
    for order in (WAIT, post):
        ready = play(board, WAIT, order, steps=3)
        prices.append(play(ready, ("attack", {"player": 2, "share": 0.5})).armies.price[1, 2])
    assert prices[1] / prices[0] == pytest.approx(5, rel=0.02)


def test_a_city_is_captured_a_post_destroyed_and_a_bot_scraps_its_city():
    columns = [1, 2], [1, 1], [4, 40], [4, 4], [2, 1], [0, 0], [9999] * 2, [0, 0]
    built, capture = structures.Structures(*np.int32(columns)), jax.jit(structures.capture)
    holder, bot = np.int32([2, 2]), np.array([False, False, True])
    taken = capture(built, holder, bot & False, 100)
    assert (taken.kind.tolist(), taken.owner[0], taken.level[0]) == ([1, 0], 2, 2)
    taken = capture(built, holder, bot, 100)
    assert [capture(taken, holder, bot, t).kind[0] for t in (400, 440)] == [1, 0]


@pytest.mark.parametrize(
    ("cells", "tick", "winner"), [(460, 100, 0), (461, 100, 1), (200, LIMIT, 2)]
)
def test_over_80_percent_wins_or_else_the_largest_at_the_limit(cells, tick, winner):
    owner = np.where(np.arange(576) < cells, 1, 2).reshape(24, 24)
    assert play(position(owner, tick=tick - 20)).winner == winner


@pytest.mark.parametrize("seed", range(3))
def test_under_any_orders_the_count_of_tiles_agrees_with_the_grid(seed):
    rng, board = np.random.default_rng(seed), spawned((20, 20), (52, 28), (36, 60))
    for _ in range(60):
        kinds = rng.choice(["wait", "expand", "attack", "attack", "retreat"], 3)
        board = play(
            board, *((k, {"player": rng.integers(4), "share": rng.random() / 2}) for k in kinds)
        )
        (owner, rival, taken), army = board.land, board.armies
        assert ((taken >= 0) & (taken <= 16) & ((taken == 0) | (owner != rival))).all()
        held = np.bincount(owner.ravel(), 16 - taken.ravel(), ROWS)
        held += np.bincount(rival.ravel(), taken.ravel(), ROWS)
        owed = army.owed.sum(axis=1) - army.owed.sum(axis=0)
        np.testing.assert_allclose(army.tiles[1:], (held + owed)[1:], atol=1)
        assert min(army.troops.min(), army.attacks.min(), army.tiles.min()) >= 0
        assert not (army.attacks * army.attacks.T).any()
    assert army.tiles.sum() > 5000


def test_nations_spawn_near_their_homes_and_bots_apart_as_many_as_fit():
    homes = np.zeros_like(PLAIN.homes)
    homes[0] = 90, 10
    lobby = Lobby(bots=40, nations=2, difficulty=3)
    for seed in range(8):
        key = jax.random.fold_in(KEY, seed)
        board = jax.device_get(START(key, PLAIN._replace(homes=homes), np.ones(1, bool), lobby))
        assert board.kind[1:5].tolist() == [1, NATION, NATION, BOT]
        assert board.armies.troops[1:5].tolist() == [25_000, 31_250, 31_250, 10_000]
        assert abs(board.home[2] - homes[0]).max() <= 25 + 4  # And half a block.
        placed = np.flatnonzero(board.armies.tiles)
        assert placed.tolist() == list(range(2, 2 + len(placed)))
        assert 8 <= len(placed) < 40
        assert set(board.armies.tiles[placed]) == {52}
        places = board.home[placed]
        assert board.land.owner[tuple(places.T[::-1] // 4)].tolist() == placed.tolist()
        assert np.sort(abs(places[:, None] - places).sum(axis=-1))[:, 1].min() >= 30
        assert 30 <= board.habits.period[2:4].min() <= board.habits.period[2:4].max() < 50
        assert 40 <= board.habits.period[4:].min() < board.habits.period[4:].max() < 80


@pytest.mark.parametrize(
    ("cell", "ticks", "span"), [(4, 20, 5), (5, 20, 10), (8, 20, 10), (8, 30, 15), (32, 40, 40)]
)
def test_a_pass_is_as_long_as_a_front_needs_for_a_cell_and_divides_the_step(cell, ticks, span):
    assert rules.Clock.for_cells(cell, ticks).span == span


def test_a_chain_of_conquests_ends_with_the_last_conqueror():
    board = position(np.tile(np.repeat([1, 2, 3], 8), (24, 1)))
    board.armies.conqueror[1:3] = 2, 3
    assert play(board).armies.tiles[1:4].tolist() == [0, 0, 96 * 96]


def test_a_beaten_player_keeps_an_islet_and_loses_its_gold():
    tiles = np.full((96, 96), 128, np.uint8)
    tiles[:, 80:] = 0
    tiles[40:43, 88:92] = 128
    on = coarsen(tiles)
    owner = np.ones((24, 24))
    owner[10:12, 18:] = 2  # 64 tiles on the coast, and the islet.
    board = position(owner, (50_000, 10), gold=(0, 10**6), on=on)
    board.fought[2] = True
    after = play(board, ("attack", {"player": 2, "share": 0.5}), on=on)
    assert after.armies.tiles[1:3].tolist() == [96 * 80, 12]
    assert after.armies.gold[1:3] == pytest.approx([502_000, 0], abs=200)
