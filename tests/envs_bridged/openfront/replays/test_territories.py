import itertools
from unittest import mock

import numpy as np

from envs_bridged.openfront.replays import territories
from envs_bridged.openfront.replays.stories import stories
from envs_bridged.openfront.simulation import SceneSizes


def follow(*owners):
    """The `Territories` of a game with these grids of rows, and its frames."""
    game = mock.Mock(shape=owners[0].shape, sizes=SceneSizes(rows=5))
    game.terrain.return_value = np.full(game.shape, 128, np.uint8)
    game.tiles.side_effect = owners
    followed = territories.Territories(game)
    return followed, [followed.advance() for _ in owners]


def test_a_name_is_in_the_thick_of_its_land_even_if_that_has_another_at_its_middle():
    owner = np.ones((9, 21), np.uint16)
    owner[1:8, 9:20] = 2
    _, (frame,) = follow(owner)
    assert frame["names"] == [[0, 4, 4, 5], [1, 14, 4, 4]]


def test_a_name_stays_put_until_its_place_is_lost():
    wide, wider, lost = np.zeros((3, 9, 30), np.uint16)
    wide[:, :9] = wider[:, :21] = lost[:, 12:21] = 1
    _, frames = follow(wide, wider, lost)
    assert [frame["names"][0][1:3] for frame in frames] == [[4, 4], [4, 4], [16, 4]]


def test_neighbours_are_those_who_ever_meet_if_only_across_a_river():
    early, late = np.zeros((2, 1, 40), np.uint16)
    early[0, :10], early[0, 10:20], early[0, 30:] = 1, 2, 3
    late[0, :27], late[0, 30:] = 2, 3
    followed, _ = follow(early, late)
    assert np.argwhere(np.triu(followed.neighbours())).tolist() == [[0, 1], [1, 2]]


def test_neighbours_in_a_crowd_get_colours_that_are_far_apart():
    """A hundred squares, which also touch at their corners."""
    places = np.array([*itertools.product(range(10), repeat=2)])
    neighbours = np.abs(places[:, None] - places).max(-1) == 1
    names = territories.choose_colours(neighbours, [n % 11 == 0 for n in range(100)])
    assert "blue" not in names and len(set(names[::11])) == 10
    rgb = np.array([territories.to_rgb(name) for name in names])
    assert np.linalg.norm(rgb[:, None] - rgb, axis=-1)[neighbours].min() > 80


def test_a_large_map_is_sampled(write_record, monkeypatch):
    monkeypatch.setattr(territories, "SIDE", 32)
    (story,) = stories([write_record()], None)
    assert (story.board["shape"], story.board["step"], story.size) == ([16, 32], 2, (64, 32))
    assert 48 <= story.frames[0]["names"][0][1] < 56  # The bot's columns.
