"""OpenRA's drawing and panels. tests/envs_bridged/openra/test_viewer.py records its games."""

from math import dist

import pytest

from rtsjax.viewer.story import COLOURS

from .pages import recorded

BLUE = [0x56, 0xB4, 0xF5]
CLONE, RUSH = 1, 0  # The seats in the lost game.
EVERYONE = 0b111  # An actor's `views`: it exists, and both seats see it.


@pytest.fixture
def lost():
    return recorded("openra")[0]


def stage(story, *actors):
    """A first frame with only these: each a kind's name, an owner, x, y and maybe its views."""
    names = [kind["name"] for kind in story.board["kinds"]]
    rows = [
        [names.index(name), owner, x, y, 100, *(views or [EVERYONE])]
        for name, owner, x, y, *views in actors
    ]
    story.frames[0] |= {"actors": rows, "orders": [[], []], "opinions": [None, None]}
    story.events = []
    return story


def show(tab, story, link=""):
    tab.show("openra", [story], link, agent="runs/clone")


def silhouette(tab, x, y):
    """The pixels of the followed seat's colour, bright or dim, within two cells of a place."""
    left, top = map(round, tab.on_board(x - 2, y - 2))
    side = round(tab.on_board(x + 2, y)[0]) - left
    data = tab.evaluate(f"[...pen.getImageData({left}, {top}, {side}, {side}).data]")
    return {pixel for pixel, blue in enumerate(data[2::4]) if blue > 110}


def test_a_lost_game_tells_who_eliminated_whom_with_the_build_order_and_first_fight(tab, lost):
    show(tab, lost)
    ending = "Rush AI (seat 0, orange) eliminated runs/clone (seat 1, blue) at tick 16020 (10:40)"
    assert ending in tab.get("#verdict")
    events = tab.events()
    assert [each for each in events if " built " in each[1]][:3] == [
        ("0:00", "runs/clone built Construction Yard"),
        ("0:08", "runs/clone built Power Plant"),
        ("0:22", "runs/clone built Soviet Barracks"),
    ]
    assert ("1:33", "First fight: runs/clone hit Rush AI's Construction Yard at (10, 14)") in events


def test_a_game_that_was_cut_off_is_a_draw_at_that_time(tab):
    show(tab, recorded("openra")[1])
    assert "A draw" in tab.get("#verdict")
    assert "at tick 3001 (2:00), when time ran out" in tab.get("#verdict")


def test_a_coil_in_the_corner_of_a_refinery_is_seen_and_pointed_at(tab, lost):
    show(tab, stage(lost, ("tsla", CLONE, 51.5, 19.5), ("proc", RUSH, 50.5, 20.5)))
    assert tab.pixel(51.5, 19.5) == BLUE
    red, _, blue = tab.pixel(50.5, 20.5)
    assert red > 150 > blue
    assert tab.point_at(51.5, 19.5) == "Tesla Coil (tsla)\nruns/clone\nHealth 100%, 1,200 credits"
    assert tab.point_at(50.5, 20.5).startswith("Ore Refinery (proc)\nRush AI")
    assert tab.point_at(70.5, 30.5) == "Clear at (70, 30)"


def test_pointing_into_infantry_names_the_nearest(tab, lost):
    show(tab, stage(lost, ("e1", CLONE, 50, 20), ("e3", CLONE, 50.4, 20), ("dog", RUSH, 50.8, 20)))
    tab.resize(1920, 1080)
    named = [tab.point_at(x, 20).split(" (")[0] for x in (49.5, 50.1, 50.4, 50.7, 51.3)]
    assert named == ["Rifle Infantry"] * 2 + ["Rocket Soldier"] + ["Attack Dog"] * 2


def test_kinds_that_matter_differ_in_shape_and_are_named_when_zoomed(tab, lost):
    names = ["tsla", "ftur", "kenn", "4tnk", "1tnk", "harv", "mcv", "mnly", "dd", "yak", "e1"]
    places = {name: (10 + 8 * number, 25) for number, name in enumerate(names)}
    show(tab, stage(lost, *((name, CLONE, *place) for name, place in places.items())))
    tab.resize(1920, 1080)
    shapes = {name: silhouette(tab, *place) for name, place in places.items()}
    for number, name in enumerate(names):
        for other in names[:number]:
            unlike = shapes[name] ^ shapes[other]
            assert len(unlike) > 0.15 * len(shapes[name] | shapes[other]), (name, other)
    tab.point_at(*places["tsla"])
    for _ in range(2):
        tab.page.mouse.wheel(0, -200)
    tab.wait_until("paintedTexts.some(({text}) => text === 'Flame Tower')")
    assert {"Tesla Coil", "Kennel"} <= {each["text"] for each in tab.texts()}


