import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from toy import Toy

from rtsjax import UserError
from rtsjax.arena.agents import AgentKind, identify, resolve

BOT, POLICY, FILE = AgentKind.BOT, AgentKind.POLICY, AgentKind.FILE


class Competition(Toy):
    spec = replace(Toy.spec, bots=("idle", "busy"))

    def tools(self):
        return SimpleNamespace(play_agent_files=None)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    for name in (
        "bot.py",
        "entry/src/main.py",
        "run/checkpoints/3/meta/metadata",
        "run/plot.py",
        "busy/meta/metadata",
    ):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("idle", BOT),
        ("bot.py", FILE),
        ("entry", FILE),
        ("run", POLICY),  # The script in it does not make it an agent file.
        ("~/run/checkpoints/3", POLICY),
        ("pretrained:orbitwars", POLICY),
        ("busy", BOT),  # A folder has that name too.
        ("./busy", POLICY),
    ],
)
def test_what_a_name_stands_for(name, kind):
    assert identify(name, Competition(), "agents") is kind


def test_a_folder_with_a_bots_name_is_the_policy_where_no_bot_is_accepted():
    assert identify("busy", Competition(), "key", accepts=[POLICY]) is POLICY


@pytest.mark.parametrize(
    ("name", "accepts", "message"),
    [
        ("", AgentKind, "key: '' is neither a file, a folder nor a built-in bot (idle, busy)."),
        ("nobody", [POLICY, BOT], "key: 'nobody' is neither"),
        ("bot.py", [POLICY, BOT], "key: bot.py is an agent file. Name a policy or a built-in bot."),
        ("idle", [POLICY], "key: idle is a built-in bot. Name a policy."),
        ("run", [BOT], "key must be one of idle, busy, not 'run'."),
    ],
)
def test_a_refusal_names_the_key_and_what_it_takes(name, accepts, message):
    with pytest.raises(UserError, match=re.escape(message)):
        resolve(name, Competition(), "key", accepts)


def test_an_agent_file_needs_a_game_with_a_competition():
    with pytest.raises(UserError, match="for a Kaggle competition, and toy has none"):
        identify("bot.py", Toy(), "agents")


def test_each_kind_resolves_to_what_plays_it(tmp_path):
    env = Competition()
    assert resolve("idle", env, "agents") == "idle"
    assert resolve("~/bot.py", env, "agents") == tmp_path / "bot.py"
    assert resolve("pretrained:orbitwars", env, "agents").spec.game == "orbitwars"
