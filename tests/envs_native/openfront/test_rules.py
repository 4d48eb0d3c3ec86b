"""Three seats on a plain of 96 by 96 tiles, against hand arithmetic."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from envs_native.openfront import annexation, armies, land, maps, rules, structures, tribes
from envs_native.openfront.scene import BOT, BUILDS, ORDER, SeatOrders

PLAIN = jax.device_put(maps.coarsen(np.full((96, 96), 128, np.uint8)))
KEY, LIMIT = jax.random.key(0), 6000
STEP = jax.jit(partial(rules.step, ticks=20, limit=LIMIT))
START = jax.jit(partial(rules.start, bots=0, capacity=4))
SPAWN = jax.jit(rules.spawn)


def orders(*seats):
    fields = [{"order": ORDER[kind]} | details for kind, details in seats]
    fields += [{}] * (3 - len(fields))
    *whole, share = ([each.get(name, 0) for each in fields] for name in SeatOrders._fields)
    return SeatOrders(*np.int32(whole), np.float32(share))


def play(board, *seats, steps=1):
    for given in (seats, *[()] * (steps - 1)):
        board = STEP(board, PLAIN, orders(*given), KEY)
    return jax.device_get(board)


def spawned(*homes):
    board = START(KEY, PLAIN, np.arange(3) < len(homes))
    return SPAWN(board, PLAIN, orders(*(("spawn", {"x": x, "y": y}) for x, y in homes)))


def position(owner, troops=(0, 0, 0), gold=(0, 0, 0), tick=100):
    """Cells [24, 24], whole."""
    board, owner = spawned((4, 4), (20, 20), (44, 44)), jnp.asarray(owner, jnp.int32)
    held = land.Land(owner, owner, jnp.zeros(owner.shape, jnp.float32))
    army = board.armies._replace(
        tiles=16 * np.bincount(np.ravel(owner), minlength=4).astype("f") * np.float32([0, 1, 1, 1]),
        troops=np.int32([0, *troops]),
        gold=np.int32([0, *gold]),
    )
    return board._replace(tick=np.int32(tick), land=held, armies=army, borders=BORDERS(held))


BORDERS = jax.jit(lambda held: land.borders(held, PLAIN, 4))
HALVES = np.tile(np.repeat([1, 2], 12), (24, 1))
WAIT = ("wait", {})


def grown(troops, tiles, ticks, cities=0):
    cap = 2 * (1000 * tiles**0.6 + 50_000) + 250_000 * cities
    for _ in range(ticks):
        troops += int(min((10 + troops**0.73 / 4) * (1 - troops / cap), cap - troops))
    return troops


def test_a_spawn_has_52_tiles_and_grows():
    board = spawned((20, 20), (60, 60), (60, 60))
    assert board.armies.tiles.tolist() == [0, 52, 52, 52]
    assert np.argwhere(board.land.owner == 3).min(axis=0).tolist() == [12, 14]  # The next block.
    board = play(board)
    assert grown(25_000, 52, 1) == 25_330
    assert board.armies.troops[1] == pytest.approx(grown(25_000, 52, 20), abs=2)
    assert board.armies.gold.tolist() == [0, 2000, 2000, 2000]


def test_free_plains_cost_16_troops_a_tile():
    board = play(spawned((44, 44)), ("expand", {"share": 0.32}), steps=12)
    assert board.armies.attacks.sum() == 0
    assert board.armies.tiles[1] == pytest.approx(52 + 8000 / 16, abs=1)


def test_opposing_attacks_cancel_and_ones_own_merge():
    board = position(HALVES, (100_000, 100_000, 0))
    sent = ("attack", {"player": 2, "share": 0.5}), ("attack", {"player": 1, "share": 0.5})
    after = play(board, *sent)
    assert after.armies.attacks.sum() == 0
    assert after.armies.tiles.tolist() == [0, 4608, 4608, 0]
    home = grown(grown(100_000, 4608, 1) - 50_000, 4608, 19)
    assert after.armies.troops[1:3] == pytest.approx([home, home], abs=2)

    attacks, sent = np.zeros((2, 4, 4), "f")
    attacks[1, 2], attacks[3, 1], sent[1, 2], sent[2, 1] = 30_000, 500, 20_000, 8000
    army = armies.launch(board.armies._replace(attacks=attacks), sent)
    assert army.attacks[[1, 2, 3], [2, 1, 1]].tolist() == [42_000, 0, 500]
    assert army.troops.tolist() == [0, 80_000, 92_000, 0]


@pytest.mark.parametrize(("target", "kept"), [(2, 0.75), (0, 1.0)])
def test_a_retreat_freezes_an_attack_and_then_brings_it_home(target, kept):
    board = position(np.where(HALVES == 2, target, 1), (0, 50_000, 0))
    attacks = np.zeros((4, 4), "f")
    attacks[1, target] = 40_000
    board = board._replace(armies=board.armies._replace(attacks=attacks))
    frozen = play(board, ("retreat", {"player": target}))
    assert (frozen.armies.attacks[1, target], frozen.armies.tiles[1]) == (40_000, 4608)
    back = play(frozen)
    assert back.armies.attacks.sum() == 0
    home = grown(grown(0, 4608, 21) + int(kept * 40_000), 4608, 19)
    assert back.armies.troops[1] == pytest.approx(home, abs=2)


def test_humans_are_safe_from_each_other_for_50_ticks():
    attack = ("attack", {"player": 2, "share": 0.5})
    early, late = (play(position(HALVES, (90_000, 9000, 0), tick=t), attack) for t in (40, 60))
    assert early.armies.tiles[1] == 4608 < late.armies.tiles[1]


@pytest.mark.parametrize(
    ("kind", "fought", "spoils"), [(1, 0, 0), (1, 1, 500_000), (BOT, 0, 10**6)]
)
def test_under_100_tiles_a_player_falls_whole_with_its_gold(kind, fought, spoils):
    owner = np.zeros((24, 24))
    owner[:, :12], owner[10:13, 12:14] = 1, 2
    board = position(owner, (50_000, 10, 0), gold=(0, 10**6, 0))
    board = board._replace(kind=np.int32([0, 1, kind, 1]), fought=np.arange(4) * fought > 0)
    after = play(board, ("attack", {"player": 2, "share": 0.5}))
    assert after.armies.tiles.tolist() == [0, 4608 + 96, 0, 0]
    assert after.armies.gold[1] == pytest.approx(2000 + spoils, abs=200)


def test_shut_in_land_is_annexed_but_not_a_main_region_with_two_neighbours():
    owner = HALVES.copy()
    owner[3:7, 3:7] = 2  # A pocket,
    owner[14:20, 9:15] = 3  # and a player between the two.
    assert play(position(owner)).armies.tiles.tolist() == [0, 4608 - 288, 4608 - 288, 576]
    owner = HALVES.copy()
    owner[14:20, 3:9] = 3
    assert play(position(owner)).armies.tiles.tolist() == [0, 4608, 4608, 0]
    owner[13, 4] = 0  # A way out.
    assert play(position(owner)).armies.tiles[3] == 576


def test_the_flood_reaches_what_labelling_joins(form):
    rng = np.random.default_rng(0)
    ground, seeds = rng.random((6, 70, 40)) < 0.65, rng.random((6, 70, 40)) < 0.005
    # The last is one path that winds through every other row, from a seed at its far end.
    ground[-1], seeds[-1] = np.arange(70)[:, None] % 2 == 0, False
    ground[-1, 1::4, -1] = ground[-1, 3::4, 0] = seeds[-1, 68, -1] = True
    wide = np.pad(ground, ((0, 0), (0, 1), (0, 1)))
    joined = ground & wide[:, :-1, 1:], ground & wide[:, 1:, :-1]
    flooded = jax.jit(jax.vmap(annexation.flood))(seeds & ground, *joined)
    for wet, own, sources in zip(flooded, ground, seeds & ground, strict=True):
        labels = ndimage.label(own)[0]
        np.testing.assert_array_equal(wet, np.isin(labels, labels[sources]))


def test_the_later_post_guards_a_cell_that_two_owners_share(form):
    # Posts of 2 and 1 in a corner, one of 2 that is not finished, and a city of 2.
    columns = [2, 2, 2, 1], [2, 1, 2, 2], [0, 0, 80, 80], [0] * 4, [1] * 4, [0, 0, 11, 0], [99] * 4
    built = structures.Structures(*jnp.array(columns))
    owner, rival = jnp.array([[1, 2, 2, 3] * 6]), jnp.array([[2, 2, 3, 3] * 6])
    guards = jax.jit(lambda built: structures.guards(built, (owner, rival), 10))(built)
    assert guards[0].tolist() == [1, 2, 2, 0] * 2 + [0] * 16  # 30 tiles reach into the eighth cell.


def test_rows_above_255_keep_their_land():
    board = jax.jit(partial(rules.start, bots=300, capacity=4))(KEY, PLAIN, np.ones(3, bool))
    owner = jnp.asarray(HALVES) * 150
    board = board._replace(land=land.Land(owner, owner, jnp.zeros(owner.shape, jnp.float32)))
    assert play(board).armies.tiles[[150, 300]].tolist() == [4608, 4608]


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
    built = structures.Structures(
        *np.int32([[1, 2], [1, 1], [4, 40], [4, 4], [2, 1], [0, 0], [9999] * 2])
    )
    holder, bot = np.full((24, 24), 2, np.int32), np.array([False, False, True])
    taken = structures.capture(built, holder, bot & False, 100)
    assert (taken.kind.tolist(), taken.owner[0], taken.level[0]) == ([1, 0], 2, 2)
    taken = structures.capture(built, holder, bot, 100)
    assert [structures.capture(taken, holder, bot, t).kind[0] for t in (400, 440)] == [1, 0]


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
        held = np.bincount(owner.ravel(), 16 - taken.ravel(), 4) + np.bincount(
            rival.ravel(), taken.ravel(), 4
        )
        owed = army.owed.sum(axis=1) - army.owed.sum(axis=0)
        np.testing.assert_allclose(army.tiles[1:], (held + owed)[1:], atol=1)
        assert min(army.troops.min(), army.attacks.min(), army.tiles.min()) >= 0
        assert not (army.attacks * army.attacks.T).any()
    assert army.tiles.sum() > 5000


def test_bots_spawn_apart_and_as_many_as_fit():
    homes = np.asarray(tribes.spawns(KEY, PLAIN, 40))
    places = 8 * np.argwhere(homes)
    assert sorted(homes[homes > 0]) == list(range(1, len(places) + 1))
    assert 8 <= len(places) < 40
    assert np.sort(abs(places[:, None] - places).sum(axis=-1))[:, 1].min() >= 30


def test_what_a_bot_sends_and_where():
    params = tribes.BotParams(
        *np.ones((2, 5), int), *np.outer([0.5, 0.3, 0.1], np.ones(5)), np.ones(5, bool)
    )
    near, attacks = np.zeros((5, 5), bool), np.zeros((5, 5))
    near[1, [0, 2]] = near[2, [1, 3, 4]] = near[3, 2] = near[4, 2] = True
    attacks[[3, 4], 2] = 10, 20
    troops, rows = np.array([0, 200, 600, 499, 500]), np.arange(5)
    cap, noise = np.full(5, 1000), np.full((5, 5), 0.25)
    army = armies.init_armies(np.ones(5), troops)._replace(attacks=attacks)
    params, sent = tribes.decide(
        params, army, due=rows > 0, bot=rows > 0, cap=cap, near=near, noise=noise
    )
    expected = np.zeros((5, 5))
    expected[1, 0], expected[2, 4], expected[4, 2] = 100, 300, 200
    np.testing.assert_allclose(sent, expected, atol=1e-3)
    assert params.looks[1:].tolist() == [True, False, False, False]


def test_a_chain_of_conquests_ends_with_the_last_conqueror():
    board = position(np.tile(np.repeat([1, 2, 3], 8), (24, 1)))
    board = board._replace(armies=board.armies._replace(conqueror=np.int32([0, 2, 3, 0])))
    assert play(board).armies.tiles.tolist() == [0, 0, 0, 96 * 96]
