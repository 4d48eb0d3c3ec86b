import pickle
from xml.etree import ElementTree

import numpy as np
import pytest

from rtsjax.store.curves import Curves, line_chart


def draw(rows, path):
    curves = Curves()
    for row in rows:
        curves.add(row)
    curves.draw(path)


def lines(svg):
    """The pixels of each line by its name. A plot spans x from 56 to 400, and y from 236 to 54."""
    return {
        line.findtext("{*}title"): [
            tuple(map(float, point.split(","))) for point in line.get("points").split()
        ]
        for line in ElementTree.fromstring(svg).iterfind(".//{*}polyline")
    }


def test_points_land_where_the_axes_say():
    svg = line_chart("A & B", "minutes", {"<elo>": [(0, -200), (5, 0), (10, 200)]})
    assert lines(svg) == {"<elo>": [(56, 236), (228, 145), (400, 54)]}
    labels = [text.text for text in ElementTree.fromstring(svg).iterfind("{*}text")]
    assert labels[:6] == ["A & B", "-200", "-100", "0", "100", "200"]


def test_missing_and_broken_values_are_left_out(tmp_path):
    rows = [
        {"env_steps": 0, "loss": 1.0, "win_rate/starter": None, "launches": 3},
        {"env_steps": 50, "loss": float("nan"), "game_length": None},
        {"env_steps": 100, "loss": 0.0, "win_rate/starter": 0.5},
    ]
    draw(rows, tmp_path / "curves.svg")
    drawn = lines((tmp_path / "curves.svg").read_bytes())
    assert drawn == {"starter": [(400, 145)], "loss": [(56, 54), (400, 236)]}


def test_a_run_without_updates_gets_empty_panels(tmp_path):
    draw([], tmp_path / "curves.svg")
    assert (tmp_path / "curves.svg").read_bytes().count(b"No data yet") == 6


@pytest.mark.parametrize(("value", "y"), [(0, 236), (5, 54), (-1, 236)])
def test_a_constant_is_drawn_against_zero(value, y):
    assert lines(line_chart("", "", {"flat": [(0, value)]})) == {"flat": [(56, y)]}


def test_a_long_log_is_drawn_whole_from_a_summary_that_does_not_grow(tmp_path):
    curves, sizes = Curves(), []
    for step in range(102_400):
        curves.add({"env_steps": step, "loss": step, "payoff/a/b": 1})
        if step + 1 in (800, 102_400):
            sizes.append(len(pickle.dumps(curves)))
    assert sizes[1] < 1.2 * sizes[0]
    curves.draw(tmp_path / "curves.svg")
    line = lines((tmp_path / "curves.svg").read_bytes())["loss"]
    means = 255.5 + 512 * np.arange(200)  # Both axes end at 150,000.
    expected = np.transpose([56 + 344 * means / 150_000, 236 - 182 * means / 150_000])
    np.testing.assert_allclose(line, expected, atol=0.051)


def test_a_long_line_is_averaged():
    svg = line_chart("", "", {"noisy": [(x, x % 2) for x in range(2000)]}, y_range=(0, 1))
    assert [y for _, y in lines(svg)["noisy"]] == [145] * 200
