"""What the page makes of any game's story, on made-up ones with a drawing of a few lines."""

import pytest

from rtsjax.base.errors import UserError
from rtsjax.viewer import Event, Player, Story, replay_page
from tests.viewer.test_layout import check_board

DRAWING = """
const board = "A drawing's names are its own.";
function draw({seat}) {
  pen.fillStyle = colour(seat);
  pen.fillRect(0, 0, 10, 10);
  thing({x: 30, y: 30, width: 40, height: 40, text: () => "large"});
  thing({x: 45, y: 45, radius: 2, text: () => "small"});
  for (let k = 0; k < 30; k++) label(`crowd ${k}`, 70, 70, {rank: k, size: 6});
  label("at the edge", 100, 0);
}
start({title: "Made up", draw});
"""
BLUE = [0x56, 0xB4, 0xF5]


def story(*players, frames=81, **fields):
    players = [Player(each) if isinstance(each, str) else each for each in players]
    return Story("a.json", players, (100, 100), range(frames), [0] * frames, **fields)


def lost(name, at=None, by=None):
    return Player(name, "lost", eliminated_at=at, eliminated_by=by)


@pytest.mark.parametrize(
    ("players", "fields", "verdict", "listed"),
    [
        (
            [lost("me"), lost("bot"), Player("bot", "won"), lost("bot", 30, 2)],
            {"ending": "on points"},
            "LostFollowing me (seat 0, blue). bot (seat 2, green) won at turn 80, on points. "
            "bot (seat 2) eliminated bot (seat 3, pink) at turn 30.",
            ["Lostto bot (seat 2)", "80 turns"],
        ),
        (
            [Player("me", "drew"), Player("you", "drew")],
            {"ending": "at the cut-off", "clock": "tick", "seconds": 1.5},
            "DrawA draw between me (seat 0, blue) and you (seat 1, orange) at tick 80 (2:00), "
            "at the cut-off.",
            ["Draw", "2:00"],
        ),
        (
            [lost("me", 70, 1), Player("Peru", seated=False, colour="red")],
            {},
            "LostPeru (red) eliminated me (seat 0, blue) at turn 70. The record ends at turn 80.",
            ["Lostto Peru", "80 turns"],
        ),
        ([lost("me")], {}, "Lostme (seat 0, blue) lost at turn 80.", ["Lost", "80 turns"]),
    ],
)
def test_the_result_is_said_with_seat_and_colour(tab, players, fields, verdict, listed):
    tab.show(DRAWING, [story(*players, **fields)])
    assert tab.get("#verdict").strip() == verdict
    tab.press("g")
    assert tab.rows("games")[1][3:] == listed


def test_the_followed_player_keeps_its_colour_from_seat_to_seat(tab):
    tab.show(DRAWING, [story("a", "me"), story("me", "b"), story("b", "b", "me", "b")])
    for number, seat in enumerate([1, 0, 2]):
        tab.wait_until(f"game.index === {number}")
        assert tab.get("#players .followed td") == f"{seat}me" and tab.pixel(5, 5) == BLUE
        assert tab.get("#players .followed .swatch", "style.cssText") == "--colour: #56b4f5;"
        tab.press("]")
    tab.click("#players tr:last-child")
    assert tab.evaluate("location.hash") == "#game=3&turn=0&seat=3"
    tab.reload()
    assert tab.get("#players .followed td") == "3b"
    tab.press("[")
    tab.wait_until("game.index === 1")
    assert tab.get("#players .followed td") == "1b"
    tab.press("f")
    assert tab.get("#seat", "selectedOptions[0].text") == "Follow seat 0: me"


@pytest.mark.parametrize(
    ("agent", "name", "rival"),
    [
        ("/home/ann/runs/best/", "runs/best", "runs/test"),
        (
            "/home/ann/runs/best/checkpoints/24",
            "nn_runs_best_checkpoints_24",
            "_home_ann_runs_best",
        ),
        ("rush", "Rush AI", "runs/best"),
        ("random #1", "random #1", "random #0"),
    ],
)
def test_the_page_follows_the_agent_under_any_spelling(tab, agent, name, rival):
    tab.show(DRAWING, [story(rival, Player(name, win=[0.5]))], agent=agent)
    assert tab.get("#players .followed td") == f"1{name}"


