"""OpenFront's page.

openfront.json.gz holds `stories` of two games on the real engine, on the map of `write_islands`
with four nations of ours, 8 bots and 3,500,000 gold to start with. The bots were renamed. The seats
played, and the stories hold the opinions of, a policy that trained for two minutes on
`env=openfront` and then had the biases of its orders for boats, ports and alliances raised.
"""

import numpy as np
import pytest

from envs_native.openfront.viewer.territories import decode_runs, encode_runs
from tests.viewer import pages
from tests.viewer.browser import SIZES

BLUE, WHITE = [86, 180, 245], [255, 255, 255]
COTE = 2  # A nation that outlives the seat of the first game.


@pytest.fixture
def story():
    """The lost game."""
    return pages.recorded("openfront")[0]


def frame_at(story, turn):
    return story.frames[story.times.index(turn)]


def written(tab):
    return [each["text"] for each in tab.texts()]


def test_a_wiped_out_seat_is_told_by_whom_and_when(tab, story):
    tab.show("openfront", [story], "#turn=2005")
    said = tab.get("#verdict")
    assert said.startswith("Lost") and "Westmark (" in said
    assert "eliminated bold (seat 0, blue) at turn 2000 (3:20)" in said
    assert tab.get("#action .empty") == tab.get("#choices .empty") == "Out of the game"
    assert {
        ("0:14", "bold attacked The Southern Commonwealth 4 times in 22 s, with 216,422 troops"),
        ("0:58", "Reed Folk attacked bold with 14,247 troops"),
        ("1:01", "Côte landed on bold with 59,885 troops"),
        ("1:06", "bold allied with Westmark"),
        ("1:25", "Westmark broke the alliance with bold"),
        ("3:20", "Westmark eliminated bold"),
    } <= set(tab.events())


def test_heat_is_white_on_top_of_markers_and_the_likeliest_block_is_marked(tab, story):
    frame = frame_at(story, 805)
    frame["units"].append({"kind": 1, "owner": 0, "at": [60, 44], "level": 1})
    tab.show("openfront", [story], "#turn=805")
    assert tab.pixel(60, 44) == WHITE
    assert tab.pixel(60, 44 - 0.8 * 8) == WHITE  # The ring.
    assert tab.pixel(52, 60) == BLUE
    assert "12% if build (24%)" in written(tab)
    assert tab.rows("targets")[-1] == ["at 60, 44, if build (24%)", "12%"]


def test_targets_are_marked_with_their_orders_odds_and_only_for_likely_orders(tab, story):
    unlikely = {"orders": [["expand", 0.997], ["lift embargo", 0.002]], "aim": None, "site": None}
    frame_at(story, 925)["opinions"][0] |= unlikely
    tab.show("openfront", [story], "#turn=905")
    assert {"Côte 52% if attack (59%)", "Westmark 48%"} <= set(written(tab))
    assert tab.rows("targets")[0] == ["Côte, if attack (59%)", "52%"]
    assert tab.pixel(164, 63 - 3) == WHITE
    tab.press("ArrowRight")
    assert not tab.rows("targets") and not [text for text in written(tab) if "%" in text]


def test_the_order_given_belongs_to_the_opinion_and_has_the_same_name(tab, story):
    frame_at(story, 805)["orders"] = [{"name": "attack", "player": COTE, "by": 0, "later": 825}]
    frame_at(story, 825)["orders"] = [{"name": "lift embargo", "player": COTE, "by": 0}]
    tab.show("openfront", [story], "#turn=805")
    assert [row[0] for row in tab.rows("action")] == ["wait", "later, at turn 825: attack Côte"]
    assert tab.rows("choices")[1][0] == "wait ✓"
    tab.press("ArrowRight")
    assert tab.rows("action") == [["lift embargo Côte", ""]]
    assert tab.rows("choices")[-1] == ["lift embargo ✓", "1%"]  # It is only the sixth likeliest.


