import dataclasses
import itertools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rtsjax
from envs_native.orbitwars.env import OrbitWars
from envs_native.orbitwars.kaggle.game import Game
from envs_native.orbitwars.kaggle.verify import resimulate
from rtsjax import UserError
from rtsjax.policy import Policy
from rtsjax.training import warm_start
from rtsjax.training.presets import train_config


@dataclass(eq=False)
class Extended(OrbitWars):
    def planet_features(self, position):
        return {"garrison": position.ships, "landing": position.arriving.sum(axis=(0, 1))}

    def player_features(self, position):
        return {"in_flight": position.flying}

    def route_features(self, position, routes):
        return {"prize": position.production[routes.target], "flight": routes.turns}

    def extra_rewards(self, before, after):
        return {"launched": after.flying - before.flying}


@pytest.fixture(scope="module")
def positions(episode):
    """Every tenth of a ladder game, in one batch."""
    with jax.enable_x64(True):
        boards = [game.boards for game in itertools.islice(resimulate(episode), 0, 100, 10)]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *boards)


@pytest.fixture(scope="module")
def seen(positions):
    return jax.jit(Extended().observe)(positions)


def test_new_features_follow_ours_and_hold_what_kaggle_recorded(episode, seen):
    spec, usual = Extended().spec, OrbitWars().spec
    assert spec.entity_features == (*usual.entity_features, "garrison", "landing")
    assert spec.seat_features[-1] == "in_flight" and spec.pair_features[-2:] == ("prize", "flight")
    for index, seats in enumerate(episode.steps[:100:10]):
        recorded, view = seats[0]["observation"], jax.tree.map(lambda x, k=index: x[k, 0], seen)
        garrisons = view.entities[view.present, -2]
        assert garrisons.tolist() == [planet[5] for planet in recorded["planets"]]
        flying = [sum(f[6] for f in recorded["fleets"] if f[1] == seat) for seat in range(2)]
        assert view.seats[:2, -1].tolist() == flying
        assert view.entities[:, -1].sum() <= sum(flying)
        production = np.zeros(48)
        production[view.present] = [planet[6] for planet in recorded["planets"]]
        open_ = view.masks["target"][1:]
        np.testing.assert_array_equal(view.pairs[..., -2], production[view.candidates] * open_)
        turns = view.pairs[..., spec.pair_features.index("turns")]
        np.testing.assert_allclose(view.pairs[..., -1][open_], 8 * (turns[open_] + 1))
    assert seen.entities[..., -1].any()


def test_a_new_reward_is_one_more_component():
    game, env = Game(0), Extended()
    before = game.boards
    [home] = [planet[0] for planet in game.observation(0)["planets"] if planet[1] == 1]
    x, y = game.observation(0)["planets"][home][2:4]
    game.step([[], [[home, np.arctan2(y - 50, x - 50), 7]]])  # Away from the sun.
    reward = jax.jit(env.score_whole_game)(before, game.boards).reward
    assert env.spec.rewards == ("win", "production", "ships", "launched")
    assert reward[0, :, 3].tolist() == [0, 7, 0, 0]


def first_policy(keys, env=None):
    """As a run begins."""
    config, env = train_config(keys, env=env)
    blank = Policy("started", None, env.spec, dataclasses.asdict(config))
    return dataclasses.replace(blank, stored=warm_start.initial_params(config, env, blank.network))


@pytest.fixture(scope="module")
def started():
    return first_policy({"init": "pretrained:orbitwars"}, Extended())


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_warm_start_makes_exactly_the_choices_of_its_source(seen, started, temperature):
    source, key = rtsjax.load("pretrained:orbitwars"), jax.random.key(0)
    usual = OrbitWars().spec
    widths = len(usual.entity_features), len(usual.seat_features), len(usual.pair_features)
    entities, seats, pairs = (
        part[..., :width]
        for part, width in zip((seen.entities, seen.seats, seen.pairs), widths, strict=True)
    )
    plain = seen._replace(entities=entities, seats=seats, pairs=pairs)
    expected = source.act(plain, key, temperature).action
    assert expected.any()
    np.testing.assert_array_equal(started.act(seen, key, temperature).action, expected)
    assert not started.params["encoder"]["entities"]["kernel"][-2:].any()


def test_it_has_the_presets_of_orbit_wars_and_brings_its_env_along(started):
    assert started.config["temperature"] == 0.5 and started.config["run_dir"] == "runs/Extended"
    assert type(started.make_env("orbitwars")) is Extended
    with pytest.raises(UserError, match="which lacks garrison, landing, in_flight"):
        started.for_env(OrbitWars())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model.encoder": "own_parts.Convolved"}, "`conv_general_dilated`.*encoder/convolution"),
        ({"env.wrappers": ["own_parts.Scaled"]}, "through the wrapper Scaled"),
    ],
)
def test_what_a_submission_cannot_run_is_named(tmp_path, keys, message):
    policy = first_policy({"env": "orbitwars"} | keys)
    with pytest.raises(UserError, match=message):
        rtsjax.api.export(policy, "kaggle", tmp_path / "entry.tar.gz")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({"ships": jnp.zeros(48)}, "Broken adds ships, which is taken"),
        ({"mine": jnp.zeros(4)}, r"mine has the shape \[4\], and it must begin with \[48\]"),
        (jnp.zeros(48), "must return a dict"),
    ],
)
def test_a_mistake_in_a_feature_is_named(result, message):
    broken = type("Broken", (OrbitWars,), {"planet_features": lambda *_: result})
    with pytest.raises(UserError, match=message):
        assert broken().spec
