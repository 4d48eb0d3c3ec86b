import gzip
import json
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from recipes import Builder

import rtsjax
from rtsjax.base.errors import UserError
from rtsjax.env import stack_levels, training_settings
from rtsjax.goals import hindsight, strategies, wrapper
from rtsjax.goals.config import Goals

SPEC = replace(Builder.spec, builds=tuple("abcd"))
build = jax.jit(wrapper.build)


def distances(entry, builds, places=None):
    goal, progress = strategies.parse(SPEC, entry), wrapper.begin(jnp.int32(0), 4)
    for name, place in zip(builds, places or [(np.nan, np.nan)] * len(builds), strict=True):
        progress = build(progress, goal, np.int32(".abcd".index(name)), np.float32(place))
    return wrapper.distances(progress, goal)


@pytest.mark.parametrize(
    ("builds", "edits", "differences"),
    [
        ("", 4, 3),
        ("a.b..ac", 0, 0),
        ("bac", 1, 0),  # One left out.
        ("abdac", 1, 1),  # One too many.
        ("adac", 1, 2),  # One for another.
        ("baac", 2, 0),  # A swap is two.
        ("dddddd", 6, 4),
        ("abac" + "a" * 30 + "d", 16, 1),  # Only the first 20 make the order.
    ],
)
def test_both_distances_by_hand(builds, edits, differences):
    assert distances({"order": "abac"}, builds) == pytest.approx([edits / 4, differences / 3])


def test_a_match_in_the_wrong_place_costs_up_to_four_fifths():
    entry = {"order": "abc", "places": [[0, 0], [10, 10], [20, 20]]}
    found = distances(entry, "abc", [(0.6, 0.8), (10, 10), (50, 20)])
    assert found[0] == pytest.approx((1 / 5 + 0 + 0.8) / 3)


def test_the_edit_distance_agrees_with_its_recursive_definition():
    def edits(a, b):
        if not (a and b):
            return len(a + b)
        return min(edits(a[1:], b) + 1, edits(a, b[1:]) + 1, edits(a[1:], b[1:]) + (a[0] != b[0]))

    rng = np.random.default_rng(0)
    for _ in range(40):
        order, builds = ("".join(rng.choice([*"abc"], rng.integers(1, 7))) for _ in range(2))
        assert distances({"order": order}, builds)[0] == pytest.approx(
            edits(order, builds) / len(order)
        )


def start(entries, config, games=1, goal=None):
    env = wrapper.GoalWrapper(
        Builder(), [strategies.parse(Builder.spec, each) for each in entries], config
    )
    settings = training_settings(stack_levels([env.level(0)]), games)._replace(goal=goal)
    keys = jax.random.split(jax.random.key(0), games)
    return env, keys, settings, *jax.jit(env.reset)(keys, settings)


def test_rewards_are_the_fall_in_distance_until_the_source_game_is_outlasted():
    config = Goals(order=3, built=8, span=1)
    env, keys, settings, state, first = start(
        [{"order": "aba", "steps": 3}], config, goal=np.int32([[0, 1]])
    )
    step, rewards = jax.jit(env.step), []
    for name in "a.ba..":
        action = np.tile(np.int32([name != ".", name == "b"]), (1, 2, 1, 1))
        state, view, outcome = step(state, action, keys, settings)
        rewards.append(outcome.reward[0, :, 2:])
    expected = [[1, 4], [0, 0], [1, 4 / 4], [0, 0], [0, 0], [0, 0]]
    np.testing.assert_allclose(np.array(rewards)[:, 0], expected, atol=1e-5)
    assert not np.array(rewards)[:, 1].any()  # The second seat's goal is blank,
    assert not first.goal[0, 1].any()  # and so is what it sees.
    np.testing.assert_array_equal(view.goal, first.goal)  # A new game starts afresh.


def test_goals_are_drawn_for_each_player_and_sometimes_blanked():
    *_, state, _ = start([{"order": "a"}, {"order": "b"}], Goals(blank=0.2), games=1000)
    drawn = np.asarray(state.trails.goal)
    assert np.bincount(drawn.ravel()) / 2000 == pytest.approx([0.4, 0.4, 0.2], abs=0.04)
    assert (drawn[:, 0] == drawn[:, 1]).mean() == pytest.approx(0.36, abs=0.05)


class Sided(Builder):
    """The first seat is in one situation and the second in another. A step takes 2."""

    spec = replace(Builder.spec, situations=("north/AvB", "north/BvA"))

    def step(self, state, action, keys, settings):
        after, view, outcome = super().step(state, action, keys, settings)
        return after, view, outcome._replace(elapsed=jnp.full(outcome.valid.shape, 2.0))

    def _observe(self, state):
        view = super()._observe(state)
        return view._replace(situation=jnp.arange(2)[:, None] + 0 * view.seated)


def test_a_goal_is_drawn_only_where_it_fits_and_lasts_by_the_games_clock():
    patterns = ("south/*", "*/AvB", "south/BvA", "north/A*")
    wanted = [
        strategies.parse(Sided.spec, {"order": "aa", "steps": 2, "situation": p}) for p in patterns
    ]
    env = wrapper.GoalWrapper(Sided(), wanted, Goals(blank=0))
    keys = jax.random.split(jax.random.key(0), 40)
    settings = training_settings(stack_levels([env.level(0)]), 40)
    state, _ = jax.jit(env.reset)(keys, settings)
    step = jax.jit(env.step)
    assert [set(seat.tolist()) for seat in state.trails.goal.T] == [{1, 3}, {4}]
    for expected in (0.5, 0):
        state, _, outcome = step(state, np.tile(np.int32([1, 0]), (40, 2, 1, 1)), keys, settings)
        assert (outcome.reward[:, 0, 2] == expected).all()


