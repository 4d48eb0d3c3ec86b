"""The page in a browser."""

import itertools

import pytest

from rtsjax.comparing import round_robin
from rtsjax.comparing.standings import Standings
from tests.comparing.made_up import MARKUP, logging, page_of, write_run

pytestmark = pytest.mark.usefixtures("toy_configs")
METRIC = f"loss/{MARKUP}"


@pytest.fixture
def show(tab, tmp_path, monkeypatch):
    """Opens the page of two seeds and a third run, whose games had the given results."""
    write_run(tmp_path / "a&amp;", logging(METRIC, 1, 3, 5), total_steps=30, init="x")
    write_run(tmp_path / "b", logging(METRIC, 3, 7), total_steps=30, init="x", seed=1)
    write_run(tmp_path / "c", logging(METRIC, 0, 8), steps=15, init="<b>")

    def open_page(results=(), *tables):
        def standings(runs, *_):
            usual = {"games": 20, "mean_return": 1.5}
            rows = [usual | {"agent": r.name} | row for r, row in zip(runs, results, strict=False)]
            return Standings(runs, "env=toy", rows, *tables) if results else None

        monkeypatch.setattr(round_robin, "round_robin", standings)
        page_of(tmp_path)
        tab.page.goto((tmp_path / "page.html").as_uri())
        return tab

    return open_page


def test_hovering_the_axes_and_the_legend(show):
    browser = show()
    browser.point("svg", 0.68)
    assert browser.rows("tip") == [
        ["Env steps: 20"],
        ["init=x", "5", "3 to 7", "2 of 2 runs"],
        ["init=<b>", "2.667"],  # A third of the way from 0 to 8.
    ]
    assert browser.evaluate("document.querySelectorAll('.partial').length") == 1
    browser.click("#axes [value=cpu_seconds]")
    browser.point("svg", 0.95)
    assert browser.rows("tip") == [["CPU seconds: 18"], ["init=x", "5", "5 to 5", "1 of 2 runs"]]
    browser.click("#legend button")
    browser.point("svg", 0.95)
    assert browser.rows("tip") == [["CPU seconds: 12"], ["init=<b>", "8"]]
    for shown in (["true", "false"], ["true", "true"]):
        browser.get("#legend button", "dispatchEvent(new MouseEvent('click', {shiftKey: true}))")
        assert browser.evaluate("[...byId('legend').children].map(b => b.ariaPressed)") == shown


def test_the_table_has_keys_seeds_and_finals_as_text(show):
    browser = show()
    rows = [["init=x", "x", "0, 1", "6 ± 1.4"], ["init=<b>", "<b>", "0", "8"]]
    assert browser.rows("groups") == [["Group", "init", "Seeds", METRIC], *rows]
    browser.get("#groups th:last-child", "click()")
    assert browser.rows("groups")[1:] == rows[::-1]
    assert browser.rows("runs")[1] == ["a&amp;", "init=x", "0", "30", "6", "18"]
    assert browser.evaluate("document.querySelector('b')") is None


def test_the_matrix_is_ranked_and_pools_groups(show):
    games = [[0, 10, 10], [10, 0, 10], [10, 10, 0]]
    points = [[0, 5, 1], [5, 0, 4], [9, 6, 0]]
    browser = show([{"elo": -100}, {"elo": -20}, {"elo": 120}], points, games)
    assert [row[:2] for row in browser.rows("group-results")[1:]] == [
        ["init=<b>", "+120"],
        ["init=x", "-60 ± 57"],
    ]
    assert browser.rows("matrix")[1] == ["1. c", "", "60%10", "90%10"]
    browser.get("#pooling [value=groups]", "click()")
    assert browser.rows("matrix")[1:] == [["1. init=<b>", "", "75%20"], ["2. init=x", "25%20", ""]]


@pytest.mark.parametrize("winners", [True, False])
def test_a_game_of_one_side_has_no_elo(show, winners):
    row = {"win_rate": 0.5, "win_rate_interval": [0.3, 0.7]} if winners else {}
    browser = show([*itertools.repeat(row, 3)])
    rate = ["50% (30% to 70%)"] if winners else []
    assert browser.rows("agents")[3][:-1] == ["c", *rate, "1.5", "20"]
    assert browser.get("#pairs", "hidden")
