"""The keys, links and pointer of the replay page: the same tests on each game's recordings."""

import dataclasses
from typing import NamedTuple

import pytest

from rtsjax.viewer import Story
from tests.viewer.browser import AGENTS, DRAWINGS
from tests.viewer.pages import recorded, unpack

MARKUP = '</script><b id="x">&amp;Zoë<!--'


class Page(NamedTuple):
    file: object
    first: Story
    second: Story

    def link(self, frame, game=1):
        story = self[game]
        return f"#game={game}&{story.clock}={story.times[frame]}"


@pytest.fixture(scope="module", params=DRAWINGS)
def page(request, browser_tab):
    """Two games. The file and the players of the second have names full of markup."""
    first, second, *_ = recorded(request.param)
    renamed = [dataclasses.replace(player, name=MARKUP) for player in second.players]
    second = dataclasses.replace(second, file=MARKUP, players=renamed)
    file = browser_tab.write(request.param, [first, second], AGENTS[request.param])
    return Page(file, first, second)


@pytest.fixture
def tab(tab, page):
    tab.open(page.file)
    return tab


def frame(tab):
    return tab.get("#slider", "valueAsNumber")


def address(tab):
    return tab.evaluate("location.hash")


def paste(tab, link):
    """Put a link in the open tab's address, and wait for the page to write it back in full."""
    tab.evaluate(f"location.hash = '{link}&pasted'")
    tab.wait_until("!location.hash.endsWith('pasted')")
    return address(tab)


def wait_for_game(tab, number):
    tab.wait_until(f"location.hash.startsWith('#game={number}') && game.index === {number - 1}")


def test_keys_move_through_the_game_whichever_list_was_used(tab, page):
    last = len(page.first.times) - 1
    tab.press("ArrowLeft", "Shift+ArrowRight", "ArrowLeft", "ArrowLeft", "ArrowRight")
    assert (frame(tab), address(tab)) == (9, page.link(9))
    assert tab.get("#time").startswith(f"{page.first.clock} {page.first.times[9]}")
    for control in ("#seat", "#fog", "#speed", "#game", "#slider"):
        tab.get(control, "focus()")
        tab.press("End", "ArrowRight")
        assert address(tab) == page.link(last)
        tab.press("Home", "ArrowRight", "Space")
        assert (address(tab), tab.get("#play")) == (page.link(1), "Pause")
        tab.press("Space")
    assert tab.all("select", "value") == [str(tab.evaluate("game.seat")), "-1", "1"]
    assert not tab.get("#games", "matches(':popover-open')")


def test_keys_with_the_browsers_own_modifiers_are_left_to_it(tab):
    def taken(key, **held):
        event = f"new KeyboardEvent('keydown', {dict(key=key, cancelable=1, **held)})"
        return not tab.evaluate(f"dispatchEvent({event})")

    tab.press("End")
    end = frame(tab)
    assert not taken("ArrowLeft", altKey=1) and not taken("f", ctrlKey=1)
    assert not taken("+", ctrlKey=1) and not taken("[", metaKey=1) and not taken("d", altKey=1)
    assert frame(tab) == end
    assert taken("]", ctrlKey=1, altKey=1)  # AltGr
    wait_for_game(tab, 2)
    assert taken("[", altKey=1)  # Option
    wait_for_game(tab, 1)


def test_play_keeps_its_speed_and_its_place_and_stops_at_the_end(tab, page):
    tab.press("Space")
    tab.animate(0, 250, 500)
    assert (tab.get("#play"), frame(tab)) == ("Pause", 4)  # Eight frames a second.
    tab.press("+", "=", "-")
    tab.animate(60_000)  # A tab that was hidden goes on by a quarter of a second.
    assert frame(tab) == 8
    tab.wait_until(f"location.hash === '{page.link(8)}'")
    tab.reload()
    assert frame(tab) == 8
    tab.press("End", "ArrowLeft", "Space")
    tab.animate(0, 250)
    assert (tab.get("#play"), frame(tab)) == ("Play", len(page.first.times) - 1)
    tab.click("#play")
    assert (tab.get("#play"), frame(tab)) == ("Pause", 0)


def test_links_are_understood_and_clamped(tab, page):
    times = page.first.times
    for clock in ("turn", "tick"):  # The time may lie between two frames.
        assert paste(tab, f"#{clock}={times[4] - 1}") == page.link(3)
    assert paste(tab, "#game=9&turn=99999999") == page.link(-1, game=2)
    assert paste(tab, "#game=x&turn=-4&seat=99&player=-3") == page.link(0)


def test_no_change_of_game_loses_the_place(tab, page):
    tab.press("Shift+ArrowRight", "[")
    assert address(tab) == page.link(10)
    tab.press("]")
    wait_for_game(tab, 2)
    tab.press("ArrowRight", "]")
    assert address(tab) == page.link(1, game=2)
    tab.page.go_back()
    tab.wait_until("game.index === 0")
    assert (frame(tab), address(tab)) == (10, page.link(10))


