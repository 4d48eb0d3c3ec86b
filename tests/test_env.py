import inspect
from typing import NamedTuple
from unittest.mock import create_autospec

import pytest

from rtsjax.env import Env, EnvWrapper

HOOKS = [name for name, value in vars(Env).items() if callable(value) and name[0] != "_"]
GIVE_AN_ENV = ("seating", "without_bots")


class Counted(NamedTuple):
    inner: str
    steps: int


class Counting(EnvWrapper):
    STATE_FIELD = "inner"


@pytest.fixture
def env():
    env = create_autospec(Env, instance=True)
    env.spec = "spec"
    env.state_version = 7
    env.WITHOUT_TOOLS = "Use the real engine."
    for name in GIVE_AN_ENV:
        getattr(env, name).return_value.spec = name
    return env


@pytest.mark.parametrize("name", [name for name in HOOKS if name not in ("known", "imagine")])
def test_a_wrapper_forwards_every_hook(env, name):
    arguments = [*inspect.signature(getattr(Env, name)).parameters][1:]
    result = getattr(EnvWrapper(env), name)(*arguments)
    hook = getattr(env, name)
    hook.assert_called_once_with(*arguments)
    assert name in GIVE_AN_ENV or result is hook.return_value


def test_a_search_cannot_go_round_a_wrapper(env):
    with pytest.raises(NotImplementedError):
        EnvWrapper(env).imagine("known", "action")


def test_a_wrapper_has_the_attributes_of_its_env_and_closes_it(env):
    constants = [name for name in vars(Env) if name[0] != "_" and name not in HOOKS]
    with EnvWrapper(env) as wrapper:
        for name in ("spec", *constants):
            assert getattr(wrapper, name) == getattr(env, name)
    env.close.assert_called_once()


def test_an_env_that_a_hook_gives_stays_wrapped(env):
    found = Counting(env).seating(4), Counting(env).without_bots()
    assert [(type(each), each.spec) for each in found] == [(Counting, name) for name in GIVE_AN_ENV]


def test_the_env_is_shown_only_its_own_part_of_a_nested_state(env):
    wrapper = Counting(env)
    wrapper.moves(Counted("now", 1))
    env.moves.assert_called_once_with("now")
    wrapper.translate(Counted("before", 1), Counted("after", 2))
    env.translate.assert_called_once_with("before", "after")

    env.migrate.side_effect = lambda state, version: state.upper() if version == 6 else None
    assert wrapper.migrate({"inner": "old", "steps": 3}, 6) == {"inner": "OLD", "steps": 3}
    assert wrapper.migrate({"inner": "old", "steps": 3}, 5) is None
