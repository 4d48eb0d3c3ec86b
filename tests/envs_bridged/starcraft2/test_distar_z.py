"""Files in DI-star's Z format. Its numbers are from its source, and the places from captures."""

import json

import numpy as np
import pytest

from envs_bridged.starcraft2 import distar_z
from rtsjax import make
from rtsjax.base.errors import UserError
from rtsjax.goals import strategies, wrapper
from rtsjax.goals.config import Goals

# Kairos Junction's playable area goes from x 16 and y 154 down. Its starts, at 31.5, 140.5 and at
# 120.5, 27.5, are therefore in column 15 of row 13 and in column 104 of row 126.
TOP, BOTTOM = str(15 + 160 * 13), str(104 + 160 * 126)
POOL, ZERGLING, SPEED, SPINE, TECH_LAB = 38, 173, 120, 39, 46  # In an order.
SET = [34, 113, 166]  # The pool, zergling speed and zerglings.
Z = [[POOL, ZERGLING], SET, [0, 0], 4480]


def site(x, y):
    return int(x) - 16 + 160 * (154 - int(y))


@pytest.fixture
def env(game_data):
    return make("starcraft2", tables=game_data.tables)


@pytest.fixture
def load(env, tmp_path):
    def read(match_ups, title="KairosJunction"):
        (path := tmp_path / "z.json").write_text(json.dumps({title: match_ups}))
        return strategies.read(Goals(str(path)), env.spec, env.tools())

    return read


def test_a_z_is_met_by_a_player_that_builds_it_from_either_start(env, load, capture, observed):
    order = [POOL, ZERGLING, SPEED, SPEED, TECH_LAB, SPINE] + [0] * 14
    places = [site(37.5, 130.5), 0, 0, 0, 0, site(110, 30)] + [0] * 14
    mirrored = [site(152 - 37.5, 168 - 130.5)]
    starts = {TOP: [[order, SET, places, 4480]], BOTTOM: [[[POOL], SET, mirrored, 4480]]}
    goal, other = load({"zerg": starts}).values()
    names = np.array(env.spec.builds)
    built = ["SpawningPool", "Zergling", "zerglingmovementspeed"]
    assert names[goal.order[goal.order > 0] - 1].tolist() == [*built, "SpineCrawler"]
    assert names[goal.built].tolist() == built and goal.steps == 200
    assert np.array(env.spec.situations)[goal.fits].tolist() == ["kairosjunction/ZvZ"]
    assert goal.places[0].tolist() == other.places[0].tolist() == [6, 10]

    state = capture("observation").observation
    own, state.game_loop = observed(state)[0], 50
    state.raw_data.units.add(tag=1, owner=1, unit_type=89, pos={"x": 37.5, "y": 130.5})
    state.raw_data.units.add(tag=2, owner=1, unit_type=105, pos={"x": 30, "y": 137})
    state.raw_data.player.upgrade_ids.append(66)
    own.observe(state)
    state.raw_data.units.add(tag=3, owner=1, unit_type=98, pos={"x": 110, "y": 30})
    own.observe(state)
    progress = wrapper.begin(0, len(names))
    assert wrapper.distances(progress, goal).tolist() == [1, 1]
    for name, place, _ in own.build_tracker.builds:
        progress = wrapper.build(progress, goal, 1 + env.spec.builds.index(name), place)
    assert wrapper.distances(progress, goal).tolist() == [0, 0]


@pytest.mark.parametrize(("kind", "gaps"), [(0, [1, 4 / 3]), (1, [0, 4 / 3]), (2, [1, 0])])
def test_a_type_turns_off_the_order_or_the_set(env, load, kind, gaps):
    (goal,) = load({"zerg": {TOP: [[*Z, kind]]}}).values()
    progress = wrapper.begin(0, len(env.spec.builds))
    for name in ("Roach", "ZergMeleeWeaponsLevel2"):  # A file cannot name the second.
        progress = wrapper.build(progress, goal, 1 + env.spec.builds.index(name), np.zeros(2))
    assert wrapper.distances(progress, goal).tolist() == pytest.approx(gaps)


def test_match_ups_and_a_map_with_one_start(env, load):
    z = [[POOL], SET, [site(37.5, 130.5)], 4480]
    goals = load({name: {TOP: [z]} for name in ("zergterran", "zergrandom", "random")})
    fits = [np.array(env.spec.situations)[goal.fits].tolist() for goal in goals.values()]
    assert fits == [["kairosjunction/ZvT"], ["kairosjunction/Zv?"]]
    assert np.isnan(goals[f"KairosJunction/zergterran/{TOP}/0"].places).all()
    with pytest.raises(UserError, match=r"No goal in .* is for a situation of this env"):
        load({"zerg": {TOP: [Z]}}, title="KingsCove")


def test_the_last_of_a_repeated_start_counts(env, tmp_path):
    starts = f'{{"{TOP}": {[Z, Z]}, "{TOP}": {[Z]}}}'
    (path := tmp_path / "z.json").write_text(f'{{"KairosJunction": {{"zerg": {starts}}}}}')
    assert len(strategies.read(Goals(str(path)), env.spec, env.tools())) == 1


def test_every_number_names_a_build_of_the_game(env):
    assert (len(distar_z.ORDER), len(distar_z.SET)) == (173, 166)
    assert set(distar_z.ORDER) - set(env.spec.builds) == {"-"}


@pytest.mark.parametrize(
    ("match_ups", "cause"),
    [
        ({"zerg": {TOP: [Z[:3]]}}, r"2095/0 must be \[order, set, places, loop\]"),
        ({"zerg": {TOP: [Z, [[174, 1], *Z[1:]]]}}, "order of .*2095/1 .* to 173"),
        ({"zerg": {TOP: [[Z[0], [-1], *Z[2:]]]}}, "The set of .* to 166"),
        ({"zerg": {TOP: [[*Z[:2], [0], 9]]}}, "a place for each"),
        ({"zerg": {TOP: [[*Z[:3], None]]}}, "The loop of"),
        ({"zerg": {"top": [Z]}}, "top must be a start's number"),
        ({"zerg": [Z]}, "zerg must be a JSON object"),
        ({"zerg": {}, "orc": {}}, "orc is no match-up"),
        ({"random": {TOP: [Z]}}, "no z for an agent of a fixed race"),
        ({"order": []}, "not a file of goals"),
    ],
)
def test_a_bad_file_is_told_why(load, match_ups, cause):
    with pytest.raises(UserError, match=f"z.json .*{cause}"):
        load(match_ups)