def test_the_wrapped_game_keeps_the_contract():
    env, *_ = start([{"order": "ab"}], Goals())
    rtsjax.check_env(env.seating(2).without_bots())
    assert env.seating(2).without_bots().spec.rewards[-2:] == wrapper.REWARDS


@pytest.mark.parametrize("encode", [str.encode, lambda text: gzip.compress(text.encode("utf-16"))])
def test_a_goal_is_written_and_read_back(tmp_path, encode):
    built, path = ["b", "a", *["b"] * 20, "d"], tmp_path / "my goals.json"
    strategies.write(
        path, SPEC.game, {"won": strategies.entry(built, 24.5, np.arange(46.0).reshape(23, 2))}
    )
    path.write_bytes(encode(path.read_text()))
    found = strategies.read(Goals(str(path), only=["c"]), SPEC)
    assert found["c"].order.tolist() == [3] * 20
    assert found["won"].order.tolist() == [2, 1, *[2] * 18]
    assert found["won"].places[:2].tolist() == [[0, 1], [2, 3]]
    assert (found["won"].built.tolist(), found["won"].steps) == ([True, True, False, True], 25)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "Upgrade rtsjax"),
        ({"format_version": None}, "not a file of goals"),
        ({"format_version": "1"}, "format_version '1'. Write a whole number"),
        ({"game": "other"}, "not for toy"),
        ({"goals": {}}, "holds no goals"),
        ({"goals": {"x": {"order": ["e"]}}}, "'x'.*one of a, b, c, d"),
        ({"goals": {"x": {"order": ["a"] * 21}}}, "from 0 to 20"),
        ({"goals": {"x": {"order": ["a"], "places": [1]}}}, "malformed"),
        ({"goals": {"x": []}}, "malformed"),
        ({"goals": {"x": {"order": ["a "]}}}, r"'a ' is not a build .* Did you mean 'a'\?"),
        ({"goals": {"x": {"order": {"a": 3}}}}, "order must be a list"),
        ({"goals": {"x": {"built": ["a"]}}}, "no order"),
        ({"goals": {"x": {"order": ["a"], "Step": 9}}}, "Did you mean 'steps'"),
        ({"goals": {"x": {"order": ["a"], "steps": True}}}, "steps must be a number, not True"),
        ({"goals": {"x": {"order": ["a"], "situation": ["north"]}}}, "one text"),
        ({"goals": {"x": {"order": ["a"], "places": [[np.inf, 1]]}}}, "x and y .* not inf"),
        ({"goals": {"x": {"order": ["a"], "places": [[1e39, 1]]}}}, r"x and y .* not 1e\+39"),
        ({"goals": {"x": {"order": ["a"], "places": [[None, 1]]}}}, "x and y .* not nan"),
        ({"goals": {"x": {"order": ["a"], "places": [["n/a", 1]]}}}, "not 'n/a'"),
        ({"goals": {"x": {"order": [*"abc"], "places": [[1, 2, 3], [4, 5, 6]]}}}, "its 3 builds"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, change, message):
    (path := tmp_path / "goals.json").write_text(
        json.dumps({"format_version": 1, "game": "toy"} | change)
    )
    with pytest.raises(UserError, match=message):
        strategies.read(Goals(str(path)), SPEC)


def test_a_goal_is_read_as_it_was_typed(tmp_path):
    entry = {"order": [*"abb"], "built": None, "steps": "240.5", "situation": " North/avb "}
    entry |= {"places": [None, [np.nan, np.nan], ["1.5", 2]], "note": "Mine"}
    strategies.write(path := tmp_path / "goals.json", SPEC.game, {"x": entry})
    goal = strategies.read(Goals(str(path)), Sided.spec)["x"]
    assert (goal.steps, goal.fits.tolist(), goal.built.tolist()) == (241, [True, False], [True] * 2)
    np.testing.assert_array_equal(goal.places[:3], [[np.nan] * 2, [np.nan] * 2, [1.5, 2]])


def test_no_goal_is_lost_to_another(tmp_path):
    path, entries = tmp_path / "goals.json", {"a": {"order": ["b"]}, "copy": {"order": ["a"]}}
    strategies.write(path, SPEC.game, entries)
    with pytest.raises(UserError, match=r"named 'a', as goals.only does"):
        strategies.read(Goals(str(path), only=["a"]), SPEC)
    path.write_text(path.read_text().replace("copy", "a"))
    with pytest.raises(UserError, match="has 'a' twice"):
        strategies.read(Goals(str(path)), SPEC)


def test_a_file_that_fits_nowhere_is_refused_beside_other_goals(tmp_path):
    strategies.write(
        path := tmp_path / "a", SPEC.game, {"x": {"order": ["a"], "situation": "south/*"}}
    )
    with pytest.raises(UserError, match=r"No goal in .* is for a situation"):
        strategies.read(Goals(str(path), only=["a"]), Sided.spec)


def test_a_goal_in_hindsight_is_shown_as_the_wrapper_would_show_it():
    names = "ab" * 11 + "ac"
    builds = [(2 * k, name, [k, -k]) for k, name in enumerate(names)]
    kept = hindsight.milestones(builds)
    assert kept == [*builds[:20], builds[-1]]
    shown = hindsight.features(SPEC, kept, np.arange(2 * len(names)))
    goal = strategies.parse(SPEC, strategies.entry(names, 9, [place for *_, place in builds]))
    progress, features = wrapper.begin(jnp.int32(0), 4), jax.jit(wrapper.features)
    for step, name in enumerate(".".join(names) + "."):
        np.testing.assert_array_equal(shown[step], features(progress, goal))
        progress = build(progress, goal, np.int32(".abcd".index(name)), np.zeros(2, "f"))
