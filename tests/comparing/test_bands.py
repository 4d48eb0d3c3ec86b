import numpy as np

from rtsjax.comparing.bands import band, thin


def of(*curves, **keys):
    found = band([np.array(curve, float) for curve in curves], **keys)
    return {name: values.tolist() for name, values in found._asdict().items()}


def test_a_run_counts_only_between_its_own_ends():
    assert of([(10, 0), (20, 2), (30, 4)], [(15, 5), (25, 7)]) == {
        "x": [10, 15, 20, 25, 30],
        "mean": [0, 3, 4, 5, 4],
        "low": [0, 1, 2, 3, 4],
        "high": [0, 5, 6, 7, 4],
        "runs": [1, 2, 2, 2, 1],
    }


def test_a_long_curve_is_drawn_through_the_means_of_neighbours():
    assert thin(np.arange(12.0).reshape(6, 2), 2).tolist() == [[2, 3], [8, 9]]


def test_a_coarse_grid_keeps_a_run_of_one_point():
    found = of([(0, 0), (10, 0)], [(3, 8)], most=2)
    assert (found["x"], found["mean"]) == ([0, 3, 10], [0, 4, 0])


def test_points_without_an_x_are_left_out():
    assert of([(np.nan, 1), (2, 3)])["mean"] == [3]
    assert band([np.array([[np.nan, 1]])]) is None
