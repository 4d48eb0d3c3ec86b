"""Each verb's effect, as the engine's own state shows it. Prices are Red Alert's."""

import numpy as np
import pytest

from benchmarks.openra import world
from envs_bridged.openra import layout
from envs_bridged.openra.controls import random_action
from envs_bridged.openra.layout import Entity, Plane, Scalar, Verb

from .scene import Scene, at, health, hurt, legal

pytestmark = pytest.mark.usefixtures("hosted")


def cash(scene):
    return world.trait(scene.player.PlayerActor, "PlayerResources").Cash


def apart(cell, other):
    return (cell - other).Length


def test_waiting_changes_nothing():
    hashes = []
    for acts in (False, True):
        scene = Scene()
        if acts:
            scene.game.act(0, scene.raw.action(Verb.noop, units=[1], cell=5))
        hashes.append((scene.wait(50).scalars[Scalar.given], scene.game.match.SyncHash))
    assert hashes[0] == hashes[1] and hashes[0][0] == 0


def test_move_takes_only_the_chosen_units_and_stop_halts_them():
    scene = Scene()
    goer, stopper, stayer = (scene.add("1tnk") for _ in range(3))
    goal, was = scene.out(14), stayer.Location
    scene.order(Verb.move, goer, stopper, cell=goal)
    scene.order(Verb.stop, stopper)
    scene.wait(300)
    assert goer.Location == goal and stayer.Location == was
    assert stopper.IsIdle and apart(stopper.Location, goal) > 8


@pytest.mark.parametrize(("verb", "fights"), [("attack_move", True), ("move", False)])
def test_only_an_attack_move_stops_to_fight(verb, fights):
    scene = Scene()
    soldier, victim = scene.add("e1"), scene.add("medi", scene.out(9), seat=1)
    full = health(victim)
    scene.order(Verb[verb], soldier, cell=scene.out(20))
    scene.wait(250)
    assert (health(victim) < full) == fights


def test_attack_hits_its_target_alone():
    scene = Scene()
    tank = scene.add("1tnk")
    spared, target = (scene.add("powr", scene.out(cells), seat=1) for cells in (-4, 4))
    scene.order(Verb.attack, tank, target=target)
    scene.wait(150)
    assert health(target) < health(spared) == 40_000


def test_a_remembered_building_can_be_attacked():
    scene = Scene()
    target = scene.add("powr", scene.out(18), seat=1)
    scene.add("e1", scene.out(16)).Dispose()
    tank = scene.add("1tnk")
    assert not target.CanBeViewedByPlayer(scene.player)
    assert scene.raw.entities[scene.entity(target), Entity.remembered]
    scene.order(Verb.attack, tank, target=target)
    scene.wait(400)
    assert health(target) < 40_000


def test_guard_follows_its_ward():
    scene = Scene()
    tank, ward = scene.add("1tnk"), scene.add("harv", scene.out(14))
    scene.add("e1")
    scene.order(Verb.guard, tank, target=ward)
    scene.wait(300)
    assert apart(tank.Location, ward.Location) <= 3 < apart(tank.Location, scene.home)


def test_deploy_produce_cancel_place_repair_and_sell():
    scene = Scene()
    assert [verb.name for verb in Verb if scene.raw.order[verb]] == ["noop", "move", "deploy"]
    scene.order(Verb.deploy, *scene.own("mcv"))
    scene.wait(80)
    assert scene.own("fact") and not scene.own("mcv")

    scene.order(Verb.produce, item="powr")
    scene.wait(60)
    assert 4700 < cash(scene) < 5000
    scene.order(Verb.cancel, item="powr")
    scene.wait(200)
    assert cash(scene) == 5000 and not scene.raw.order[Verb.place]

    scene.ready("powr")
    site = scene.cell(np.flatnonzero(scene.raw.allowed("cell", Verb.place))[-1])
    scene.order(Verb.place, item="powr", cell=site)
    (plant,) = scene.own("powr")
    assert plant.Location == at(site.X - 1, site.Y - 1) and cash(scene) == 4700  # It is 2 by 3.

    assert not scene.wait(60).order[Verb.repair]
    hurt(plant, 3000)
    scene.wait(1)
    scene.order(Verb.repair, plant)
    scene.wait(300)
    assert health(plant) == 40_000 and (before := cash(scene)) < 4700

    scene.order(Verb.sell, plant)
    scene.wait(60)
    assert not scene.own("powr") and cash(scene) == before + 150


