import dataclasses
import math

import jax
import numpy as np
import pytest

import rtsjax
from envs_native.orbitwars.env import OrbitWars
from envs_native.orbitwars.kaggle.episodes import write_episode
from envs_native.orbitwars.rules import Rules, start
from envs_native.orbitwars.viewer import opinions, view_replays
from rtsjax.base.errors import UserError
from rtsjax.config import settings_of
from rtsjax.policy import Policy
from tests.viewer.pages import recorded, story_of, unpack

NAME = '</script><b id="markup">&amp; "Zoë"</b><!--'
# Seed 42: players start on planets 0 and 3, with 10 ships and a production of 3.
ACTIONS = [[[[0, -2.0, 5]], []]] + [[[], []]] * 33


def blank_policy(**settings):
    """All weights are 0, so that biases alone decide. The odds of winning are 3 to 1."""
    env = OrbitWars(**settings)
    config = {"env": {"name": "orbitwars", **settings_of(env)}, "model": {"encoder": "pooled"}}
    policy = Policy("blank", None, env.spec, config)

    def shapes():
        board = start(env.level(0), 2, 1)
        view = env.observe(jax.tree.map(lambda leaf: jax.numpy.asarray(leaf)[None], board))
        noise = jax.numpy.zeros((*view.acts.shape, len(env.spec.heads)))
        return policy.network.init(jax.random.key(0), view, noise=noise)["params"]

    params = jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), jax.eval_shape(shapes))
    params["critic_out"]["bias"][1] = math.log(3)
    heads = tuple(dataclasses.replace(head, hints=()) for head in env.spec.heads)
    return dataclasses.replace(
        policy, stored=params, spec=dataclasses.replace(env.spec, heads=heads)
    )


def frames(page):
    return [game["frames"] for game in unpack(page)]


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    folder = tmp_path_factory.mktemp("games")
    write_episode(folder / "a.json", Rules(), 7, ["first", "second"], [])
    write_episode(folder / "b.json", Rules(), 42, [NAME, "other"], ACTIONS)
    return [folder / "a.json", folder / "b.json"]


@pytest.fixture(scope="module")
def policy():
    return blank_policy(targets=1)


@pytest.fixture(scope="module")
def page(games, policy):
    return view_replays(games, policy)


def test_every_turn_has_the_policys_opinion(page):
    game = frames(page)[1]
    assert [player["win"] for player in unpack(page)[1]["players"]] == [[0.75] * 35] * 2
    assert [choice["planet"] for choice in game[0]["choices"]] == [0, 3]
    # Holding has a logit of 4, and the one target 0. That target is the nearest planet.
    home, *others = game[0]["planets"]
    nearest = min(others, key=lambda planet: math.dist(planet[2:4], home[2:4]))
    assert game[0]["choices"][0] == {"planet": 0, "hold": 0.982, "targets": [[nearest[0], 0.018]]}


def test_the_games_that_the_browser_is_tested_on_have_the_form_of_todays(page):
    def form(story):
        frame, flight = story.frames[0], story.board["flights"][0]
        return (
            [*frame],
            [*frame["choices"][0]],
            [*story.board],
            [*map(type, flight)][1:5],
            len(flight),
        )

    assert form(story_of(unpack(page)[1])) == form(recorded("orbitwars")[0])


@pytest.mark.slow
def test_a_policy_remembers_each_game_from_its_start(games, patient_policy):
    expected = 1 / (1 + np.exp(-np.tanh(np.arange(1, 36) / 50)))  # Longer than one batch.
    first, second = unpack(view_replays(games[1:] * 2, rtsjax.load(patient_policy)))
    assert first == second
    for player in first["players"]:
        np.testing.assert_allclose(player["win"], expected, atol=6e-4)


def test_choices_use_kaggles_ids_and_whole_turns_of_angle():
    rated = {
        "present": np.array([True, True, False, True]),  # The last body is planet 2.
        "acts": np.array([False, False, False, True]),
        "chances": np.tile([[0.4], [0.1], [0.5]], 4),
    }
    assert opinions._choices(rated) == [
        {"planet": 2, "hold": 0.4, "angles": [[3.142, 0.5], [0.0, 0.1]]}
    ]
    pointed = opinions._choices(rated | {"candidates": np.tile([[1], [0]], 4)})
    assert pointed[0]["targets"] == [[0, 0.5], [1, 0.1]]


def test_a_policy_for_another_spec_version_is_refused(games, policy):
    old = dataclasses.replace(policy, spec=dataclasses.replace(policy.spec, version=0))
    with pytest.raises(UserError, match=r"blank is a policy for orbitwars \(spec version 0\)"):
        view_replays(games, old)


def test_an_old_game_is_drawn_from_its_record_but_gets_no_opinion(replay_dir, policy):
    old = [replay_dir / "old_rules" / "75637220.json.gz"]
    assert len(frames(view_replays(old))[0]) == 121
    with pytest.raises(UserError, match="viewed without an agent"):
        view_replays(old, policy)
