"""What an observation holds, against the engine's own state."""

import os
import struct

import numpy as np
import pytest

from benchmarks.openra import world
from envs_bridged.openra import catalogue, runtime
from envs_bridged.openra.game import OpenRAGame
from envs_bridged.openra.layout import Entity, Plane, Scalar, Side, Stock, Verb

from . import recorder
from .scene import Scene, at, health, hurt

pytestmark = pytest.mark.usefixtures("hosted")
SECRETS = [Scalar.rival_assets, Scalar.rival_army, Scalar.rival_cash]


def rows(scene, side, remembered=False):
    entities = scene.raw.entities
    chosen = (entities[:, Entity.side] == side) & (entities[:, Entity.remembered] == remembered)
    return {int(row[Entity.id]): row for row in entities[chosen]}


def seen(cell, scene):
    return scene.player.Shroud.IsVisible(cell)


def assert_same_but_for_secrets(before, after):
    after.scalars[SECRETS] = before.scalars[SECRETS]
    np.testing.assert_equal(after._asdict(), before._asdict())


def test_through_a_game_the_entities_are_what_the_player_can_see():
    scene = Scene(256, 4, ("rush", "normal"), startingunits="heavy", startingcash="10000")
    seen, hidden, remembered = set(), 0, 0
    for step in range(150):
        if step % 50 == 25:
            scene.raid()
        scene.wait(24)
        theirs = [a for a in world.actors(scene.game, 1) if a.Info.Name in scene.rules.names]
        visible = [a for a in theirs if a.CanBeViewedByPlayer(scene.player) and not a.IsDead]
        shown = rows(scene, Side.enemy)
        assert {n for n, row in shown.items() if row[Entity.kind]} == {a.ActorID for a in visible}
        for actor in visible:
            row, place = shown[actor.ActorID], actor.CenterPosition
            x, y = place.X / 1024 - scene.bounds.Left, place.Y / 1024 - scene.bounds.Top
            share = health(actor) / world.trait(actor, "IHealth").MaxHP
            assert scene.rules.names[int(row[Entity.kind])] == actor.Info.Name
            np.testing.assert_allclose(row[Entity.x :], [x, y, share, 0, 0, x, y], rtol=1e-6)
        memories = rows(scene, Side.enemy, remembered=True)
        assert all(scene.rules.table["building"][int(r[Entity.kind])] for r in memories.values())
        seen |= {*shown}
        hidden, remembered = hidden + len(theirs) - len(visible), remembered + len(memories)
    assert len(seen) > 5 and hidden > 1000 and remembered > 10

    fresh = OpenRAGame(
        scene.game.match, scene.sizes
    )  # It scans the map, where the old one kept count.
    old, new = scene.raw.grid, fresh.observe(0).grid
    kept = [plane for plane in Plane if plane.name not in ("stale", "ore", "land", "reachable")]
    np.testing.assert_equal(old[..., kept], new[..., kept])
    in_sight = new[..., Plane.visible] == 255
    assert new[in_sight, Plane.ore].any() and (old[..., Plane.ore] != new[..., Plane.ore]).any()
    np.testing.assert_equal(old[in_sight, Plane.ore], new[in_sight, Plane.ore])


