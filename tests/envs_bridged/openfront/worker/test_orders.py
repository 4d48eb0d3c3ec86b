"""Every order, given only where the scene allows it, and its effect in the real engine."""

import jax
import numpy as np
import pytest

from envs_bridged.openfront.simulation import (
    LobbySettings,
    SceneSizes,
    Simulation,
    seat_clients,
    start_info,
)
from envs_native.openfront.actions import ActionSpace
from envs_native.openfront.scene import (
    ALLIED,
    BLOCK,
    BOMBS,
    BUILDS,
    CELL,
    CROP,
    FOREIGN,
    FREE,
    ORDER,
    ORDERS,
    OWN,
    SITES,
    STRUCTURES,
    TIES,
    UNITS,
    SeatOrders,
)
from envs_native.openfront.terrain import coarsen

WAIT = ("wait", {})
HOMES = [{"x": 84, "y": 44}, {"x": 20, "y": 44}, {"x": 164, "y": 44}]  # The third is overseas.
BEACH = {"x": 132, "y": 44}
NO_GRID = ActionSpace(rivals=2, grid=False)


def has(bits, name, names=tuple(ORDERS)):
    return (bits >> names.index(name) & 1).astype(bool)


@jax.jit
def offer(scene, terrain):
    outlook = NO_GRID.outlook(scene, terrain, np.int32(0))
    return outlook.rows, NO_GRID.masks(scene, outlook)


decode = jax.jit(NO_GRID.decode)


class Table:
    """Three seats and nobody else. Seat s is in row s + 1."""

    def __init__(self, game, orders):
        self.game, self.orders = game, orders
        game.place()
        self.scene = game.spawn(orders(*[("spawn", home) for home in HOMES]))

    def wait(self, ticks):
        self.scene = self.game.step(self.orders(WAIT, WAIT, WAIT), ticks)

    def grow(self):
        """Until all the land is taken, and the troops are back."""
        for _ in range(12):
            self.scene = self.game.step(self.orders(*[("expand", {"share": 0.4})] * 3), 50)
        assert self.scene.tiles.sum() == self.scene.land and not self.scene.winner

    def give(self, kind, seat=0, ticks=4, near=HOMES[0], **details):
        scene, order = self.scene, ORDERS[kind]
        assert self.may(kind, details.get("player", 0), seat)
        if order.site:
            places = np.argwhere(has(scene.sites[seat], order.site, SITES)) * BLOCK + BLOCK // 2
            details["y"], details["x"] = min(
                places, key=lambda p: np.hypot(*p - (near["y"], near["x"]))
            )
        assert not order.unit or has(scene.unit_may[seat, details["unit"]], kind)
        assert not order.builds or scene.builds[seat, BUILDS.index(details["build"])]
        orders = self.orders(*[(kind, details) if each == seat else WAIT for each in range(3)])
        assert [intent["type"] for intent in self.game.intents(orders)] == [order.intent]
        self.scene = self.game.step(orders, ticks)
        return details

    def choose(self, kind, player=0, build="City"):
        """Seat 0 takes an action that its masks allow, without a grid. `player` is a row."""
        terrain = coarsen(self.game.terrain())
        rows, masks = offer(self.scene, terrain)
        pointer = 2 + rows.tolist().index(player) if player else 0
        assert masks["order"][ORDER[kind], 0]
        if kind in NO_GRID.needs["player"]:
            assert masks["player"][NO_GRID.needs["player"].index(kind), pointer, 0]
        chosen = {"order": ORDER[kind], "player": pointer, "build": BUILDS.index(build), "share": 4}
        action = np.zeros((3, len(NO_GRID.heads)), np.int32)
        action[0] = [chosen.get(head.name, 0) for head in NO_GRID.heads]
        self.scene = self.game.step(decode(self.scene, terrain, action), 4)

    def may(self, kind, row=0, seat=0):
        return has(self.scene.may[seat, row], kind)

    def tie(self, name, row, seat=0):
        return has(self.scene.ties[seat, row], name, TIES)

    def unit(self, kind):
        found = (self.scene.unit_kind[0] == UNITS.index(kind)) & (self.scene.unit_owner[0] == 1)
        return int(found.argmax()) if found.any() else None

    def ally(self):
        self.give("ally", player=2)
        self.give("ally", seat=1, player=1)


@pytest.fixture
def fresh(islands, orders):
    setup = LobbySettings(bots=0, overrides={"startingGold": 50_000_000})
    with Simulation(start_info(setup, 0, [True] * 3), seat_clients([True] * 3)) as game:
        yield Table(game, orders)


@pytest.fixture
def table(fresh):
    fresh.grow()
    return fresh


