import itertools

import numpy as np

from envs_native.openfront.viewer import territories


def follow(*owners):
    """The `Territories` of a game with these grids of rows, and its frames."""
    followed = territories.Territories(np.ones(owners[0].shape, int), step=1, rows=5)
    return followed, [*map(followed.advance, owners)]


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