def test_large_numbers_stay_whole_and_move_nothing(tab, story):
    number = story.times.index(825)
    for player in story.players[0], story.players[COTE]:
        player.curves["Troops"][number] = 3_508_916
        player.curves["Gold"][number] = 123_508_916
    story.frames[number]["orders"][0]["amount"] = "3,508,916 troops"
    tab.show("openfront", [story], "#turn=805")
    for size in SIZES:
        tab.resize(*size)
        before = tab.box("#players"), tab.box("#action"), tab.box("#choices")
        tab.press("ArrowRight")
        assert {"3,508,916", "123,508,916"} <= set(tab.rows("players")[1])
        assert (tab.box("#players"), tab.box("#action"), tab.box("#choices")) == before
        tab.press("ArrowLeft")


def test_names_are_inside_their_land_and_neighbours_differ(tab, story):
    for frame in story.frames:
        frame["opinions"] = [None]
    tab.show("openfront", [story], "#turn=305")
    owner = np.zeros((96, 192), int)
    for frame in story.frames[: story.times.index(305) + 1]:
        changes = decode_runs(frame["changes"], 192)
        owner = np.where(changes, changes - 1, owner)
    (left, top), (right, _) = tab.on_board(0, 0), tab.on_board(1, 0)
    rows = {player.name: row for row, player in enumerate(story.players, 1)}
    names = [each for each in tab.texts() if each["text"] in rows]
    assert {"bold", "Westmark", "Côte"} <= {each["text"] for each in names}
    for each in names:
        x = ((each["left"] + each["right"]) / 2 - left) / (right - left)
        y = ((each["top"] + each["bottom"]) / 2 - top) / (right - left)
        assert owner[int(y), int(x)] == rows[each["text"]]
    colours = np.array([(62, 66, 70), *tab.evaluate("game.players.map((_, each) => rgb(each))")])
    pairs = np.c_[owner[:, 1:].ravel(), owner[:, :-1].ravel()]
    near, far = pairs[pairs[:, 0] != pairs[:, 1]].T
    assert np.linalg.norm(colours[near] - colours[far], axis=1).min() > 70


def test_attacks_and_allies_are_shown_and_pointing_gives_numbers(tab, story):
    tab.show("openfront", [story], "#turn=825")
    assert tab.rows("fronts") == [["attacked by Côte", "140,439"], ["allied with Westmark"]]
    assert {"140,439", "Westmark (ally)"} <= set(written(tab))
    assert tab.point_at(67, 73) == "Côte attacks bold\n140,439 troops"
    assert tab.point_at(126, 20) == "bold's boat\n77,115 troops\nBound for 132, 20"
    assert tab.point_at(173, 64) == "Côte's city\nLevel 2"
    assert tab.point_at(170.5, 40.5).splitlines() == [
        "Côte, a nation",
        "38.69% of the land",
        "383,203 troops",
        "753,142 gold",
        "Target: 100% if attack (35%)",
        "At 170, 40",
    ]
    assert tab.point_at(120.5, 60.5) == "Water\nAt 120, 60"


def test_each_kind_of_unit_looks_different_and_a_crowd_leaves_the_land_in_view(tab, story):
    """On a map of 1,920 tiles, all the seat's, with structures as close as the rules allow."""
    story.size, story.board["step"], story.events = (1920, 960), 10, []
    bare = {"names": [], "attacks": [], "orders": [], "opinions": [None]}
    kinds = [{"kind": n, "owner": 0, "at": [960, 480], "level": 1} for n in range(1, 12)]
    places = [[x, y] for x in range(800, 1120, 15) for y in range(320, 640, 15)]
    crowd = [kinds[0] | {"at": at} for at in places]
    for frame, units in zip(story.frames, [*([each] for each in kinds), crowd], strict=False):
        frame |= bare | {"units": units, "changes": encode_runs(np.full((96, 192), 2))}
    tab.show("openfront", [story])
    x, y = map(int, tab.on_board(960, 480))
    middle = f"[...pen.getImageData({x - 20}, {y - 20}, 40, 40).data]"
    tab.press("z", "z", "z", "z")
    looks = set()
    for _ in kinds:
        looks.add(tab.evaluate(f"{middle}.join()"))
        tab.press("ArrowRight")
    assert len(looks) == len(kinds)
    tab.press("0")
    blue = np.array(tab.evaluate(middle)).reshape(-1, 4)[:, 2]
    assert 0.5 * BLUE[2] < blue.mean() < 0.95 * BLUE[2]
