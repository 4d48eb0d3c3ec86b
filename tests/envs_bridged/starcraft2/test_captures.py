"""Features of real captures. The expected values were measured from the files by other code."""

import numpy as np
import pytest

from benchmarks import starcraft2_features as benchmark
from envs_bridged.starcraft2 import builds, features, planes, tables, units

# Size, playable area, own base, enemy start, units and snapshots, pathable and placeable, tables.
TRUTH = {
    "KairosJunctionLE": (
        (152, 168), (16, 14, 136, 154), (31.5, 140.5), (120.5, 27.5),
        (177, 154), (12240, 11639), (2005, 4119),
    ),
    "KingsCoveLE": (
        (176, 176), (12, 6, 164, 154), (144.5, 24.5), (31.5, 135.5),
        (193, 170), (13362, 12628), (2005, 4119),
    ),
    "NewRepugnancyLE": (
        (184, 144), (16, 8, 168, 128), (151.5, 109.5), (32.5, 26.5),
        (177, 154), (12112, 11415), (2005, 4119),
    ),
    "AncientCisternAIE": (
        (160, 176), (14, 12, 146, 158), (128.5, 143.5), (31.5, 26.5),
        (181, 158), (12815, 11900), (2057, 4640),
    ),
}  # fmt: skip


def named(game_data, view):
    """The columns of the entities and the planes, and the scalars, by name."""
    names = game_data.tables
    return (
        dict(zip(units.names(names), view["entities"][1:].T, strict=True)),
        dict(zip(planes.names(names), np.moveaxis(view["grid"], -1, 0), strict=True)),
        dict(zip(features.seat_names(names), view["seats"][0], strict=True)),
    )


def counted(value, scale):
    return round(np.expm1(scale * value))


@pytest.mark.parametrize("name", TRUTH)
def test_the_first_observation_of_each_map(capture, game_data, observed, name):
    size, area, home, away, (count, snapshots), cells, lengths = TRUTH[name]
    own, view = observed(name=name)
    entity, plane, scalar = named(game_data, view)
    (x, y), there = map(int, home), (int(away[1]), int(away[0]))

    data, info = capture("data", name), capture("game_info", name)
    assert (len(data.units), len(data.abilities)) == lengths
    assert not info.options.raw_crop_to_playable_area
    assert view["grid"].shape[:2] == size[::-1] and plane["map"].all()
    rows, columns = np.nonzero(view["mask/location"].reshape(size[::-1]))
    assert (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) == area
    assert tuple(np.count_nonzero(plane[key]) for key in ("pathable", "placeable")) == cells
    assert plane["pathable"][there] and plane["placeable"][there] and plane["rival_start"][there]
    assert (plane["placeable"][y, x], plane["pathable"][y, x], plane["height"][y, x]) == (
        255,
        0,
        223,
    )
    assert not plane["rival_start"][y, x]
    assert (plane["pathable"][y - 2 : y + 3, x - 2 : x + 3] == 0).sum() == 21  # The order of bits.
    assert (plane["visible"][y, x], plane["visible"][::-1][y, x]) == (255, 0)  # And of rows.
    assert np.count_nonzero(plane["visible"]) == 446 and not plane["creep"].any()
    assert plane["own"][y, x] and not plane["enemy"].any()

    assert tuple(own.home) == home and (own.player, own.race) == (1, 1)
    assert view["present"].sum() == 1 + count and entity["display/snapshot"].sum() == snapshots
    assert (entity["kind/SCV"].sum(), entity["kind/CommandCenter"].sum()) == (12, 1)
    assert sorted(own.shown.field("unit_type")[:13]) == [18, *[45] * 12]
    assert [entity[f"side/{side}"].sum() for side in units.SIDES] == [13, 0, count - 13]
    assert not entity["health"][entity["display/snapshot"] > 0].any()
    assert (entity["health_share"][:13] == 1).all()
    assert view["mask/units"].sum() == 13 == (view["owner"][1:] == 0).sum()
    money = [counted(scalar[key], 4) for key in ("minerals", "food_used", "food_cap")]
    assert money == [50, 12, 15] and scalar["time"] == 0 and scalar["race/terran"] == 1

    tags = [unit.tag for unit in capture("observation", name).observation.raw_data.units]
    assert min(tags) > 2**32 and sorted(own.shown.tags.tolist()) == sorted(tags)
    hall = next(
        u for u in capture("observation", name).observation.raw_data.units if u.unit_type == 18
    )
    assert hall.pos.z == pytest.approx(-16 + 32 * 223 / 255, abs=0.05)


