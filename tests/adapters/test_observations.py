import json
import warnings
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from mapped import Mapped
from toy import Toy

from rtsjax import UserError
from rtsjax.adapters import gymnasium_env, observations, pettingzoo_env
from rtsjax.env import Head, Observation

SPEC = replace(
    Toy.spec,
    entity_features=("kind/hut", "kind/tank", "health"),
    seat_features=("cash", "owned/hut", "owned/tank", "owned/ship", "queued/hut"),
    heads=(Head("order", "choice", ("wait", "go", "sell")), Head("target", "pointer")),
)
VIEW = Observation(
    first=np.False_,
    entities=np.float32([[0, 1, 0.1], [1, 0, 1], [1, 0, 0]]),
    present=np.array([True, False, True]),
    owner=np.int32([0, -1, -1]),
    seats=np.float32([[1, 1, 2, 0, 0]]),
    seated=np.array([True]),
    acts=np.array([True]),
    candidates=np.int32([[2]]),
    pairs=np.float32([[[0.5]]]),
    masks={"order": np.array([[True], [False], [True]])},
    grid=np.uint8([[[0, 0], [255, 0], [255, 255]]]),
    secrets=np.float32([[777]]),
)


def test_the_readable_form_names_what_is_present_and_legal():
    features = {"cash": 1, "owned": {"hut": 1, "tank": 2}, "queued": {}}
    assert json.loads(json.dumps(observations.readable(SPEC, VIEW, 0))) == {
        "seat": 0,
        "seats": [{"index": 0, "features": features}],
        "entities": [
            {"index": 0, "owner": 0, "features": {"kind": "tank", "health": 0.1}},
            {"index": 2, "owner": -1, "features": {"kind": "hut", "health": 0}},
        ],
        "slots": [{"index": 0, "options": {"order": ["wait", "sell"]}}],
    }


def test_the_vector_holds_every_array_but_the_secrets_in_order_of_name():
    entities, grid = [0, 1, 0.1, 1, 0, 1, 1, 0, 0], [0, 0, 1, 0, 1, 1]
    expected = [1, 2, *entities, 0, *grid, 1, 0, 1, 0, -1, -1, 0.5, 1, 0, 1, 1, 1, 1, 1, 2, 0, 0]
    found = observations.vector(SPEC, VIEW, 0)
    np.testing.assert_array_equal(found, np.float32(expected), strict=True)


def test_the_image_is_black_where_padded_and_blends_grey_ground_with_red():
    assert observations.image(SPEC, VIEW, 0).tolist() == [[[0, 0, 0], [64, 64, 64], [159, 32, 32]]]


@pytest.mark.parametrize("form", ["readable", "vector", "image"])
def test_each_form_passes_the_checker_and_renders(form):
    env = gymnasium_env(Mapped(), observation=form, render_mode="rgb_array")
    with pytest.raises(UserError, match="has not begun"):
        env.render()
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        warnings.filterwarnings("ignore", ".*alternative render modes")  # It is not registered.
        check_env(env)
    assert env.render().tolist() == [[[64] * 3] * 2] * 2


def test_every_agent_gets_the_form():
    env = pettingzoo_env(Mapped(), observation="image")
    assert [seen.shape for seen in env.reset(seed=0)[0].values()] == [(2, 2, 3)] * 2
    assert env.observation_space("player_1").shape == (2, 2, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observation": "text"}, "one of arrays, readable, vector, image, not 'text'"),
        ({"observation": "image"}, "toy has no grid"),
        ({"render_mode": "rgb_array"}, "toy has no grid"),
        ({"render_mode": "human"}, "render_mode must be one of None, rgb_array"),
    ],
)
def test_a_form_that_cannot_be_given_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        gymnasium_env(Toy(), **options)