def test_long_paths_are_told_apart_by_their_ends(tab):
    paths = [f"/{'folder/' * 15}runs/{name}/best" for name in ("ppo", "impala")]
    tab.show(DRAWING, [story(lost(paths[0], 9, 1), Player(paths[1], "won"))])
    assert tab.all("#players td") == [
        "0…/folder/folder/runs/ppo/best",
        "1…lder/folder/runs/impala/best",
    ]
    assert tab.all("#players td", "title") == paths and len(tab.get("#verdict")) < 200


def test_the_turning_points_are_the_largest_falls_and_the_last_lead(tab):
    win = [0.5] * 11 + [0.4] * 10 + [0.9] * 20 + [0.7] + [0.5] * 19 + [0.3] * 10 + [0.26] * 10
    land = [*range(50), *range(50, 19, -1)]
    me = Player("me", curves={"Land": land}, win=win)
    tab.show(DRAWING, [story(me, Player("you", curves={"Land": [44] * 81}))])
    assert tab.all("#turns button") == [
        "turn 10: win 50% → 40%",
        "turn 40: win 90% → 50%",
        "turn 50: peaked in Land",
        "turn 55: last led in Land",
        "turn 60: win 50% → 30%",
    ]
    assert tab.events()[1] == ("40", "The win estimate of me fell from 90% to 50% by turn 42")
    assert tab.all("#axis text") == ["0", "20", "40", "60", "80"]
    tab.click("#turns .largest")
    assert tab.rows("players")[1:] == [["0me", "40", "90%"], ["1you", "44", ""]]
    tab.point("#timeline .curves", 0.25)
    assert tab.tip() == "turn 20\nme: 40%"
    tab.press("f")
    assert tab.all("#turns button") == ["turn 57: led in Land from here on"]


def test_only_events_that_concern_the_seat_are_listed(tab):
    events = [
        Event(9, "Raids", "{by} raided {on}", by=1, on=0),
        Event(3, "Raids", "{by} raided {on}", by=1, on=2),
        Event(5, "Weather", "A storm", public=True),
    ]
    tab.show(DRAWING, [story("me", "{on}", "c", events=events)])
    assert tab.events() == [("5", "A storm"), ("9", "{on} raided me")]


def test_in_a_crowd_the_table_has_the_seat_and_the_leaders(tab):
    bots = [Player(f"b{k}", curves={"Land": [k]}, seated=False) for k in range(1, 9)]
    tab.show(DRAWING, [story(Player("me", curves={"Land": [2.5]}), *bots)])
    _, own, *leaders = tab.rows("players")
    assert own == ["07. me", "2.50"]  # Seat 0, in seventh place.
    assert leaders == [[f"{place}. b{9 - place}", f"{9 - place}.00"] for place in range(1, 5)]


def test_pointing_names_the_nearest_and_labels_make_way(tab):
    tab.show(DRAWING, [story("me", frames=1)])
    assert [tab.point_at(*at) for at in [(45, 45), (20, 20), (99, 20)]] == ["small", *["large"] * 2]
    texts = [each["text"] for each in check_board(tab)]
    assert texts[0] == "crowd 29" and "at the edge" in texts and "crowd 1" not in texts


def test_a_mistake_in_a_drawing_is_shown(tab):
    tab.page.goto(tab.write("start({draw: () => paint2()})", [story("me")]).as_uri())
    assert "paint2 is not defined" in tab.page.get_by_role("alert").inner_text()
    tab.evaluate("0")
    tab.errors.clear()


@pytest.mark.parametrize(
    ("told", "message"),
    [
        (story("me", frames=0), "0 frames"),
        (story(), "no players"),
        (story(Player("me", "win")), "result 'win', not one of won"),
        (story(Player("me", colour="purple")), "colour 'purple'"),
        (story(Player("me", win=[float("nan")])), "a NaN"),
        (story("me", events=[Event(1, "Raids", "", on=1)]), "names player 1"),
    ],
)
def test_a_mistake_in_a_story_is_named(told, message):
    with pytest.raises(UserError, match=message):
        replay_page(DRAWING, [told])
