"""A game with a map: the grid encoder, the cell head, and masks that depend on the order."""

import jax
import numpy as np
import pytest

from rtsjax.adapters.actions import random_options, to_action
from rtsjax.env import Head, Observation, Spec, stack_levels
from rtsjax.nets.config import Model
from rtsjax.nets.grids import ResNet
from rtsjax.nets.network import Network

HEADS = (
    Head("order", "choice", ("wait", "north", "corners")),
    Head("cell", "cell", follows="order", rows=(-1, 0, 1)),
    Head("size", "choice", ("small", "large"), follows="order", rows=(0, -1, 0)),
)
NETWORK, GAMES = Network(Model(width=8, depth=1, grid_depth=2), "float32", HEADS), 64


def views(rows=3, columns=4):
    """A map of 3 by 4 cells, padded."""
    rng = np.random.default_rng(0)
    grid, allowed = np.zeros((rows, columns, 2), np.uint8), np.zeros((2, rows, columns), bool)
    grid[:3, :4] = rng.integers(1, 256, (3, 4, 2))
    allowed[0, 0, :4] = allowed[1, 0, 0] = allowed[1, 2, 3] = True
    one, yes = np.ones((1, 1), np.float32), np.ones(1, bool)
    view = Observation(
        *(False, one, yes, np.int32([0]), one, yes, yes, np.int32([[0]]), one[None]),
        masks={"cell": allowed.reshape(2, -1, 1)},
        grid=grid,
        crop=rng.integers(256, size=(16, 16, 3), dtype=np.uint8),
    )
    return jax.tree.map(lambda leaf: np.tile(leaf, (GAMES, 1) + (1,) * np.ndim(leaf)), view)


@pytest.fixture(scope="module")
def played():
    params = jax.tree.map(
        lambda leaf: leaf + 0.05 * (leaf.ndim == 1), NETWORK.initial_params(0, views())
    )
    keys = jax.random.split(jax.random.key(0), GAMES)
    return params, jax.jit(NETWORK.act)(params, views(), keys)


def test_the_order_picks_the_joint_mask_and_the_heads_that_are_used(played):
    spec, rng = Spec("map", 1, 1, 1, (), (), (), HEADS, ()), np.random.default_rng(0)
    for action in (played[1].action, to_action(spec, views(), random_options(spec, views(), rng))):
        order, cell, size = np.asarray(action)[:, 0, 0].T
        assert [set(cell[order == k]) for k in range(3)] == [{0}, {0, 1, 2, 3}, {0, 11}]
        assert [set(size[order == k]) for k in range(3)] == [{0, 1}, {0}, {0, 1}]


def test_scoring_ignores_what_an_unused_head_drew(played):
    params, decision = played
    scored = jax.jit(NETWORK.score)(params, views(), decision.action)
    np.testing.assert_allclose(scored.log_prob, decision.log_prob, atol=1e-5)


def test_the_same_weights_decide_the_same_on_a_padded_map(played):
    params, decision = played
    action = np.array(decision.action)
    action[..., 1] = action[..., 1] // 4 * 7 + action[..., 1] % 4
    padded = jax.jit(NETWORK.score)(params, views(6, 7), action)
    np.testing.assert_allclose(padded.log_prob, decision.log_prob, atol=1e-5)
    np.testing.assert_allclose(padded.value, decision.value, atol=1e-5)


@pytest.mark.parametrize("image", ["grid", "crop"])
def test_every_pixel_reaches_the_value(played, image):
    params, view = played[0], views()

    def value(pixels):
        return NETWORK.score(params, view._replace(**{image: pixels}), played[1].action).value.sum()

    slopes = jax.jit(jax.grad(value))(getattr(view, image).astype(np.float32))
    assert abs(slopes[0]).sum(axis=-1).all()


def test_levels_of_different_sizes_are_padded_with_zeros():
    levels = stack_levels([(np.ones((1, 2), np.uint8), 5), (np.ones((2, 1), np.uint8), 6)])
    assert levels[0].tolist() == [[[1, 1], [0, 0]], [[1, 0], [1, 0]]]
    assert (levels[0].dtype, levels[1].tolist()) == (np.uint8, [5, 6])


def test_the_resnet_reads_each_matrix_as_a_row_of_its_kernel(form):
    """Stored policies rely on this layout."""
    resnet, rng = ResNet(Model(grid_width=2), "float32"), np.random.default_rng(0)
    grid = views(4, 6).grid[0, 0]
    shapes = jax.eval_shape(resnet.init, jax.random.key(0), grid, None)["params"]
    params = jax.tree.map(lambda leaf: rng.standard_normal(leaf.shape, np.float32), shapes)
    inside = grid[..., :1] > 0

    def convolve(cells, name):
        padded, total = np.pad(cells.clip(0) * inside, [(1, 1), (1, 1), (0, 0)]), 0 * cells
        for y, x, k in np.ndindex(4, 6, 3):
            row = params[f"block_0_{name}_{k}"]
            total[y, x] += padded[y + k, x : x + 3].ravel() @ row["kernel"] + row["bias"]
        return total

    cells = grid / 255 @ params["stem"]["kernel"] + params["stem"]["bias"]
    cells = (cells + convolve(convolve(cells, "in"), "out")) * inside
    embedded, summary = jax.jit(lambda: resnet.apply({"params": params}, grid, None))()
    np.testing.assert_allclose(embedded, cells, atol=1e-4)
    np.testing.assert_allclose(summary, cells.clip(0).sum(axis=(0, 1)) / 12, atol=1e-4)
