"""Actions, views and reports, on scenes that are written out here."""

import jax
import numpy as np

from envs_bridged.openfront.simulation import scene_fields
from envs_native.openfront import base_env, maps
from envs_native.openfront.actions import ActionSpace
from envs_native.openfront.env import OpenFront
from envs_native.openfront.scene import BUILDS, ORDER, Scene, SeatOrders
from envs_native.openfront.terrain import coarsen

TERRAIN = coarsen(np.full((8, 8), maps.LAND, np.uint8))


def blank(seats):
    fields = scene_fields(seats, seats + 1, 1, (2, 2))
    return Scene(*(np.zeros(each.shape, each.dtype) for each in fields.values()))


def test_a_build_is_reported_if_it_is_ordered_and_affordable():
    cases = [
        ("build", "City", "City"),
        ("build", "Defense Post", "Defense Post"),
        ("build_port", "Port", "Port"),
        ("build_warship", "Warship", "Warship"),
        ("launch", "MIRV", "MIRV"),
        ("build", "Factory", None),  # This seat is short of gold.
        ("upgrade", "City", None),
        ("wait", "Factory", None),
    ]
    scene, zeros = blank(len(cases)), np.zeros(len(cases), np.int32)
    scene.builds[:] = True
    scene.builds[5, BUILDS.index("Factory")] = False
    kinds, builds = np.int32([(ORDER[kind], BUILDS.index(build)) for kind, build, _ in cases]).T
    built = jax.jit(base_env.built)(
        scene, SeatOrders(kinds, zeros, zeros, zeros, zeros, builds, zeros)
    )
    names = None, *OpenFront().spec.builds
    assert [names[each] for each in built.tolist()] == [expected for *_, expected in cases]


def test_secrets_are_the_mean_of_the_other_living_seats():
    env, scene = OpenFront(seats=4, rivals=1), blank(4)
    look = jax.jit(env.view)
    land = env.spec.secret_features.index("opponent_land")
    scene.land[...], scene.tiles[1:] = 100, (4, 9, 25, 0)  # As features: 0.4, 0.6, 1 and 0.
    scene.gold[4] = 1e6
    secrets = np.asarray(look(scene, TERRAIN).secrets)
    np.testing.assert_allclose(secrets[:3, 0, land], [0.8, 0.7, 0.5], rtol=1e-6)
    assert not secrets[..., env.spec.secret_features.index("opponent_gold")].any()
    scene.tiles[2:] = 0
    assert not look(scene, TERRAIN).secrets[0].any()


def test_a_bots_orders_become_actions_unless_the_masks_forbid_them():
    scene, zeros = blank(3), np.zeros(3, np.int32)
    scene.may[:2, 0] = 1 << ORDER["expand"]  # The third seat touches no free land.
    kinds = np.int32([ORDER["expand"], ORDER["wait"], ORDER["expand"]])
    orders = SeatOrders(kinds, *[zeros] * 5, np.full(3, 0.3, np.float32))
    state = base_env.OpenFrontState(*[None] * len(base_env.OpenFrontState._fields))._replace(
        start=base_env.GameStart(base_env.MapLevel(TERRAIN, None, None), None, None),
        scene=scene,
        orders=orders,
    )
    state = jax.tree.map(lambda leaf: leaf[None], state)
    action = jax.jit(OpenFront(seats=3, rivals=1).translate)(state, state)[0, :, 0]
    assert action[:, 0].tolist() == [ORDER["expand"], ORDER["wait"], -1]
    assert action[0, -1] == 3  # The nearest share is 0.35.


def test_a_pointer_names_a_neighbour_before_a_larger_stranger():
    fields = scene_fields(seats=1, rows=4, units=2, cells=(6, 10))
    scene = Scene(*(np.zeros(each.shape, each.dtype) for each in fields.values()))
    scene.land[...], scene.tiles[1:], scene.border[0, 2] = 1000, (100, 20, 500), 4
    space = ActionSpace(rivals=3, grid=True)
    assert jax.jit(space.outlook)(scene, TERRAIN, 0).rows.tolist() == [2, 3, 0]
    orders = jax.jit(space.decode)(scene, TERRAIN, np.array([[3, 3, 7, 6, 1, 4]]))
    assert [column.item() for column in orders] == [3, 3, 20, 12, 1, 1, 0.5]