def test_spawn_claims_a_disc_and_is_never_allowed_again(fresh, orders):
    scene = fresh.scene
    assert (scene.tick, scene.spawning) == (0, False)
    assert scene.tiles.tolist() == [0, 52, 52, 52] and scene.troops[1] == 25_000
    assert scene.centre.tolist() == [[home["x"], home["y"]] for home in HOMES]
    assert scene.home.tolist() == [[0, 0], *([home["x"], home["y"]] for home in HOMES)]
    assert not fresh.may("spawn") and not has(scene.sites, "spawn", SITES).any()
    assert fresh.game.intents(orders(("spawn", {"x": 52, "y": 20}), WAIT, WAIT)) == []


def test_wait_sends_nothing_and_time_passes(fresh, orders):
    assert fresh.may("wait") and fresh.game.intents(orders(WAIT, WAIT, WAIT)) == []
    fresh.wait(1)
    assert (fresh.scene.tick, fresh.scene.troops[1]) == (1, 25_330)


def test_expand_takes_free_land_until_it_retreats(fresh):
    fresh.give("expand", share=0.5, ticks=1)
    assert fresh.scene.sent[0, 0] == fresh.scene.attacking[1] == 12_500
    fresh.give("retreat", player=0)
    assert not fresh.may("retreat") and (tiles := fresh.scene.tiles[1]) > 52
    fresh.wait(25)
    assert fresh.scene.sent[0, 0] == 0 and fresh.scene.tiles[1] == tiles


def test_attack_needs_a_border_and_takes_land_until_it_retreats(table):
    assert not table.may("attack", 3) and not table.may("expand")
    before = table.scene.tiles
    table.give("attack", player=2)
    scene = table.scene
    assert scene.tiles[1] - before[1] == before[2] - scene.tiles[2] > 0
    assert scene.sent[0, 2] == scene.received[1, 1] == scene.attacked[2] > 0
    table.give("retreat", player=2, ticks=25)
    assert table.scene.sent[0, 2] == 0 and table.scene.troops[1] > scene.troops[1] + 10_000


