import math

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from envs_bridged.farama.actions import Actions
from envs_bridged.farama.observations import Observations
from rtsjax import UserError

UNSUPPORTED = [
    spaces.Text(3),
    spaces.Graph(Box(0, 1), None),
    spaces.Sequence(Discrete(2)),
    spaces.OneOf([Discrete(2)]),
]


def random_space(rng, depth=2):
    kind = rng.integers(5 if depth else 3)
    shape = rng.integers(1, 3, rng.integers(1, 3)).tolist()
    if kind == 0:
        return Discrete(rng.integers(1, 5), start=rng.integers(-3, 3))
    if kind == 1:
        return MultiDiscrete(rng.integers(1, 5, shape), start=rng.integers(-3, 3, shape))
    if kind == 2:
        return MultiBinary(shape)
    parts = [random_space(rng, depth - 1) for _ in range(rng.integers(1, 4))]
    return Tuple(parts) if kind == 3 else Dict(dict(zip("zya", parts, strict=False)))


def only(space, member):
    """The mask, in Gymnasium's form, that allows just this member."""
    if isinstance(space, Tuple):
        return tuple(map(only, space, member))
    if isinstance(space, Dict):
        return {key: only(part, member[key]) for key, part in space.items()}
    if isinstance(space, MultiBinary):
        return member

    def hot(count, option):
        return (
            tuple(map(hot, count, option)) if np.ndim(count) else np.eye(count, dtype="b")[option]
        )

    return hot(space.n if isinstance(space, Discrete) else space.nvec, member - space.start)


def features(space, observation):
    observations = Observations(space)
    vector = np.zeros(observations.size, np.float32)
    observations.write(observation, vector, None)
    assert len(set(observations.names())) == len(vector)
    return vector


@pytest.mark.parametrize("seed", range(40))
def test_a_mask_picks_the_member_that_gymnasium_samples_with_it(seed):
    space = random_space(np.random.default_rng(seed))
    space.seed(seed)
    mask = only(space, space.sample())
    actions = Actions(space)
    legal = actions.legal(mask)
    assert [flags.sum() for flags in legal] == [1] * len(actions.choices)
    action = actions.decode([flags.argmax() for flags in legal])
    assert space.contains(action)
    expected = space.sample(mask)
    np.testing.assert_equal(spaces.flatten(space, action), spaces.flatten(space, expected))
    np.testing.assert_equal(actions.legal(np.concatenate(legal)), legal)  # The flat form.


@pytest.mark.parametrize("seed", range(40))
def test_discrete_features_are_those_of_gymnasiums_flatten(seed):
    space = random_space(np.random.default_rng(seed))
    space.seed(seed)
    observation = space.sample()
    np.testing.assert_equal(features(space, observation), spaces.flatten(space, observation))


@pytest.mark.parametrize("seed", range(10))
def test_features_stay_small_whatever_the_bounds(seed):
    rng = np.random.default_rng(seed)
    low, value, high = np.sort(rng.normal(size=(3, 50)) * 10.0 ** rng.integers(-9, 30, 50), axis=0)
    box = Box(np.where(rng.random(50) < 0.2, -np.inf, low), high, dtype=np.float64)
    assert np.abs(features(box, value)).max() < math.log(1e31)


def test_a_box_is_scaled_by_its_bounds_or_squashed():
    largest = np.finfo(np.float32).max
    low, high = np.float32([[-4, 1000, 3, 0, -np.inf, -largest], [2, 1002, 3, 1000, 0, largest]])
    found = features(Box(low, high), [-1, 1000.5, 3, 9, -99, 0])
    np.testing.assert_allclose(
        found, [-0.25, -0.5, 0, 0.009, math.log(10), -math.log(100), 0], 1e-6
    )


def test_a_binary_mask_forces_bits_as_in_gymnasium_unless_it_is_boolean():
    legal = Actions(MultiBinary(3)).legal
    np.testing.assert_equal(legal(np.int8([0, 1, 2])), [[1, 0], [0, 1], [1, 1]])
    np.testing.assert_equal(legal([False, True, True]), [[1, 0], [1, 1], [1, 1]])


def test_a_mask_is_no_feature_even_if_the_space_omits_it():
    seen = {"observation": 1, "action_mask": [1, 1]}
    declared = Dict(observation=Discrete(2), action_mask=MultiBinary(2))
    assert features(declared, seen).tolist() == features(Discrete(2), seen).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("shape", "image"),
    [((84, 80), (84, 80, 1)), ((4, 84, 80), (84, 80, 4)), ((210, 160, 3),) * 2, ((7, 7, 3), None)],
)
def test_large_arrays_of_bytes_are_images(shape, image):
    found = Observations(Box(0, 255, shape, np.uint8)).image
    assert (found and found.shape) == image


@pytest.mark.parametrize("space", [*UNSUPPORTED, Box(0, 1)], ids=lambda each: type(each).__name__)
def test_an_unsupported_space_is_refused_by_name(space):
    for kind in [Actions] if isinstance(space, Box) else [Actions, Observations]:
        with pytest.raises(UserError, match=f"space is a {type(space).__name__}"):
            kind(space)
        with pytest.raises(UserError, match=f"space holds a {type(space).__name__}"):
            kind(Dict(part=Tuple([Discrete(2), space])))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Actions(MultiBinary(65)), "65 choices"),
        (lambda: Actions(Discrete(10**9)), "1000000000 options"),
        (lambda: Actions(Discrete(3)).legal([1, 1]), "2 flags, for 3"),
        (lambda: Observations(Discrete(10**9)), "at most 16384"),
        (lambda: Observations(Box(0, 255, (256, 256, 3), np.uint8)), "at most 131072"),
        (lambda: features(Dict(x=Box(0, 1, (2,))), {"x": [0, np.nan]}), r"obs.x\[1\] is nan"),
        (lambda: features(Box(-np.inf, np.inf), [np.inf]), "is inf, and must be finite"),
        (lambda: features(Box(0, 1, (2,)), [0]), "obs does not fit its space"),
        (lambda: features(Discrete(2), 2), "is 2: not in its space"),
    ],
)
def test_what_does_not_fit_is_named(attempt, message):
    with pytest.raises(UserError, match=message):
        attempt()