def test_a_running_game(capture, game_data, observed):
    """It has no `game_info`, so it gets an empty map of its size."""
    response, info = capture("observation", "obs_data1"), capture("game_info")
    start, state = info.start_raw, response.observation
    start.map_size.x = start.map_size.y = 184
    info.player_info[0].race_actual = 3
    for image in (start.pathing_grid, start.placement_grid, start.terrain_height):
        image.CopyFrom(state.raw_data.map_state.creep)
    own, view = observed(state, info=info)
    entity, plane, scalar = named(game_data, view)

    assert state.game_loop == 849 and scalar["time"] == pytest.approx(849 / 22.4 / 60 / 20)
    assert [counted(scalar[key], 4) for key in ("minerals", "food_used", "food_cap")] == [
        125,
        15,
        23,
    ]
    kinds = [entity[f"kind/{name}"].sum() for name in ("Probe", "Nexus", "Pylon")]
    assert kinds == [14, 1, 1] and sorted(own.shown.field("unit_type")[:16]) == [59, 60, *[84] * 14]
    assert (view["present"][1:].sum(), entity["side/neutral"].sum()) == (166, 150)
    assert counted(scalar["count/Probe"], 2) == 14 and scalar["race/protoss"] == 1
    assert state.raw_data.map_state.creep.bits_per_pixel == 8 and plane["creep"].shape == (184, 184)
    assert plane["powered"][39, 132] and plane["powered"][39, 137] and not plane["powered"][39, 139]
    assert (plane["visible"][plane["own"] > 0] == 255).all()  # This build's rows go from the top.
    assert not plane["visible"][::-1][plane["own"] > 0].any()
    assert plane["pathable"].all() and not plane["placeable"].any()  # Its 0 is for open ground.
    layers = state.feature_layer_data.renders
    assert layers.unit_type.bits_per_pixel == 32 and planes.unpack(layers.unit_type).shape == (
        128,
        128,
    )
    assert len(response.actions) == 3

    nexus = entity["kind/Nexus"].argmax()  # It has two probes queued, and is being hurried.
    assert (entity["orders"][nexus], entity["order_progress"][nexus]) == pytest.approx(
        (0.5, 0.3603), abs=1e-4
    )
    for code, table, name in (
        ("order", "commands", "Probe@NexusTrain.0"),
        ("next_order", "commands", "Probe@NexusTrain.0"),
        ("buff", "buffs", "ChronoBoostEnergyCost"),
    ):
        high, low = divmod(game_data.tables[table].index(name), units.BASE)
        assert entity[f"{code}_a/{high}"][nexus] == entity[f"{code}_b/{low}"][nexus] == 1


def test_the_scalars_tell_which_commands_own_units_are_carrying_out(capture, game_data, observed):
    def busy(state):
        scalar = named(game_data, observed(state)[1])[2]
        names = (key for key, value in scalar.items() if value and key.startswith("unit_order/"))
        return {name.partition("/")[2].partition("@")[0] for name in names}

    state = capture("observation").observation
    assert busy(state) == {"none", "HarvestGather"}  # The command center is idle.
    state.raw_data.units.add(tag=1, owner=1, unit_type=45, orders=[{"ability_id": 321}, {}])
    state.raw_data.units[-1].orders[1].ability_id = 328  # A factory, which is only queued.
    state.raw_data.units.add(tag=2, owner=2, alliance="Enemy", orders=[{"ability_id": 23}])
    assert busy(state) == {"none", "HarvestGather", "Barracks"}
    state = capture("observation", "obs_data1").observation  # It has 16, 298, 299 and 1006.
    state.raw_data.map_state.CopyFrom(capture("observation").observation.raw_data.map_state)
    assert busy(state) == {"none", "Move", "HarvestGather", "HarvestReturn", "Probe"}


