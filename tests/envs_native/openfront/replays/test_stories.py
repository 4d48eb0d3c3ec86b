"""In the `still` game, Ann has seat 1 and row 2, and is the story's player 0."""

import av
import numpy as np
import pytest

from envs_native.openfront.replays import deeds, files, stories
from envs_native.openfront.scene import ORDER, UNITS
from envs_native.openfront.viewer import thinning
from envs_native.openfront.viewer.chronicle import Deed
from envs_native.openfront.viewer.territories import decode_runs
from rtsjax import replay
from tests.viewer import pages

CITY, BOAT = UNITS.index("City"), UNITS.index("Transport")


def give(game, state, kind, **details):
    for name, value in (details | {"order": ORDER[kind]}).items():
        getattr(game.orders, name)[state, 1] = value


def told(game):
    files.write(game)
    return next(stories.stories([game.path], None))


def test_the_first_format_opens_whole(sample, tmp_path):
    assert replay.main(["view", str(sample), f"out={tmp_path / 'a.html'}"]) == 0
    (game,) = pages.unpack((tmp_path / "a.html").read_text("utf-8"))
    fates = [(each["name"], each["result"], each["eliminated_at"]) for each in game["players"]]
    assert fates[:3] == [
        ("scripted", "lost", None),
        ("random", "lost", 1401),
        ("Nation 1", "won", None),
    ]
    assert game["ending"] == "with 73% of the land when time ran out"
    assert (len(game["frames"]), game["times"][-1], len(game["events"])) == (92, 3601, 33)
    assert game["frames"][0]["orders"][1] == {"name": "spawn", "at": [28, 44], "by": 1}
    assert game["frames"][-1]["units"][-1] == {"kind": 6, "owner": 0, "at": [58, 1], "level": 1}
    assert "CC BY-SA" not in game["about"]


def test_a_frame_has_the_land_units_fronts_and_allies_under_the_storys_numbers(still):
    still.ground[:, 15] = 0
    still.moments.units[2] = [CITY, 3, 9, 5, 9, 5, 2, 0], [BOAT, 2, 15, 3, 20, 9, 1, 400]
    still.moments.sent[2, 1, 0], still.moments.received[2, 1, 3] = 30, 70
    still.moments.expiry[2, 1, 4] = 10
    story = told(still)
    assert [player.name for player in story.players] == ["Ann", "Nation 1", "Bot 1"]
    assert story.players[0].curves == {"Land %": [25] * 6, "Troops": [1000] * 6, "Gold": [50] * 6}
    owners = np.maximum(decode_runs(story.frames[0]["changes"], 32)[0] - 1, 0)
    assert owners.tolist() == [1] * 8 + [2] * 7 + [0] + [3] * 8 + [0] * 8
    frame = story.frames[2]
    assert frame["units"] == [
        {"kind": CITY, "owner": 1, "at": [9, 5], "level": 2},
        {"kind": BOAT, "owner": 0, "at": [15, 3], "level": 1, "goal": [20, 9], "troops": 400},
    ]
    assert frame["attacks"] == [
        {"by": 0, "on": None, "troops": 30, "at": None},
        {"by": 1, "on": 0, "troops": 70, "at": (4, 4)},
    ]
    assert frame["alliances"] == [[0, 2]]


def test_a_player_too_small_for_a_cell_is_drawn_and_named_at_its_spawn(still):
    still.moments.owner[0, :, 0] = 0
    still.moments.tiles[0, 2], still.moments.home[0, 2] = 9, (7, 4)
    frame = told(still).frames[0]
    y, x = np.nonzero(decode_runs(frame["changes"], 32) == 2)
    assert ({*x}, {*y}) == ({6, 7}, {3, 4, 5})  # The nation's land begins at 8.
    assert frame["names"][0][0] == 0


