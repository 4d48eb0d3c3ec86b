import os
import subprocess
import sys

import farama_toys
import gymnasium
import pytest

import rtsjax
from rtsjax import UserError
from rtsjax.config import env_class
from rtsjax.policy import Policy

TICTACTOE = "pettingzoo.classic.tictactoe_v3"
INLINE = {"workers": 0}


def test_neither_a_library_nor_jax_is_imported_before_it_is_needed():
    code = """
import sys
import envs_bridged.farama.engine, envs_bridged.farama.layout, envs_bridged.farama.teams
assert "jax" not in sys.modules
sys.modules.update(gymnasium=None, pettingzoo=None)
import rtsjax
for name, key in ("gymnasium", "id"), ("pettingzoo", "factory"):
    env = rtsjax.make(name)
    assert (env.bot_names(), env.settle({}), env.tools()) == (("random",), {}, None)
    try:
        rtsjax.make(name, **{key: "some.thing"}).spec
    except rtsjax.UserError as error:
        print(error)"""
    said = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)
    assert "rtsjax[gymnasium]" in said.stdout and "rtsjax[pettingzoo]" in said.stdout


def test_specs_name_their_games_and_sides():
    cartpole = rtsjax.make("gymnasium", id="CartPole-v1").spec
    assert (cartpole.game, cartpole.solo, cartpole.winners) == (
        "gymnasium:CartPole-v1",
        True,
        False,
    )
    duel = rtsjax.make("pettingzoo", factory=TICTACTOE).spec
    assert (duel.game, duel.teams, duel.winners) == ("pettingzoo:tictactoe_v3", (0, 1), True)
    assert rtsjax.make("pettingzoo", factory="farama_toys.turn_based_env").spec == duel
    doors = rtsjax.make("gymnasium", id="farama_toys:Doors-v0").spec
    assert (doors.game, doors.heads[0].options) == ("gymnasium:Doors-v0", ("-1", "0", "1"))
    assert rtsjax.make("pettingzoo", factory="farama_toys", teams=[7, 2, 7]).spec.teams == (0, 1, 0)


def test_equal_rewards_make_one_side_and_a_run_says_so(caplog):
    shift = [0, 3, "terminated", 1]
    keys = {"factory": "farama_toys.Shifts", "kwargs": {"one": shift, "two": shift}}
    env = rtsjax.make("pettingzoo", **keys)
    assert env.spec.solo and not env.spec.winners
    env.settle({})
    rtsjax.make("pettingzoo", **keys, teams=[0, 1]).settle({})
    rtsjax.make("pettingzoo", factory=TICTACTOE).settle({})
    assert len(caplog.messages) == 1 and "env.teams=[0,0] for one, two" in caplog.text


@pytest.mark.parametrize(
    ("keys", "steps"),
    [({}, 1000), ({"max_steps": 5}, 5), ({"kwargs": {"max_episode_steps": 1001}}, 1001)],
)
def test_an_endless_game_is_cut_off_unless_it_has_its_own_limit(keys, steps):
    engine = rtsjax.make("gymnasium", id="farama_toys:Doors-v0", **keys).engine()
    engine.start()
    assert len(farama_toys.play(engine)) == 1 + steps


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("gymnasium", {"id": "farama_toys:Doors-v0", "max_steps": 4, "engines": {"workers": 1}}),
        ("pettingzoo", {"factory": "farama_toys.Shifts", "teams": [0, 1, 0], "engines": INLINE}),
        ("pettingzoo", {"factory": TICTACTOE, "engines": INLINE}),
        ("gymnasium", {"factory": "farama_toys.Screen", "engines": INLINE}),
    ],
)
def test_it_keeps_the_contract(name, keys):
    with rtsjax.make(name, **keys) as env:
        rtsjax.check_env(env, games=4)


def test_a_worker_is_told_of_an_env_that_only_this_process_registered(monkeypatch):
    for id, creator in {
        "Here-v0": farama_toys.Doors,
        "Local-v0": lambda: farama_toys.Doors(),
    }.items():
        spec = gymnasium.envs.registration.EnvSpec(id, creator)
        monkeypatch.setitem(gymnasium.registry, id, spec)
    rtsjax.make("gymnasium", id="Here-v0").check()
    with pytest.raises(UserError, match=r"inside a function.*env\.id=MODULE:NAME"):
        rtsjax.make("gymnasium", id="Local-v0").check()


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("gymnasium", {}, "needs env.id"),
        ("gymnasium", {"id": "Pendulum-v1"}, "Pendulum-v1. Its action space is a Box"),
        ("gymnasium", {"id": "Nowhere-v0"}, "doesn't exist.*MODULE:NAME"),
        ("gymnasium", {"id": "nowhere:Doors-v0"}, "there is no nowhere"),
        ("gymnasium", {"id": "CartPole-v1", "kwargs": {"wrong": 1}}, "keyword argument 'wrong'"),
        ("gymnasium", {"id": "CartPole-v1", "factory": "a.b"}, "Set one of them to null"),
        ("pettingzoo", {}, "needs env.factory"),
        ("pettingzoo", {"factory": "farama_toys.nothing"}, "there is no farama_toys.nothing"),
        ("pettingzoo", {"factory": "farama_toys.DIGIT"}, "must be a class, a function"),
        ("pettingzoo", {"factory": "farama_toys.Doors"}, "no pettingzoo.ParallelEnv or"),
        ("pettingzoo", {"factory": TICTACTOE, "teams": [0]}, "needs 2 numbers.*player_1"),
    ],
)
def test_a_mistake_is_named(name, keys, message):
    with pytest.raises(UserError, match=message):
        rtsjax.make(name, **keys).check()


@pytest.mark.parametrize(
    "factory",
    [TICTACTOE, f"{TICTACTOE}.raw_env", "pettingzoo.classic.rps_v2:parallel_env", "farama_toys"],
)
def test_a_stored_factory_may_make_an_env(factory):
    env_class("pettingzoo").vet_stored({"factory": factory})


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("pettingzoo", "factory", "os.system"),
        ("pettingzoo", "factory", "subprocess.run"),
        ("pettingzoo", "factory", "farama_toys.play"),
        ("pettingzoo", "factory", "farama_toys.Layout"),
        ("pettingzoo", "factory", "farama_toys.alias_env"),
        ("pettingzoo", "factory", "pettingzoo.os.getenv"),
        ("gymnasium", "factory", "pytest.__main__.env"),
        ("gymnasium", "id", "this:CartPole-v1"),
    ],
)
def test_a_stored_policy_runs_nothing_else(name, key, value, monkeypatch):
    monkeypatch.setattr(farama_toys, "alias_env", os.getenv, raising=False)
    policy = Policy("downloaded", None, None, {"env": {"name": name, key: value}})
    with pytest.raises(UserError, match=f"give env.{key}={value} yourself"):
        policy.host_env(None, {})
    assert getattr(policy.host_env(None, {key: value}), key) == value


def test_a_policy_plays_only_its_own_game():
    spec = rtsjax.make("gymnasium", id="CartPole-v1").spec
    policy = Policy("run", None, spec, {"env": {"name": "gymnasium", "id": "CartPole-v1"}})
    assert policy.make_env().spec == spec
    with pytest.raises(UserError, match="not for gymnasium:Acrobot-v1"):
        policy.make_env(overrides={"id": "Acrobot-v1"})