def test_effects_are_drawn_where_they_are(capture, game_data, observed):
    state = capture("observation").observation
    state.raw_data.effects.add(effect_id=1, pos=[{"x": 50, "y": 70}], radius=1.5, alliance="Enemy")
    state.raw_data.effects.add(effect_id=12, pos=[{"x": 0.5, "y": y} for y in (9.5, 167.5)])
    state.raw_data.effects.add(effect_id=99, pos=[{"x": 90.5, "y": 20.5}], radius=1)
    plane = named(game_data, observed(state)[1])[1]
    storm = [[69, 49], [69, 50], [70, 49], [70, 50]]  # The next cells are 1.58 away.
    assert np.argwhere(plane["effect/PsiStormPersistent"]).tolist() == storm
    assert np.argwhere(plane["enemy_effect"]).tolist() == storm
    assert np.argwhere(plane["effect/LurkerMP"]).tolist() == [[9, 0], [167, 0]]
    assert np.count_nonzero(plane["effect/none"]) == 5


@pytest.mark.parametrize("cell", [1, 4])
def test_a_disc_holds_the_blocks_whose_middles_it_covers(capture, game_data, observed, cell):
    rng, state = np.random.default_rng(cell), capture("observation").observation
    own, _ = observed(state, cell=cell)
    for number in range(200):  # Some lie past the map's edge, and half have middles on their rim.
        drawn = rng.uniform([-10, -10, 3], [180, 180, 14]).astype(np.float32)
        x, y, radius = (np.round(2 * drawn) / 2 if number % 2 else drawn).tolist()
        del state.raw_data.effects[:]
        state.raw_data.effects.add(effect_id=1, pos=[{"x": x, "y": y}], radius=radius)
        plane = named(game_data, own.observe(state))[1]["effect/PsiStormPersistent"]
        down, across = (np.indices(plane.shape) + 0.5) * cell
        np.testing.assert_array_equal(plane > 0, (across - x) ** 2 + (down - y) ** 2 <= radius**2)


def test_blocks_hold_the_most_of_their_cells(observed, game_data):
    fine, coarse = (named(game_data, observed(cell=cell)[1])[1] for cell in (1, 5))
    for name in ("map", "pathable", "height", "visible", "own", "neutral"):
        blocks = np.pad(fine[name], ((0, 2), (0, 3))).reshape(34, 5, 31, 5)
        np.testing.assert_array_equal(coarse[name], blocks.max(axis=(1, 3)))


def test_a_limit_keeps_own_and_enemy_units_and_a_blank_unit_is_nobodys(
    capture, game_data, observed
):
    state = capture("observation").observation
    state.raw_data.units.add()
    state.raw_data.units.add(tag=2**63 + 5, owner=2, alliance="Enemy", unit_type=9999)
    state.raw_data.units.add(tag=7, owner=2, alliance="Enemy", unit_type=76, display_type="Hidden")
    own, view = observed(state, entities=16)
    entity, _, scalar = named(game_data, view)
    assert [entity[f"side/{side}"].sum() for side in units.SIDES] == [13, 2, 1]
    assert own.shown.tags[13] == 2**63 + 5 and scalar["seen/DarkTemplar"] == 1
    assert view["mask/target"].ravel().tolist() == [False, *[True] * 14, False, True]
    assert (view["stats/entities_dropped"], view["stats/units_unknown"]) == (180 - 16, 1)


def test_a_player_with_no_units_can_only_wait(capture, observed):
    state = capture("observation").observation
    del state.raw_data.units[:]
    assert np.flatnonzero(observed(state)[1]["mask/type"]).tolist() == [0]