def test_the_list_opens_a_game_and_names_stay_text(tab, page):
    assert unpack(text := page.file.read_text("utf-8"))[1]["file"] == MARKUP
    assert "://" not in text and 'id="x"' not in text and "default-src 'none'" in text
    tab.click("#game")
    _, first, second = tab.rows("games")
    assert first[:2] == ["1", page.first.file] and page.first.players[0].name in first[2]
    assert first[3].startswith("Lost") and second[1] == MARKUP
    tab.click("#games tr:last-child")
    wait_for_game(tab, 2)
    tab.point_at(*(side / 2 for side in page.second.size))
    assert MARKUP in tab.get("#verdict") and MARKUP in tab.get("title")
    tab.press("g")
    assert tab.evaluate("document.querySelectorAll('b').length") == 0
    tab.press("[")
    wait_for_game(tab, 1)
    assert tab.get("#games .current td") == "1"


@pytest.mark.parametrize("control", ["#timeline .curves", "#charts .curves", "#slider"])
def test_a_drag_goes_on_off_the_control_and_spares_the_address(tab, page, control):
    tab.resize(700, 900)
    tab.evaluate("""{
      window.writes = 0;
      const write = history.replaceState.bind(history);
      history.replaceState = (...all) => { writes++; write(...all); };
      setTimeout = () => 1;
    }""")
    mouse = tab.page.mouse
    left, height = tab.place(control, 0.02)
    width = tab.box(control)["width"]
    mouse.move(left, height)
    mouse.down()
    seen = []
    for step in range(1, 9):
        mouse.move(left + step * width / 8, height - 12 * step)
        seen.append(frame(tab))
        assert tab.box(control)["width"] == width
    mouse.up()
    assert seen == sorted(set(seen)) and seen[-1] == len(page.first.times) - 1
    assert tab.evaluate("writes") <= 2 and address(tab) == page.link(-1)


def test_a_click_on_a_mark_an_event_or_a_turning_point_goes_there(tab, page):
    story, seat = page.first, tab.evaluate("game.seat")
    own = [event for event in story.events if seat in (event.by, event.on) or event.public]
    kind = own[0].kind
    times = sorted(event.time for event in own if event.kind == kind)
    frames = sorted({next(n for n, at in enumerate(story.times) if at >= time) for time in times})
    assert len(tab.all(f'[data-kind="{kind}"] rect')) == len(times)
    tab.page.get_by_role("button", name=kind, exact=True).click()
    assert len(tab.events()) == len(times)
    tab.click("#events p:last-child")
    assert frame(tab) == frames[-1]
    tab.press("p")
    assert frame(tab) == frames[-2]
    tab.press("n")
    assert frame(tab) == frames[-1] and tab.all("#events .current")
    tab.click("[data-kind=Eliminations] rect:last-child")
    assert story.times[frame(tab)] >= story.players[seat].eliminated_at
    tab.point("[data-kind=Eliminations] rect:last-child")
    assert "eliminated" in tab.tip()
    tab.click("#turns button")
    turned = frame(tab)
    tab.press("Home", "End", "t")
    assert frame(tab) == turned


def test_the_board_zooms_about_the_pointer_and_pans(tab, page):
    def spot():
        """Where the middle of the board is painted, and its scale."""
        return tab.evaluate("[...toScreen(game.size[0] / 2, game.size[1] / 2), scale()]")

    tab.press("Shift+ArrowRight")
    whole = tab.evaluate("board.toDataURL()")
    x, y, scale = spot()
    left, top = tab.place("#board", 0, 0)
    mouse = tab.page.mouse
    mouse.move(left + 1 + x + 10, top + 1 + y)
    for zoom in (2, 4):
        mouse.wheel(0, -200)
        tab.wait_until(f"camera.zoom === {zoom}")
    assert spot() == pytest.approx([x - 30, y, 4 * scale], abs=2)
    mouse.down()
    mouse.move(left + 1 + x + 60, top + 1 + y + 20)
    mouse.up()
    tab.press("d")
    assert spot() == pytest.approx([x - 30 + 50 - 80, y + 20, 4 * scale], abs=2)
    mouse.move(0, 0)
    assert tab.evaluate("board.toDataURL()") != whole
    tab.press("0")
    assert tab.evaluate("board.toDataURL()") == whole


def test_the_page_lists_its_keys_and_links(tab):
    tab.press("?")
    listed = tab.get("#help", "innerText")
    assert all(word in listed for word in ("Space", "[ ]", "#game=2", "&tick=80", "&seat=0"))
    assert tab.get("#legend")