def test_no_terrain_has_a_players_colour(tab, lost):
    terrains = [each["name"] for each in lost.board["terrains"]]
    width, height = lost.size
    lost.board["ground"] = [run for number in range(len(terrains)) for run in (number, width)]
    lost.board["ground"] += [0, width * (height - len(terrains))]
    lost.frames[0]["changes"] = []
    show(tab, stage(lost))
    shown = {name: tab.pixel(50.5, row + 0.5) for row, name in enumerate(terrains)}
    for code in COLOURS.values():
        for name, colour in shown.items():
            assert dist(colour, bytes.fromhex(code[1:])) > 50, (name, code)
    for name in ("Ore", "Gems", "Water"):
        assert dist(shown[name], shown["Clear"]) > 50


def test_fog_hides_what_a_player_cannot_see_and_stays_for_the_next_game(tab):
    lost, cut = recorded("openra")
    rivals_view, clones_memory = 0b011, 0b100
    stage(lost, ("4tnk", RUSH, 50, 10.5, rivals_view), ("weap", RUSH, 70, 10.5, clones_memory))
    lost.frames[0]["fogs"][CLONE] = [1, 108 * 25, 2, 108 * 25]
    tab.show("openra", [lost, cut], agent="runs/clone")
    assert tab.point_at(50, 10.5).startswith("Mammoth Tank")
    assert tab.point_at(70.5, 10.5) == "Clear at (70, 10)"
    tab.choose("#fog", 1 + CLONE)
    assert tab.point_at(50.5, 10.5) == "Under fog at (50, 10)"
    assert tab.point_at(50.5, 40.5) == "Unexplored at (50, 40)"
    assert tab.point_at(70, 10.5).endswith("As last seen")
    tab.press("]")
    tab.wait_until("game.file === 'game_0000.orarep'")
    assert tab.get("#fog", "selectedOptions[0].text") == "Seen by runs/clone"


def test_counts_by_kind_leave_out_memories_and_the_neutral(tab, lost):
    own = [("e1", CLONE, 9, 9), ("e1", CLONE, 9, 9), ("powr", CLONE, 20, 9)]
    rival = [("e1", RUSH, 9, 9), ("3tnk", RUSH, 9, 9), ("powr", RUSH, 30, 9, 0b100)]
    show(tab, stage(lost, *own, *rival, ("powr", -1, 40, 9)))
    assert tab.rows("units")[1:] == [["Heavy Tank", "0", "1"], ["Rifle Infantry", "2", "1"]]
    assert tab.rows("buildings") == [["Kind", "Own", "Enemy"], ["Power Plant", "1", "0"]]


def test_the_order_and_the_policys_choices_are_told_and_marked(tab, lost):
    order = {"text": "Move Ranger to (42, 22)", "tick": 25, "odds": 0.6}
    move = {"text": order["text"], "odds": 0.6, "pick": 0.5, "place": [42, 22], "side": 4}
    other = move | {"text": "Move Ranger to (70, 22)", "pick": 0.25, "place": [70, 22]}
    choices = [move, other | {"again": True}, {"text": "Wait", "odds": 0.4}]
    frame = stage(lost).frames[0]
    frame["orders"][CLONE] = [order | {"origin": [10, 22], "place": [42, 22]}]
    frame["opinions"][CLONE] = {"tick": 25, "value": -0.25, "choices": choices}
    show(tab, lost)
    assert tab.rows("action")[1:] == [["Move Ranger to (42, 22)", "25", "60%"]]
    assert "tick 25, value -0.25" in tab.get("#choices h2")
    assert tab.rows("choices")[1:] == [
        ["Move Ranger to (42, 22)", "60%", "50%"],
        ["or Move Ranger to (70, 22)", "", "25%"],
        ["Wait", "40%", ""],
    ]
    assert [each["text"] for each in tab.texts()] == ["30%", "15%"]
    assert min(tab.pixel(44, 21)) > 200 and tab.pixel(25, 22)[2] > 150  # The block, and the arrow.

    for player in lost.players:
        player.win = ()
    show(tab, lost, "#seat=1")
    assert tab.rows("action") == [["Move Ranger to (42, 22)"]] and not tab.all("#choices")
