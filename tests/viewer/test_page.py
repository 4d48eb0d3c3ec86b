"""The replay page in a browser, on recorded games: the shell's controls, then each drawing."""

from typing import NamedTuple

import pytest

from rtsjax.viewer.page import fill
from tests.viewer.browser import ALT, SHIFT
from tests.viewer.pages import recorded, unpack

MARKUP = '</script><b id="markup">&amp; "Zoë"</b><!--'


class Kind(NamedTuple):
    package: str
    clock: str
    times: list[int]  # Of each frame.
    frames_per_second: int
    opening: str  # The time that is shown at the first frame.


KINDS = {
    "orbitwars": Kind("envs_native.orbitwars", "turn", [*range(35)], 8, "Turn 0 / 34"),
    "openfront": Kind(
        "envs_bridged.openfront", "turn", [290, *range(302, 703, 20)], 10, "Turn 290 / 702"
    ),
    "openra": Kind(
        "envs_bridged.openra", "tick", [*range(1, 752, 25), 760], 10, "0:00, tick 1 / 760"
    ),
}


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """Of each kind: the recorded game, then its first frame alone under a name full of markup."""
    folder = tmp_path_factory.mktemp("pages")
    for name, kind in KINDS.items():
        game = recorded(name)
        short = game | {"file": MARKUP, "result": MARKUP, "frames": game["frames"][:1]}
        (folder / f"{name}.html").write_text(fill(kind.package, [game, short]), "utf-8")
    return {name: folder / f"{name}.html" for name in KINDS}


@pytest.fixture
def browser(running):
    running.errors.clear()
    yield running
    running.evaluate("0")  # Errors arrive before the answer.
    assert not running.errors


@pytest.fixture(params=KINDS)
def kind(request, browser, pages):
    """Each kind of game in turn, with its page open."""
    browser.open(pages[request.param])
    return KINDS[request.param]


def frame(browser):
    return browser.get("#slider", "valueAsNumber")


def follow(browser, link):
    """Put a link in the open tab's address, and wait for the page to write it back in full."""
    browser.evaluate(f"location.hash = '{link}&pasted'")
    browser.wait_until("!location.hash.endsWith('pasted')")
    return browser.evaluate("location.hash")


@pytest.mark.parametrize("name", KINDS)
def test_a_page_holds_its_games_and_no_address_or_markup(pages, name):
    page = pages[name].read_text("utf-8")
    assert unpack(page)[0] == recorded(name)
    assert "://" not in page and 'id="markup"' not in page and "default-src 'none'" in page


def test_keys_and_the_slider_move_through_the_game(browser, kind):
    assert browser.get("#time") == kind.opening
    browser.press("ArrowLeft")
    browser.press("ArrowRight", modifiers=SHIFT)
    browser.press("ArrowLeft", "ArrowLeft", "ArrowRight")
    browser.press("ArrowLeft", modifiers=ALT)  # That one is the browser's.
    assert frame(browser) == 9
    assert browser.evaluate("location.hash") == f"#game=1&{kind.clock}={kind.times[9]}"
    browser.get("#game", "focus()")
    browser.press("End", "ArrowRight")
    assert browser.get("#time").endswith(f" {kind.times[-1]} / {kind.times[-1]}")
    browser.press("Home")
    assert browser.get("#time") == kind.opening
    browser.point("#slider", 0.999, click=True)
    assert browser.evaluate("location.hash") == f"#game=1&{kind.clock}={kind.times[-1]}"


def test_play_keeps_its_speed_and_stops_at_the_end(browser, kind):
    browser.press(" ")
    browser.animate(0, 250, 500)
    assert (browser.get("#play"), frame(browser)) == ("Pause", kind.frames_per_second / 2)
    browser.press("+", "=", "-")
    browser.animate(60_000)  # A tab that was hidden goes on by a quarter of a second.
    assert frame(browser) == kind.frames_per_second
    browser.press(" ")
    assert (browser.get("#play"), browser.evaluate("pendingFrame")) == ("Play", None)
    browser.press("End", "ArrowLeft", " ")
    browser.animate(0, 250)
    assert (browser.get("#play"), frame(browser)) == ("Play", len(kind.times) - 1)
    browser.point("#play", 0.5, click=True)
    assert (browser.get("#play"), frame(browser)) == ("Pause", 0)


def test_links_keys_and_the_list_choose_the_game(browser, kind):
    third = f"#game=1&{kind.clock}={kind.times[3]}"
    for clock in ("turn", "tick"):  # The time may lie between two frames.
        assert follow(browser, f"#{clock}={kind.times[4] - 1}") == third
    assert follow(browser, "#game=9&turn=99999") == f"#game=2&{kind.clock}={kind.times[0]}"
    browser.press("[")
    browser.wait_until("location.hash.startsWith('#game=1')")
    assert browser.get("#slider", "max") == str(len(kind.times) - 1)
    browser.press("]")
    browser.wait_until("location.hash.startsWith('#game=2')")
    assert browser.get("#slider", "max") == "0"
    assert browser.get("#game", "value") == f"{MARKUP}: {MARKUP}"
    assert MARKUP in browser.get("#about") and MARKUP in browser.get("title")
    assert browser.evaluate("document.querySelectorAll('b').length") == 0
    browser.choose("#game", 0)
    browser.wait_until("location.hash.startsWith('#game=1')")
    assert browser.get("#time") == kind.opening


