"""Orbit Wars' drawing, in a browser.

orbitwars.json.gz has games 10 and 13 of `rtsjax evaluate env=orbitwars players=4 temperature=1
'agents=[pretrained:orbitwars,scripted]' replays=DIR`, viewed with that policy and temperature.
"""

import pytest

from envs_native.orbitwars.kaggle.episodes import read_episode
from envs_native.orbitwars.viewer.story import tell
from rtsjax.viewer import Player, Story
from tests.viewer.pages import recorded
from tests.viewer.test_layout import SPOILT_NUMBERS, check_board


def written_at(tab, x, y):
    across, down = tab.on_board(x, y)
    inside = lambda at, low, high: low - 1 <= at <= high + 1  # noqa: E731
    return [
        each["text"]
        for each in tab.texts()
        if inside(across, each["left"], each["right"]) and inside(down, each["top"], each["bottom"])
    ]


def test_no_garrison_of_a_ladder_game_is_covered(tab, replay_dir):
    story = tell(read_episode(replay_dir / "78389827.json.gz"))
    tab.show("orbitwars", [story], "#turn=122")
    _, _, x, y, *_ = story.frames[122]["planets"][32]
    assert written_at(tab, x, y) == ["1"]
    assert tab.point_at(x, y).startswith("Planet #32, player1\n1 ship, production 1")
    assert {"34", "7", "#32 +1"} <= {each["text"] for each in check_board(tab)}
    tab.page.mouse.move(0, 0)
    unwritten = tab.evaluate("""game.frames.flatMap(({planets}, turn) => {
      position = turn;
      drawBoard();
      return planets.filter(([, , x, y, , ships]) => {
        const [across, down] = toScreen(x, y);
        const gap = each => Math.hypot(
          (each.left + each.right) / 2 - across, (each.top + each.bottom) / 2 - down);
        return !paintedTexts.some(each => each.text === String(ships) && gap(each) < 16);
      }).map(([id]) => [turn, id]);
    })""")
    assert unwritten == []


def test_the_winner_is_told_from_its_namesakes(tab):
    tab.show("orbitwars", recorded("orbitwars"))
    verdict = tab.get("#verdict")
    assert "(seat 3, pink) eliminated pretrained:orbitwars (seat 2, blue) at turn 256" in verdict
    assert "scripted (seat 3) won then, as the last one left." in verdict


@pytest.fixture
def duel():
    """Planets 13 and 21 aim at each other. A fleet is on its way, and a launch is blocked."""
    planets = [[13, 0, 20, 20, 2, 40, 3], [21, 0, 40, 20, 2, 9, 1], [5, 1, 80, 80, 2, 12, 2]]
    choices = [
        {"planet": 13, "hold": 0, "targets": [[21, 1]]},
        {"planet": 21, "hold": 0.4, "targets": [[13, 0.6]]},
        {"planet": 5, "hold": 0.75, "angles": [[3.142, 0.25]]},
    ]
    fleets = [[0, 1, 80, 50, -1.57, 5, 3]]
    frame = {"planets": planets, "fleets": fleets, "comets": [21], "choices": choices}
    flights = [[0, 1, 5, 3, -9, 31, "edge", 80, 0], [1, 0, 13, 30, 0, 7, 21, 38, 20]]
    blocked = {"step": 0, "player": 0, "text": "9 from #21 to #5", "source": 21, "target": 5}
    players = [Player(name, win=[0.5, 0.5]) for name in ("me", "you")]
    board = {"flights": flights, "refusals": [blocked]}
    return Story("duel.json", players, (100, 100), [0, 1], [frame, frame], board=board)


def test_two_planets_that_aim_at_each_other_have_a_percentage_each(tab, duel):
    tab.show("orbitwars", [duel])
    texts = {each["text"] for each in check_board(tab)}
    assert {"100%", "60%", "sends 30", "blocked", "3"} <= texts and "25%" not in texts
    assert tab.rows("action") == [
        ["Blocked: 9 from #21 to #5"],
        ["#13 → #21", "30 of 40", "lands at 7"],
    ]
    for width in (760, 860, 1000, 1100, 1200):
        tab.resize(width, 720)
        assert tab.rows("choices")[0] == ["Planet #13 → #21: 100%", "hold: 0%"]
        assert tab.evaluate(SPOILT_NUMBERS) == []


def test_pointing_tells_where_a_fleet_lands_and_what_a_planet_may_do(tab, duel):
    tab.show("orbitwars", [duel])
    fleet = "Fleet of you\n3 ships, from #5\nIs lost at the edge at turn 31"
    assert tab.point_at(80, 50) == tab.point_at(88, 44) == fleet
    assert tab.pixel(80, 30) != tab.pixel(85, 30)  # Its course.
    assert tab.point_at(40, 20).startswith("Comet #21, me\n9 ships, production 1")
    tab.point_at(80, 80)
    assert tab.rows("choices") == [["Planet #5 → 180°: 25%", "hold: 75%"]]


def test_play_is_drawn_between_turns(tab, duel):
    duel.frames[1] = duel.frames[0] | {"fleets": [[0, 1, 80, 40, -1.57, 5, 3]]}
    tab.show("orbitwars", [duel])
    tab.press("Space")
    tab.animate(0, 62.5)
    assert tab.pixel(80, 44.8) == [0xFF, 0x9A, 0x4D]
