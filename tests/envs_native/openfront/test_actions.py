"""What a seat is offered and shown in one position, with and without a grid."""

from functools import partial

import jax
import numpy as np
import pytest

from envs_native.openfront import bots
from envs_native.openfront.actions import SHARES
from envs_native.openfront.env import OpenFront
from envs_native.openfront.formulas import CITY, PORT
from envs_native.openfront.scene import BUILDS, ORDER, ORDERS
from envs_native.openfront.to_scene import to_scene

from .positions import (
    BOT_ROW,
    NATION_ROW,
    PLAIN,
    SEATS,
    SPAWN,
    STRAIT,
    add_alliance,
    add_structure,
    halves,
    harbour_at,
    parted,
    position,
    step,
    unspawned,
)

ENVS = {grid: OpenFront(seats=SEATS, rivals=4, units=3, grid=grid) for grid in (False, True)}
VIEW = {grid: jax.jit(env.view) for grid, env in ENVS.items()}
DECODE = {grid: jax.jit(env.actions.decode) for grid, env in ENVS.items()}
ENCODE = {grid: jax.jit(env.actions.encode) for grid, env in ENVS.items()}
SCENE = jax.jit(partial(to_scene, seats=SEATS, units=3, crop=True))
SCRIPTED = jax.jit(bots.scripted)
OFFERED = {"wait", "expand", "attack", "retreat", "build", "upgrade", "boat", "recall_boat"}
OFFERED |= {"build_port", "ally", "reject", "extend", "betray"}


def busy(scale=1):
    """The first seat could give any order. It is at war with the second and allied to the third."""
    terrain, owner = parted(16, 80, scale), halves(1, NATION_ROW)
    owner[:4, :4] = 0
    owner[16:, :2], owner[16:, 2:4] = 2, 3
    owner[12, 20:] = 3  # The ally shares these blocks with the bot.
    owner[13:, 20:] = BOT_ROW
    board = position(owner, [50_000] * 5, [2 * 10**6], on=terrain)
    add_alliance(board, 1, 3, ticks=200)
    add_structure(board, CITY, 1, x=4 * scale, y=20 * scale)
    add_structure(board, CITY, NATION_ROW, x=92 * scale, y=20 * scale)
    board.armies.attacks[1, 2] = 5000
    board.ties.pending[2, 1], board.ties.asked[2, 1] = True, 80
    boat = (
        1000,
        NATION_ROW,
        harbour_at(terrain, 0, 40 * scale),
        harbour_at(terrain, 999, 0),
        60,
        999,
    )
    for table, value in zip(board.boats, boat, strict=True):
        table[1, 0] = value
    return board, terrain


def offers(view, spec):
    """The first seat's legal actions, as options by head. All take the middle share."""
    actions = [{}]
    for head in spec.heads:
        longer = []
        for action in actions:
            row = head.rows[action["order"]] if head.rows else None
            if row == -1:
                options = [0]
            elif head.name == "share":
                options = [SHARES.index(0.35)]
            else:
                mask = view.masks[head.name][0]
                options = np.flatnonzero(mask if row is None else mask[row]).tolist()
            longer += [action | {head.name: option} for option in options]
        actions = longer
    return [np.int32([[*action.values()], *[[0] * len(action)] * 2]) for action in actions]