def test_orbit_wars_shows_planets_totals_and_launches(browser, pages):
    game = recorded("orbitwars")
    _, _, x, y, *_ = game["frames"][2]["planets"][0]  # The first player's home.
    browser.open(pages["orbitwars"], "#game=1&turn=2")
    assert browser.rows("players")[1] == [MARKUP, "16", "3", "1", "75%"]  # Ships in flight count.
    assert browser.pixel((x + 1.5) / 100, y / 100) == [0x56, 0xB4, 0xF5]
    planet, target, *_, hold = browser.rows("launches")[0]
    assert (planet, target[-4:], hold) == ("Planet #0", ": 2%", "hold: 98%")
    assert len(browser.rows("launches")) == 2
    browser.point("#board", x / 100, y / 100)
    browser.wait_until("document.querySelectorAll('#launches tr').length === 1")
    lines = "[...document.querySelectorAll('polyline')].map(line => line.points.length)"
    assert browser.evaluate(lines) == [35] * 6
    browser.point("#charts svg", 0.5, click=True)
    assert browser.get("#time") == "Turn 17 / 34"
    browser.press(" ")
    browser.animate(0, 62.5)  # Half a turn is drawn too.
    assert browser.get(".now", "getAttribute('d')") == "M17.5 0V1"


def test_openfront_shows_territories_orders_and_the_policy(browser, pages):
    game = recorded("openfront")
    rival = game["players"]["2"]["name"]
    land = (5.5 / 64, 5.5 / 32)  # Free at first, and the human's later.
    browser.open(pages["openfront"], "#game=1&turn=330")
    assert browser.get("#time") == "Turn 322 / 702"
    assert browser.rows("players")[1] == [f"1. {rival}", "14.3%", "0", "0"]
    assert browser.rows("policy")[:2] == [["Value 0.25, win 75.0%"], ["wait", "73.1%"]]
    assert browser.rows("targets") == [[rival, "100.0%"]]
    assert browser.rows("orders") == [[f"Ann: attack {rival}"]]
    assert "CC BY-SA 4.0" in browser.get("#legend")
    browser.press("End")
    assert browser.pixel(*land) == game["players"]["1"]["colour"]
    browser.press("Home")
    assert browser.pixel(*land) == game["ground"][1]
    assert browser.pixel(20 / 64, 12 / 32)[0] > 220  # The heat map.
    assert browser.get("#caption") == "Pink on the map: sites of spawn"


def test_openfront_follows_the_chosen_seat(browser, tmp_path):
    game = recorded("openfront")
    for each in game["frames"]:
        each["opinions"].append(None)  # As if the second player were a human who has lost.
    (tmp_path / "page.html").write_text(fill(KINDS["openfront"].package, [game]), "utf-8")
    browser.open(tmp_path / "page.html")
    assert browser.get("#player", "selectedOptions[0].text") == "In the seat of Ann"
    browser.choose("#player", 1)
    assert (browser.rows("policy"), browser.get("#caption")) == ([["Out of the game"]], "")
    assert browser.evaluate("location.hash") == "#game=1&turn=290&player=2"


def test_openra_shows_what_each_player_sees(browser, pages):
    game = recorded("openra")
    name = game["players"][0]["name"]
    yard = (11.5 / game["width"], 15.5 / game["height"])  # The second player's, beside its name.
    browser.open(pages["openra"], "#game=1&tick=310&player=1")
    assert browser.get("#time").startswith("0:12, tick 301 /")
    assert browser.get("#player", "selectedOptions[0].text") == f"Seen by {name}"
    browser.point("#board", 10.5 / game["width"], 14.5 / game["height"])
    browser.wait_until("document.getElementById('caption').textContent")
    assert (browser.get("#caption"), browser.pixel(*yard)) == ("Unexplored", [0, 0, 0])
    for player in (0, 2):
        browser.choose("#player", player)
        assert browser.get("#caption") == "Construction Yard (fact), Rush AI, 100%"
        assert browser.pixel(*yard) == [255, 69, 0]
    browser.press("Home")
    assert browser.evaluate("location.hash") == "#game=1&tick=1&player=2"
    # The assets are the price of a construction vehicle.
    assert browser.rows("players")[1] == [f"{name} (Russia)", "5,000", "2,000", "0"]
    assert browser.evaluate("document.querySelectorAll('polyline').length") == 6