def test_a_thinned_game_lists_every_order(still, monkeypatch):
    monkeypatch.setattr(thinning, "FRAMES", 3)
    give(still, 2, "boat", x=20, y=9, share=0.25)
    give(still, 4, "build", x=3, y=4, build=1)
    story = told(still)
    assert story.times == [0, 21, 81]
    assert story.frames[1]["orders"] == [
        {"name": "boat", "player": 2, "at": [20, 9], "amount": "250 troops", "by": 0},
        {"name": "build", "unit": "defense post", "at": [3, 4], "by": 0, "later": 61},
    ]


def test_attacks_and_boats_are_told_from_both_sides(still):
    moments = still.moments
    give(still, 1, "attack", player=3, share=0.5)
    give(still, 2, "boat", x=20, y=9, share=0.25)
    moments.sailing[3, 1, 4], moments.sent[4, 1, 4] = 250, 240
    moments.received[2:5, 1, 3] = 90, 40, 100
    moments.landing[4, 1, 4], moments.received[5, 1, 4] = 300, 280
    assert deeds.chronicle(still).deeds == [
        Deed(1, "attack", by=0, on=1, at=(12, 4), troops=500),
        Deed(21, "attack", by=1, on=0, at=(4, 4), troops=90),
        Deed(21, "boat", by=0, on=2, at=(20, 9), troops=250),
        Deed(61, "attack", by=1, on=0, at=(4, 4), troops=60),
        Deed(61, "boat", by=2, on=0, troops=300),
        Deed(61, "landing", by=0, on=2, troops=250),
        Deed(81, "landing", by=2, on=0, troops=300),
    ]


@pytest.mark.parametrize(
    ("left", "order", "end"),
    [
        (20, "wait", ("expiry", 0, 1)),
        (21, "wait", ("betrayal", 1, 0)),
        (21, "betray", ("betrayal", 0, 1)),
    ],
)
def test_an_alliance_that_ends_early_was_broken(still, left, order, end):
    still.moments.expiry[2, 1, 3] = left
    give(still, 2, order, player=3)
    assert deeds.chronicle(still).deeds == [Deed(21, "alliance", 0, 1), Deed(41, *end)]


def test_a_captured_structure_is_not_built(still):
    still.moments.units[:, 0] = CITY, 3, 9, 5, 9, 5, 1, 0
    still.moments.units[3:, 0, 1] = 2
    still.moments.units[4:, 1] = CITY, 2, 3, 4, 3, 4, 0, 0
    assert deeds.chronicle(still).deeds == [Deed(61, "build", 0, None, (3, 4), unit="City")]


def test_a_player_falls_to_whoever_takes_its_land_and_an_undecided_seat_loses(still):
    still.moments.tiles[3:, 4], still.moments.owner[3:, :, 2] = 0, 3
    story = told(still)
    fates = [(each.result, each.eliminated_at, each.eliminated_by) for each in story.players]
    assert fates == [("lost", None, None), (None, None, None), ("lost", 41, 1)]
    assert story.ending == "when time ran out with no winner: the largest had 25% of the land"


def test_the_page_keeps_names_as_text_and_credits_an_official_map(still, tab, tmp_path):
    still.names[1] = name = '</script><b id="markup">Zoë'
    still.moments.winner[-1] = 2
    files.write(still._replace(map="onion"))
    assert replay.main(["view", str(still.path), f"out={tmp_path / 'a.html'}"]) == 0
    tab.open(tmp_path / "a.html")
    assert f"{name} (seat 0, blue) won at turn 81" in tab.get("#verdict")
    assert not tab.all("#markup") and "onion. Map: OpenFront, CC BY-SA 4.0" in tab.get("#about")
    assert tab.pixel(3.5, 2.5) == [86, 180, 245]


def test_a_video_has_a_picture_for_each_state(still, tmp_path):
    files.write(still)
    assert replay.main(["view", str(still.path), f"out={tmp_path / 'a.webm'}"]) == 0
    with av.open(str(tmp_path / "a.webm")) as file:
        pictures = [frame.to_ndarray(format="rgb24") for frame in file.decode()]
    assert len(pictures) == 6
    np.testing.assert_allclose(pictures[-1][40, 40], (86, 180, 245), atol=12)
