"""Both forms of each operation, against NumPy and SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal

from rtsjax.runtime.ops import grids


def correlated(planes, kernel):
    def output(image, channel):
        pairs = zip(planes[:, image], np.moveaxis(kernel[..., channel], -1, 0), strict=True)
        return sum(signal.correlate2d(plane, taps, "same") for plane, taps in pairs)

    images, channels = range(planes.shape[1]), range(kernel.shape[-1])
    return np.array([[output(image, channel) for image in images] for channel in channels])


@pytest.mark.parametrize("cached", [1, 2 * 70, 2**20])  # One image at a time, two, and all six.
def test_a_convolution_and_its_gradients(form, cached, monkeypatch):
    monkeypatch.setattr(grids, "CACHED_VALUES", cached)
    normal = np.random.default_rng(0).standard_normal
    planes, other_planes = normal((2, 2, 6, 5, 7), np.float32)
    kernel, other_kernel = normal((2, 3, 3, 2, 3), np.float32)
    weights = normal((3, 6, 5, 7), np.float32)

    @jax.jit
    def run(planes, kernel):
        outputs, backward = jax.vjp(grids.convolve, planes, kernel)
        return outputs, *backward(weights)

    outputs, of_planes, of_kernel = run(planes, kernel)
    np.testing.assert_allclose(outputs, correlated(planes, kernel), atol=1e-5)
    # It is linear in each input, so the slope in any direction is the output for that direction.
    slopes = (of_planes * other_planes).sum(), (of_kernel * other_kernel).sum()
    moved = correlated(other_planes, kernel), correlated(planes, other_kernel)
    np.testing.assert_allclose(slopes, [(weights * each).sum() for each in moved], atol=1e-3)
    assert ("stablehlo.convolution" in run.lower(planes, kernel).as_text()) == (form != "cpu")


@pytest.mark.parametrize("columns", [3, 200])
def test_a_frame_of_zeros(form, columns):
    values = np.arange(1, 1 + 2 * columns, dtype=np.uint16).reshape(2, columns)
    np.testing.assert_array_equal(grids.frame(values), np.pad(values, 1), strict=True)


def test_settling_stops_at_its_limit_and_says_if_it_had_ended(form):
    def count_down(start):
        return grids.settle(lambda left: jnp.maximum(left - 1, 2), start, 4)

    left, settled = jax.jit(jax.vmap(count_down))(jnp.array([2, 5, 6, 7, 50]))
    assert left.tolist() == [2, 2, 2, 3, 46]
    assert settled.tolist() == [True, True, False, False, False]


def test_an_overlay_has_only_the_wanted_layers(form):
    layers = jnp.array([[1, 5, -1], [9, 9, 9], [3, 2, -2]])
    wanted = jnp.array([[True, False, True], [False] * 3, [True] * 3])
    overlay = jax.jit(jax.vmap(lambda wanted: grids.overlay(lambda k: layers[k], wanted)))
    assert overlay(wanted).tolist() == [[3, 5, 0], [0, 0, 0], [9, 9, 9]]


def test_a_dropped_row_reaches_no_other_table():
    index, rows = jnp.array([[0, 2, 0], [1, 1, 2]]), jnp.array([[1.0, 10], [2, 20], [4, 40]])
    expected = [[[5, 50], [0, 0]], [[0, 0], [3, 30]]]
    assert grids.sum_by(index[0], rows, 2).tolist() == expected[0]
    assert jax.vmap(lambda own: grids.sum_by(own, rows, 2))(index).tolist() == expected
    by_rows = jax.vmap(lambda own: grids.sum_by(index[0], own, 2))(jnp.stack([rows, -rows]))
    assert by_rows.tolist() == [expected[0], [[-5, -50], [0, 0]]]