def test_harvest_goes_to_the_chosen_field():
    scene = Scene()
    harvester, ore = scene.add("harv"), world.trait(scene.world.WorldActor, "IResourceLayer")
    fields = map(scene.cell, np.flatnonzero(scene.raw.grid[..., Plane.ore]))
    field = min(fields, key=lambda cell: abs(apart(cell, scene.home) - 25))
    before = ore.GetResource(field).Density
    scene.order(Verb.harvest, harvester, cell=field)
    while harvester.Location != field and scene.game.match.Tick < 2000:
        scene.wait(6)
    scene.wait(60)
    assert ore.GetResource(field).Density < before
    assert world.trait(harvester, "Harvester").Fullness > 0


def test_new_units_go_to_the_rally_point():
    scene = Scene()
    scene.add("powr", scene.out(-5))
    scene.order(Verb.rally, scene.add("tent"), cell=(goal := scene.out(10)))
    scene.order(Verb.produce, item="e1")
    scene.wait(500)
    assert [soldier.Location for soldier in scene.own("e1")] == [goal]


def test_an_order_that_comes_too_late_is_not_counted_as_obeyed():
    scene = Scene()
    tank, yard = scene.add("1tnk"), scene.add("fact")
    move = scene.raw.action(Verb.move, units=[scene.entity(tank)], cell=5)
    produce = scene.raw.action(Verb.produce, item=scene.rules.kind("powr"))
    for action, actor in ((move, tank), (produce, yard)):
        assert legal(scene.raw, action)
        scene.game.act(0, action)
        actor.Dispose()
        scene.game.advance(12)
    assert [*scene.wait(1).scalars[[Scalar.given, Scalar.obeyed]]] == [2, 0]


def test_a_steady_base_obeys_every_order_to_produce_and_to_cancel():
    scene = Scene(startingcash="100000")
    for name in ("fact", "apwr", "proc", "tent", "weap", "dome", "apwr", "fix", "hpad", "atek"):
        scene.add(name)
    items = np.flatnonzero(scene.raw.allowed("item", Verb.produce))
    assert len(items) > 30
    for verb in (Verb.produce, Verb.cancel):
        for item in items:
            if scene.raw.allowed("item", verb)[item]:
                scene.order(verb, item=scene.rules.names[item])


def test_garbage_never_throws():
    scene, rng = Scene(cell=4, startingunits="heavy"), np.random.default_rng(0)
    for name in ("fact", "powr", "tent", "proc"):
        scene.add(name)
    odd = [-(2**31), -1, 0, 1, 2, 13, 14, 63, 64, 65, 66, 350, 351, 2**31 - 1, *range(3, 100, 7)]
    for _ in range(300):
        for _ in range(10):
            action = random_action(scene.raw, rng)
            columns = rng.choice([0, layout.ITEM, layout.TARGET, layout.CELL, *range(1, 9)], 3)
            action[columns] = rng.choice(odd, 3)
            if action[0] not in (Verb.sell, Verb.deploy):
                scene.game.act(0, action)
        scene.wait(3)
    given, obeyed, tick = scene.raw.scalars[[Scalar.given, Scalar.obeyed, Scalar.tick]]
    assert tick == 1 + 4 * 60 + 900 and 0 < obeyed < given


def test_what_the_masks_forbid_does_nothing():
    hashes = []
    for meddles in (False, True):
        scene = Scene()
        yard, kind = scene.add("fact"), scene.rules.kind
        enemy = scene.add("truk", yard.Location, seat=1)
        scene.wait(6)
        forbidden = [
            scene.raw.action(Verb.produce, item=kind("4tnk")),
            scene.raw.action(Verb.produce, item=0),
            scene.raw.action(Verb.place, item=kind("powr"), cell=scene.block(scene.home)),
            scene.raw.action(Verb.move, units=[0, scene.entity(enemy), 60], cell=5),
            scene.raw.action(Verb.sell, units=[scene.entity(enemy)]),
        ]
        for action in forbidden * meddles:
            scene.game.act(0, action)
        assert [*scene.wait(50).scalars[[Scalar.given, Scalar.obeyed]]] == [5 * meddles, 0]
        hashes.append(scene.game.match.SyncHash)
    assert hashes[0] == hashes[1]


def test_the_bots_orders_become_legal_actions():
    scene, verbs = Scene(128, 4, ("rush", "turtle"), startingunits="light"), []
    for _ in range(50):
        world.add(scene.game, 0, "e1")  # Enough for the bot to form a squad.
    for _ in range(100):
        scene.game.advance(24)
        action = scene.game.meant(0)
        assert action[0] < 0 or legal(scene.raw, action)
        verbs.append(action[0])
        scene.wait(0)
    assert {Verb.noop, Verb.deploy, Verb.produce, Verb.place, Verb.attack_move} <= {*verbs}, verbs
    assert verbs.count(-1) < 0.25 * np.count_nonzero(verbs)