def test_the_grid_is_the_engines_shroud_and_ore_cell_by_cell():
    scene = Scene()
    scene.add("proc")
    scene.order(Verb.move, scene.add("jeep"), cell=scene.out(30))
    grid, shroud = scene.wait(600).grid.reshape(-1, len(Plane)), scene.player.Shroud
    ore, cells = world.trait(scene.world.WorldActor, "IResourceLayer"), range(len(grid))
    truth = np.array(
        [
            (shroud.IsExplored(cell), shroud.IsVisible(cell), ore.GetResource(cell).Density)
            for cell in map(scene.cell, cells)
        ]
    )
    explored, visible = truth.T[:2] > 0
    assert 0 < visible.sum() < explored.sum() == scene.raw.scalars[Scalar.explored] < len(grid)
    np.testing.assert_equal(grid[:, [Plane.explored, Plane.visible]], 255 * truth[:, :2])
    np.testing.assert_equal(grid[visible, Plane.ore], 255 * truth[visible, 2] // 12)


def test_what_happens_under_the_fog_changes_only_the_critics_scalars():
    sights = []
    for meddles in (False, True):
        scene = Scene(cell=4)
        scene.add("fact"), scene.add("1tnk")
        scout = scene.add("jeep", far := scene.out(30))
        doomed, harmed = (scene.add("powr", far, seat=1) for _ in range(2))
        walker = scene.add("harv", far, seat=1)
        scout.Dispose()
        scene.add("powr")
        scene.ready("brik")  # Walls may stand far out, where there is fog.
        assert len(rows(scene, Side.enemy, remembered=True)) == 2 and scene.entity(walker) is None
        if meddles:
            hurt(harmed, 20_000), hurt(doomed, 10**6), walker.Dispose()
            for name in ("3tnk", "tsla", "e1"):
                world.add(scene.game, 1, name, far)
            fogged = (c for c in world.sites(scene.game, "truk", scene.home) if not seen(c, scene))
            world.add(scene.game, 1, "truk", next(fogged))
            ore = world.trait(scene.world.WorldActor, "IResourceLayer")
            for cell in scene.world.Map.FindTilesInCircle(scene.rival.HomeLocation, 20):
                ore.ClearResources(cell)
        scene.wait(30)
        sights.append(scene.copy())
    assert doomed.IsDead and (sights[0].scalars != sights[1].scalars).any()
    assert_same_but_for_secrets(*sights)

    scene.add("jeep", doomed.Location)
    assert scene.entity(doomed) is None
    assert scene.raw.entities[scene.entity(harmed), Entity.health] <= 0.5


def test_a_building_is_remembered_as_it_was_last_seen():
    scene = Scene(cell=4)
    scout = scene.add("truk", far := scene.out(30))
    hurt(plant := scene.add("powr", far, seat=1), 30_000)
    scene.wait(2), scout.Dispose(), scene.wait(30)
    assert rows(scene, Side.enemy, remembered=True)[plant.ActorID][Entity.health] == 0.25


def test_an_enemy_building_tells_which_start_is_the_rivals():
    scene = Scene(cell=4, area="doubles")
    scene.add("truk", theirs := scene.rival.HomeLocation), scene.add("powr", seat=1)
    marked = scene.wait(2).scalars[[Scalar.rival_x, Scalar.rival_y]]
    assert marked.tolist() == [theirs.X - scene.bounds.Left, theirs.Y - scene.bounds.Top]


def test_a_cloaked_enemy_in_plain_sight_is_not_shown():
    scene = Scene()
    scene.add("fact"), scene.add("powr"), scene.ready("powr")
    sites = scene.raw.allowed("cell", Verb.place).copy()
    thief = scene.add("thf", scene.cell(np.flatnonzero(sites)[sites.sum() // 2]), seat=1)
    assert (scene.raw.allowed("cell", Verb.place) != sites).any()  # Until it is cloaked.
    np.testing.assert_equal(scene.wait(300).allowed("cell", Verb.place), sites)
    assert scene.player.Shroud.IsVisible(thief.Location) and not rows(scene, Side.enemy)
    assert not scene.raw.grid[..., Plane.enemy_units].any()


def test_a_disguised_spy_is_not_shown():
    scene = Scene(cell=4)
    spy, model = scene.add("spy", scene.out(3), seat=1), scene.add("medi")
    assert scene.entity(spy)
    order = world.net("Order")("Disguise", spy, world.net("Target").FromActor(model), False)
    spy.ResolveOrder(order)
    assert not scene.wait(2).grid[..., Plane.enemy_units].any() and not scene.entity(spy)


@pytest.mark.parametrize("edge", [None, (-1, 0), (0, -1), (0, 1)])
def test_the_placement_mask_is_the_engines_on_every_cell_in_sight(edge):
    scene = Scene(startingcash="100000")
    world_, land = scene.world, np.flatnonzero(scene.raw.grid[..., Plane.reachable])
    near = edge and scene.cell(land[np.dot(edge, np.divmod(land, scene.sizes.columns)).argmax()])
    for name in ("fact", "apwr", "proc", "tent", "apwr", "1tnk"):
        scene.add(name, near)
    for name in ("powr", "weap", "pbox", "brik"):
        scene.ready(name)
        rules = world_.Map.Rules.Actors[name]
        building = rules.TraitInfo[world.net("BuildingInfo")]()
        mask, size = scene.raw.allowed("cell", Verb.place), building.Dimensions
        fits = world.net("BuildingUtils").CanPlaceBuilding
        truth = [
            fits(world_, site, rules, building, None)
            and building.IsCloseEnoughToBase(world_, scene.player, rules, site)
            and all(seen(tile, scene) for tile in building.Tiles(site))
            for cell in map(scene.cell, range(len(mask)))
            for site in [at(cell.X - size.X // 2, cell.Y - size.Y // 2)]
        ]
        np.testing.assert_equal(np.flatnonzero(mask), np.flatnonzero(truth), name)
        scene.order(Verb.cancel, item=name)


def test_past_the_capacity_the_least_important_go_and_are_counted():
    scene = Scene(entities=4)
    for name in ("silo", "e1", "powr", "1tnk", "e1"):
        scene.add(name)
    kinds = scene.raw.entities[1:, Entity.kind].astype(int)
    assert [scene.rules.names[kind] for kind in kinds] == ["mcv", "e1", "1tnk"]
    assert (scene.raw.scalars[Scalar.dropped], scene.raw.stock[:, Stock.owned].sum()) == (3, 6)


def hash_after(seed):
    scene = Scene(cell=4, bots=("rush", "normal"), seed=seed)
    scene.wait(1000)
    return scene.game.match.SyncHash


def test_a_seed_decides_the_game_across_resets_and_processes():
    first, other, again = map(hash_after, (1, 2, 1))
    assert first == again == runtime.apart(hash_after, 1) != other


def frames_of_a_rising_plant():
    return Scene().world.Map.Sequences.GetSequence("powr", "make").Length


def test_real_art_is_used_when_it_is_there(tmp_path):
    frames, pixel = 5, b"\x81\x01\x80"  # In Westwood's compression: one byte, and the end.
    ends = 14 + 8 * (frames + 2) + len(pixel) * np.arange(frames + 1)
    table = [*(int(start) | 0x80 << 24 for start in ends[:-1]), int(ends[-1]), 0]
    art = struct.pack(f"<H4xHH4x{len(table)}Q", frames, 1, 1, *table) + pixel * frames
    (folder := tmp_path / "my art" / "Content" / "ra" / "v2").mkdir(parents=True)
    (folder / "powrmake.shp").write_bytes(art)
    assert frames_of_a_rising_plant() != frames
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "OPENRA_SUPPORT_DIR", str(tmp_path / "my art"))
        patch.setitem(os.environ, "XDG_CACHE_HOME", str(tmp_path))
        assert runtime.apart(frames_of_a_rising_plant) == frames


def test_the_trace_is_what_the_engine_says():
    """Another release plays another game. It must have the same kinds, for a policy to fit both."""
    recorded, rules = recorder.load().catalogue, catalogue.load("ra")
    for part in ("names", "queues", "bots"):
        assert getattr(rules, part) == getattr(recorded, part)
    if rules.version == recorded.version:
        with np.load(recorder.FILE) as file:
            np.testing.assert_equal(dict(file), recorder.record(), recorder.__doc__)
