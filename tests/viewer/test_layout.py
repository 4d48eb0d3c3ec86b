"""At four sizes of window and in a wide font, nothing that holds a number is cut or covered."""

import itertools

import pytest

from tests.viewer.browser import AGENTS, DRAWINGS, SIZES
from tests.viewer.pages import recorded

# Every number on the page that is broken over lines, cut at a side or under something else.
# Rows that are scrolled out of their panel do not count, and nor does a name that is shortened.
SPOILT_NUMBERS = """() => {
  const spoilt = [];
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const boxes = [];
  while (walker.nextNode()) {
    const node = walker.currentNode;
    const element = node.parentElement;
    if (!element.checkVisibility() || element.matches("option, script")) continue;
    for (const found of node.data.matchAll(/\\d([\\d,.:]*\\d)?%?/g)) {
      const range = new Range();
      range.setStart(node, found.index);
      range.setEnd(node, found.index + found[0].length);
      const box = range.getBoundingClientRect();
      const fault = what => spoilt.push(`${found[0]} in "${node.data}" is ${what}`);
      let shown = true;
      for (let outer = element; outer && shown; outer = outer.parentElement) {
        const {overflowX, overflowY} = getComputedStyle(outer);
        if (overflowX === "visible" && outer.parentElement) continue;
        const room = outer.getBoundingClientRect();
        const scrolls = overflowY === "auto";
        if (scrolls && (box.bottom <= room.top + 1 || box.top >= room.bottom - 1)) shown = false;
        else if (box.left < room.left - 0.5 || box.right > room.right + 0.5) fault("cut");
        else if (scrolls && (box.top < room.top - 1 || box.bottom > room.bottom + 1)) fault("cut");
      }
      if (new Set([...range.getClientRects()].map(each => each.top)).size > 1) fault("wrapped");
      const over = other => Math.min(box.right, other.right) - Math.max(box.left, other.left) > 1
        && Math.min(box.bottom, other.bottom) - Math.max(box.top, other.top) > 1;
      if (shown && boxes.some(over)) fault("covered");
      if (shown) boxes.push(box);
    }
  }
  return spoilt;
}"""
PARTS = "section, canvas, nav > *"
BOX = "getBoundingClientRect().toJSON()"


@pytest.fixture(scope="module", params=DRAWINGS)
def page(request, browser_tab):
    stories = recorded(request.param)
    return browser_tab.write(request.param, stories, AGENTS[request.param]), len(stories[0].times)


def overlap(one, other):
    sides = ("left", "right"), ("top", "bottom")
    return all(one[low] < other[high] and other[low] < one[high] for low, high in sides)


def check_board(tab):
    """Returns its texts."""
    texts = tab.texts()
    width, height = tab.evaluate("[board.width, board.height]")
    for each in texts:
        assert each["size"] >= 10, each
        assert 0 <= each["left"] <= each["right"] <= width, each
        assert 0 <= each["top"] <= each["bottom"] <= height, each
    assert not [pair for pair in itertools.combinations(texts, 2) if overlap(*pair)]
    return texts


@pytest.mark.parametrize(("width", "height"), SIZES)
def test_every_number_can_be_read_and_nothing_jumps(tab, page, width, height):
    file, frames = page
    tab.resize(width, height)
    tab.open(file)
    places = tab.all(PARTS, BOX)
    written = 0
    for frame in (frames // 5, frames // 2, 4 * frames // 5, frames - 2, frames - 1):
        tab.evaluate(f"seek({frame})")
        assert tab.evaluate(SPOILT_NUMBERS) == []
        assert tab.all(PARTS, BOX) == places
        written += len(check_board(tab))
    assert written
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    for part in ("#verdict", "#board", "nav", "#players .followed", "#action", "#choices"):
        assert tab.box(part)["bottom"] <= height, part
    assert width < 860 or tab.box("#axis")["bottom"] <= height


def test_the_check_of_numbers_finds_each_fault(tab):
    styles = {
        "cut": "width: 20px; overflow: hidden",
        "wrapped": "width: 20px; overflow-wrap: anywhere",
        "covered": "line-height: 0; width: 0",
    }
    for fault, style in styles.items():
        tab.page.set_content(f'<p style="{style}">3,508,916 3,508,917</p>')
        assert fault in [each.split()[-1] for each in tab.evaluate(SPOILT_NUMBERS)]