def effects(order, idle, after, terrain):
    """By kind of order: whether the first seat's has done its work. `idle` is after a wait."""
    player, ties = order.player, after.ties
    bought = (after.bought - idle.bought)[1]
    stands = after.built.kind[2] > 0
    shore = after.land.owner[order.y // terrain.cell, order.x // terrain.cell]
    return {
        "wait": not after.fought[1],
        "expand": after.armies.tiles[1] > idle.armies.tiles[1],
        "attack": after.armies.attacks[1, player] > idle.armies.attacks[1, player],
        "retreat": after.armies.returns[1, player] > 0,
        "build": bought[order.build + 1] == 1 and stands,
        "build_port": bought[PORT] == 1 and stands,
        "upgrade": after.built.level[0] == 2,
        "boat": after.launched[1] == 1 and (after.boats.target[1, 1] == player or shore == 1),
        "recall_boat": after.boats.target[1, 0] == 1,
        "ally": ties.pending[1, player] or ties.ends[1, player] > idle.ties.ends[1, player],
        "reject": idle.ties.pending[2, 1] and not ties.pending[min(player, NATION_ROW), 1],
        "extend": ties.extending[1, player],
        "betray": ties.ends[1, player] == 0 < ties.pardon[1],
    }


@pytest.mark.parametrize(("grid", "scale"), [(True, 1), (False, 1), (False, 4)])
def test_each_offered_order_has_its_effect_and_encodes_to_its_action(grid, scale):
    board, terrain = busy(scale)
    scene = SCENE(board, terrain)
    view = jax.device_get(VIEW[grid](scene, terrain))
    assert not view.masks["build"][:, :, BUILDS.index("Factory") : BUILDS.index("Port")].any()
    seen, idle = set(), None
    for action in offers(view, ENVS[grid].spec):  # The first is to wait.
        given = jax.device_get(DECODE[grid](scene, terrain, action))
        order = jax.tree.map(lambda column: column[0], given)
        name = list(ORDERS)[order.order]
        after = step(board, given, terrain)
        idle = idle or after
        if grid and name == "boat":
            assert after.launched[1] == 1, order
        else:
            assert effects(order, idle, after, terrain)[name], (name, order)
        encoded, legal = jax.device_get(ENCODE[grid](scene, terrain, given))
        assert legal[0] and encoded[0].tolist() == action[0].tolist(), name
        seen.add(name)
    assert seen == OFFERED


@pytest.mark.parametrize(("tick", "targets"), [(100, {0, NATION_ROW, BOT_ROW}), (40, {0, BOT_ROW})])
def test_without_a_grid_a_boat_can_name_only_those_who_may_be_attacked(tick, targets):
    board, terrain = busy()
    board.land.owner[0, 20:] = board.land.rival[0, 20:] = 0  # In the nation's blocks.
    scene = SCENE(board._replace(tick=np.int32(tick)), terrain)
    actions = offers(jax.device_get(VIEW[False](scene, terrain)), ENVS[False].spec)
    boats = [action for action in actions if action[0, 0] == ORDER["boat"]]
    assert {int(DECODE[False](scene, terrain, boat).player[0]) for boat in boats} == targets


def test_without_water_or_gold_nothing_that_needs_them_is_offered():
    for gold, expected in ((0, set()), (10**6, {"build"})):
        scene = SCENE(position(halves(1, 2), [9000], [gold]), PLAIN)
        offered = np.flatnonzero(VIEW[False](scene, PLAIN).masks["order"][0])
        assert {list(ORDERS)[order] for order in offered} == {"wait", "attack", "ally"} | expected


def spawn(grid, on, **options):
    board, heads = unspawned(), ENVS[grid].spec.heads
    options["order"] = ORDER["spawn"]
    action = np.int32([[options.get(head.name, 0) for head in heads]] * SEATS)
    scene = SCENE(board, on)
    assert np.flatnonzero(VIEW[grid](scene, on).masks["order"][0]).tolist() == [ORDER["spawn"]]
    return SPAWN(board, on, DECODE[grid](scene, on, action))


def test_without_a_grid_the_seats_spawn_apart_and_on_land():
    board = jax.device_get(spawn(False, STRAIT))
    assert board.armies.tiles[1:4].tolist() == [52] * 3
    assert len({tuple(home) for home in board.home[1:4]}) == 3


def test_the_crop_and_the_grid_show_a_spawn_where_it_is():
    board, spec = spawn(True, PLAIN, cell=3 * 12 + 5), ENVS[True].spec
    view = jax.device_get(VIEW[True](SCENE(board, PLAIN), PLAIN))
    assert view.tiles is None
    assert np.argwhere(view.grid[0, ..., spec.grid_features.index("own")]).tolist() == [[3, 5]]
    crop = view.crop[0, ..., spec.crop_features.index("own")]
    assert crop[28:36, 28:36].all() and crop.sum() == 255 * 64


def test_a_position_looks_about_the_same_on_a_map_twice_as_wide():
    """But for the features that are there to tell its size."""
    spec, seen = ENVS[False].spec, []
    for scale in (4, 8):
        board, terrain = busy(scale)
        army, cap = board.armies, np.asarray(SCENE(board, terrain).cap)
        army.troops[:] = cap / 2
        army.attacks[1, 2], board.boats.troops[1, 0] = cap[1] / 10, cap[1] / 20
        view = jax.device_get(VIEW[False](SCENE(board, terrain), terrain))
        features = dict(zip(spec.seat_features, view.seats[0, 0], strict=True))
        entities = zip(spec.entity_features, view.entities[0].T, strict=True)
        seen.append(features | {f"their {name}": values for name, values in entities})
    differ = {name for name in seen[0] if np.max(abs(seen[0][name] - seen[1][name])) > 0.2}
    sizes = {"map_size", "tiles", "troops", "free_border", "free_tiles"}
    sizes |= {"their density", "their conquest"}  # Troops grow more slowly than land.
    assert "map_size" in differ
    assert differ <= sizes
    assert seen[0]["their by_sea"].max() > 0.1


def scripted(board, terrain, steps):
    for _ in range(steps):
        given = jax.tree.map(np.array, SCRIPTED(SCENE(board, terrain), terrain))
        given.order[1:] = ORDER["wait"]
        board = step(board, given, terrain)
    return board


def test_scripted_sails_to_free_land():
    board = scripted(position(halves(1, 0), [200_000], on=STRAIT), STRAIT, steps=10)
    assert board.launched[1] > 0
    assert board.armies.tiles[1] > 16 * 96 + 100


@pytest.mark.parametrize("partner", [False, True])
def test_scripted_builds_a_port_if_another_player_has_one(partner):
    board = position(halves(1, 2), gold=[10**6], on=STRAIT)
    add_structure(board, CITY, 1, x=4, y=4)
    if partner:
        add_structure(board, PORT, 2, x=80, y=50, harbour=harbour_at(STRAIT, 80, 50))
    assert scripted(board, STRAIT, steps=1).bought[1, PORT] == partner