@pytest.mark.parametrize("build", STRUCTURES)
def test_structures_are_built_at_their_price(table, build):
    before = table.scene
    details = table.give("build_port" if build == "Port" else "build", build=build)
    scene, unit = table.scene, table.unit(build)
    assert (
        scene.unit_level[0, unit] == 0
        and not scene.sites[0, details["y"] // 8, details["x"] // 8] & 6
    )
    assert (scene.unit_place[0, unit, :2] // BLOCK == [details["x"] // 8, details["y"] // 8]).all()
    price = before.prices[0, BUILDS.index(build)]
    assert before.gold[1] - scene.gold[1] == pytest.approx(price - 400, abs=8)
    table.wait(305)
    assert table.scene.unit_level[0, table.unit(build)] == 1
    assert table.scene.levels[1] == (build != "Defense Post")
    assert not scene.ports.any() and table.scene.ports.tolist() == [0, build == "Port", 0, 0]


def test_upgrade_raises_the_cap_and_delete_frees_the_ground(table):
    details = table.give("build", build="City", ticks=25)
    cap = table.scene.cap[1]
    table.give("upgrade", unit=table.unit("City"))
    assert table.scene.levels[1] == 2 and table.scene.cap[1] == pytest.approx(cap + 250_000)
    table.give("delete", unit=table.unit("City"))
    assert table.scene.unit_may[0, table.unit("City")] == 0
    table.wait(305)
    assert table.unit("City") is None
    assert has(table.scene.sites[0, details["y"] // BLOCK, details["x"] // BLOCK], "ground", SITES)


def test_a_boat_lands_overseas(table):
    table.give("boat", near=BEACH)
    assert table.scene.unit_troops[0, table.unit("Transport")] == table.scene.attacking[1] > 0
    table.wait(60)
    assert (table.game.tiles()[:, 132:] == 1).any()


def test_troops_at_sea_are_counted_by_their_target_until_they_land(table):
    aboard = table.scene.troops[1] // 2
    table.give("boat", near=BEACH)
    assert table.scene.sailing.tolist() == [[0, 0, 0, aboard], [0] * 4, [0] * 4]
    assert table.scene.landing.tolist() == [[0] * 4, [0] * 4, [0, aboard, 0, 0]]
    table.wait(60)
    assert not table.scene.sailing.any() and not table.scene.landing.any()


def test_without_a_grid_a_boat_sails_to_the_player_that_it_names(table):
    aboard = table.scene.troops[1] // 2
    table.choose("boat", player=3)
    assert table.scene.sailing[0].tolist() == [0, 0, 0, aboard]
    table.wait(60)
    assert (table.game.tiles()[:, 132:] == 1).any()


def test_without_a_grid_a_boat_that_names_nobody_sails_to_free_land(fresh):
    while not has(fresh.scene.sites[0], "coast", SITES).any():
        fresh.give("expand", ticks=20)
    fresh.give("retreat", ticks=25)
    aboard = fresh.scene.troops[1] // 2
    fresh.choose("boat")
    assert fresh.scene.sailing[0].tolist() == [aboard, 0, 0, 0] and not fresh.scene.landing.any()
    x, y = fresh.scene.unit_place[0, fresh.unit("Transport"), 2:]
    assert fresh.game.tiles()[y, x] == 0
    fresh.wait(60)
    assert fresh.game.tiles()[y, x] == 1


def test_without_a_grid_a_port_is_built_and_its_levels_count(table):
    table.choose("build_port", build="Port")
    table.wait(60)
    assert table.scene.ports.tolist() == [0, 1, 0, 0]
    table.give("upgrade", unit=table.unit("Port"))
    assert table.scene.ports.tolist() == [0, 2, 0, 0]


def test_a_recalled_boat_comes_home(table):
    table.give("boat", near=BEACH, ticks=10)
    table.give("recall_boat", unit=table.unit("Transport"))
    table.wait(60)
    assert table.unit("Transport") is None and not (table.game.tiles()[:, 132:] == 1).any()


def test_a_warship_needs_a_port_and_sails_where_it_is_sent(table):
    assert not table.scene.builds[0, BUILDS.index("Warship")]
    table.give("build_port", build="Port", near=HOMES[2], ticks=60)
    table.give("build_warship", build="Warship", near={"x": 120, "y": 20})
    details = table.give("move_warship", unit=table.unit("Warship"), near={"x": 120, "y": 80})
    assert table.unit("Warship") == 0
    assert table.scene.unit_place[0, 0, 2:].tolist() == [details["x"], details["y"]]


@pytest.mark.parametrize("bomb", BOMBS)
def test_bombs_need_a_silo_and_leave_fallout(table, bomb):
    assert not table.scene.builds[0, BUILDS.index(bomb)]
    table.give("build", build="Missile Silo", ticks=105)
    before = table.scene
    table.give("launch", build=bomb, near=HOMES[2])
    assert table.unit(bomb) is not None and not table.scene.builds[0, BUILDS.index(bomb)]
    table.wait(200)
    assert table.scene.fallout.any() and table.scene.land < before.land
    assert table.scene.tiles[3] < before.tiles[3]


def test_a_request_for_an_alliance_is_rejected(fresh):
    fresh.give("ally", player=2)
    assert fresh.tie("asked", 2) and fresh.tie("asks", 1, seat=1) and not fresh.may("ally", 2)
    fresh.give("reject", seat=1, player=1)
    assert not fresh.scene.ties.any()


def test_allies_cannot_attack_until_one_betrays(table):
    table.ally()
    assert table.tie("allied", 2) and not table.may("attack", 2)
    assert (table.scene.crop[0] == ALLIED).any()
    table.give("betray", player=2)
    assert table.scene.traitor.tolist() == [False, True, False, False] and table.may("attack", 2)


def test_an_alliance_is_extended_only_near_its_end(fresh):
    fresh.ally()
    assert not fresh.may("extend", 2)
    fresh.wait(2750)
    fresh.give("extend", player=2)
    assert fresh.tie("wants_extension", 1, seat=1) and not fresh.may("extend", 2)
    fresh.give("extend", seat=1, player=1, ticks=400)
    assert fresh.tie("allied", 2)


def test_an_alliance_counts_down_from_five_minutes_for_both(fresh):
    fresh.give("ally", player=2)
    assert not fresh.scene.expiry.any()
    fresh.give("ally", seat=1, player=1, ticks=100)
    left = 3000 - 100
    assert fresh.scene.expiry.tolist() == [[0, 0, left, 0], [0, left, 0, 0], [0] * 4]
    fresh.wait(left - 1)
    assert fresh.scene.expiry[0, 2] == 1 and fresh.tie("allied", 2)
    fresh.wait(2)
    assert not fresh.scene.expiry.any() and not fresh.tie("allied", 2)


def test_target_marks_a_player(fresh):
    fresh.give("target", player=3)
    assert fresh.tie("targeted", 3) and not fresh.may("target", 2)


@pytest.mark.parametrize("stock", ["gold", "troops"])
def test_gifts_go_to_allies(fresh, stock):
    assert not fresh.may(f"give_{stock}", 2)
    fresh.ally()
    gift = getattr(fresh.scene, stock)[1] / 2
    fresh.give(f"give_{stock}", player=2, ticks=2)
    after = getattr(fresh.scene, stock)
    assert after[2] - after[1] == pytest.approx(2 * gift, rel=0.01)
    assert not fresh.may(f"give_{stock}", 2)


def test_embargoes_start_and_stop(fresh):
    fresh.give("embargo", player=2)
    assert fresh.tie("embargoed", 2) and fresh.tie("embargoes", 1, seat=1)
    fresh.give("lift_embargo", player=2)
    assert not fresh.scene.ties.any() and not fresh.may("lift_all")
    fresh.give("embargo_all")
    assert fresh.tie("embargoed", 2) and fresh.tie("embargoed", 3) and not fresh.may("lift_all")
    fresh.wait(100)
    fresh.give("lift_all")
    assert not fresh.scene.ties.any()


@pytest.mark.parametrize(
    "order",
    [
        ("attack", {"player": 2}),
        ("attack", {"player": 99}),
        ("ally", {"player": -1}),
        ("ally", {"player": 1}),
        ("expand", {"share": 0.0}),
        ("expand", {"share": np.nan}),
        ("build", {"x": 20, "y": 44}),
        ("build", {"x": 84 + 192, "y": 36}),
        ("build", {"build": "Port", **HOMES[0]}),
        ("launch", {"build": "Atom Bomb", **HOMES[1]}),
        ("upgrade", {"unit": 0}),
        ("wait", {"order": 99}),
    ],
)
def test_an_order_that_is_not_allowed_gives_no_intent(fresh, orders, order):
    assert fresh.game.intents(orders(order, WAIT, WAIT)) == []


def draw(scene, seat, random):
    """An allowed order for a seat, with every kind that is open to it equally likely."""
    for number in random.permutation(len(ORDERS)):
        name, order = list(ORDERS.items())[number]
        rows = has(scene.may[seat], name) & (order.player or np.arange(len(scene.kind)) == 0)
        sites = has(scene.sites[seat], order.site, SITES) if order.site else [[True]]
        units = has(scene.unit_may[seat], name) if order.unit else [True]
        builds = scene.builds[seat] & np.isin(BUILDS, order.builds) if order.builds else [True]
        options = [np.argwhere(mask) for mask in (rows, sites, units, builds)]
        if all(map(len, options)):
            (row,), place, (unit,), (build,) = map(random.choice, options)
            y, x = place * BLOCK + BLOCK // 2
            return number, row, x, y, unit, build, random.uniform(0.1, 0.6)
    raise AssertionError("No order is allowed.")


def check_against_tiles(scene, tiles, land):
    assert (np.bincount(tiles.ravel(), minlength=len(scene.kind))[1:] == scene.tiles[1:]).all()
    height, width = (side // CELL for side in tiles.shape)
    owners, lands = (
        grid.reshape(height, CELL, width, CELL).swapaxes(1, 2).reshape(height, width, -1)
        for grid in (tiles, land)
    )
    expected = np.take_along_axis(owners, lands.argmax(-1)[..., None], -1)[..., 0]
    assert (scene.owner[:height, :width] == expected).all() and scene.owner.sum() == expected.sum()
    for seat, (x, y) in enumerate(scene.centre):
        own = tiles == seat + 1
        colours = np.where(has(scene.ties[seat], "allied", TIES), ALLIED, FOREIGN)
        colours[[0, seat + 1]] = FREE, OWN
        crop = np.pad(colours[tiles] * land, CROP // 2)[y : y + CROP, x : x + CROP]
        assert (scene.crop[seat] == crop).all()
        touching = np.pad(own, 1).astype(int)
        edges = touching[:-2, 1:-1] + touching[2:, 1:-1] + touching[1:-1, :-2] + touching[1:-1, 2:]
        border = np.bincount(tiles.ravel(), (edges * land * ~own).ravel(), len(scene.kind))
        assert (scene.border[seat] == border).all()
        if own.any():
            assert np.abs(np.argwhere(own).mean(0) - (y, x)).max() < 12
        else:
            assert scene.may[seat].sum() == 1 << ORDER["wait"] and not scene.sites[seat].any()


@pytest.mark.parametrize("seed, water_nukes", [(0, False), (1, True)])
def test_random_allowed_orders_keep_scenes_true_to_the_tiles(checkout, seed, water_nukes):
    humans, random = [True, False, True, True], np.random.default_rng(seed)
    overrides = {"startingGold": 20_000_000, "waterNukes": water_nukes}
    info = start_info(LobbySettings(bots=6, nations=2, overrides=overrides), seed, humans)
    given, lost = 0, 0
    with Simulation(info, seat_clients(humans), SceneSizes(16, 8, (66, 70))) as game:
        scene = game.place()
        for _ in range(80):
            drawn = [draw(scene, seat, random) for seat in range(len(humans))]
            orders = SeatOrders(*map(np.array, zip(*drawn, strict=True)))
            meant = np.count_nonzero(orders.order)
            given += meant
            lost += meant - len({intent["clientID"] for intent in game.intents(orders)})
            scene = game.spawn(orders) if scene.spawning else game.step(orders, 15)
            check_against_tiles(scene, game.tiles(), game.terrain() >= 128)
    assert given > 100 and lost <= 2