@pytest.mark.parametrize(("race", "worker"), [(1, "SCV"), (2, "Drone"), (3, "Probe")])
def test_a_race_may_train_only_its_own(capture, game_data, observed, race, worker):
    info = capture("game_info")
    info.player_info[0].race_actual = race
    allowed = np.array(game_data.tables["commands"])[observed(info=info)[1]["mask/type"][:, 0]]
    buttons = {name.partition("@")[0] for name in allowed if "Hallucination" not in name}
    assert buttons & {"SCV", "Drone", "Probe"} == {worker} and {"Attack", "Smart"} <= buttons


def test_stored_names_find_their_ids_in_another_patch(capture, game_data):
    data = capture("data")
    marine, zealot, attack, move = data.units[48], data.units[73], *data.abilities[3674:3795:120]
    marine.name, zealot.name = zealot.name, marine.name
    attack.ability_id, move.ability_id = move.ability_id, attack.ability_id
    data.units[51].name, data.abilities[3755].available = "Pillager", False
    names, patched = game_data.tables, tables.GameData(game_data.tables, data)
    assert [names["units"][patched.kind[k]] for k in (48, 73, 51)] == ["Zealot", "Marine", "none"]
    assert patched.commands[names["commands"].index("Attack@GeneralAttack.0:unit")].ability == 3794
    assert patched.missing() == ["Marauder", "ChronoBoostEnergyCost@ChronoBoostEnergyCost.0:unit"]
    assert not game_data.missing()


def test_the_captured_patches_differ_by_one_research(capture, game_data):
    later = tables.GameData(game_data.tables, capture("data", "AncientCisternAIE"))
    assert later.missing() == ["ResearchGhostEnergyUpgrade@GhostAcademyResearch.1"]


@pytest.mark.parametrize("name", ["KairosJunctionLE", "AncientCisternAIE"])
def test_the_tables_hold_every_build_and_fit_their_codes(capture, name):
    names = tables.derive(capture("data", name))
    assert {*builds.UNITS, "Larva", "Egg", "MULE", "SiegeTankSieged"} <= set(names["units"])
    assert max(len(names["commands"]), len(names["buffs"])) <= units.BASE**2


def test_builds_count_once_from_home_towards_the_rival(capture, observed):
    first, state = (capture("observation").observation for _ in range(2))
    state.game_loop, new = 50, state.raw_data.units.add
    new(tag=1, owner=1, unit_type=21, pos={"x": 37.5, "y": 130.5}, build_progress=0.1)
    new(tag=2, owner=1, unit_type=48, is_hallucination=True)
    new(owner=1, unit_type=27, display_type="Placeholder")
    new(tag=3, owner=2, unit_type=28, alliance="Enemy")
    next(unit for unit in state.raw_data.units if unit.unit_type == 18).unit_type = 132
    state.raw_data.player.upgrade_ids.append(15)
    own = observed(first)[0]
    own.observe(state), own.observe(state)
    assert sorted((name, *place) for name, place, _ in own.build_tracker.builds) == [
        ("Barracks", 6, 10),  # Home is at 31, 140, and the rival at 120, 27.
        ("OrbitalCommand", 0, 0),
        ("Stimpack", 0, 0),
    ]


def test_only_a_spine_crawler_nearer_the_rival_counts(capture, observed):
    state = capture("observation").observation
    own = observed(state)[0]
    state.game_loop = 50
    for tag, (x, y) in enumerate([(36, 134), (70, 90), (110, 30)], 1):
        state.raw_data.units.add(tag=tag, owner=1, unit_type=98, pos={"x": x, "y": y})
    own.observe(state)
    state.raw_data.units[-3].pos.x = state.raw_data.units[-3].pos.y = 30  # It has walked away.
    own.observe(state)
    assert [(name, *place) for name, place, _ in own.build_tracker.builds] == [
        ("SpineCrawler", 110 - 31, 140 - 30)
    ]


def test_the_benchmark_fills_the_observation(capture_dir, capsys):
    assert benchmark.main([f"data={capture_dir}", "samples=2", "units=300"]) == 0
    assert "Features of 300 units" in capsys.readouterr().out
