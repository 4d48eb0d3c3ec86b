import re
import runpy
import tomllib
from pathlib import Path

import pytest

from rtsjax.__main__ import COMMANDS, main
from rtsjax.cli.help import command_keys, env_keys
from rtsjax.config import options

CHECKOUT = Path(__file__).parents[2]


def test_the_overview_describes_the_commands_and_lists_the_envs(toy_configs, capsys):
    assert main(["--help"]) == 0
    shown = capsys.readouterr().out
    assert re.search(r"evaluate +Play agents against each other", shown)
    assert re.search(r"Envs: .*\borbitwars, .*\btoy\b", shown)


def test_the_version_is_the_projects(capsys):
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"rtsjax {project['version']}\n"


@pytest.mark.parametrize("line", ["trian", "train env=chess --help"])
def test_an_unknown_name_gets_the_choices(line, capsys):
    assert main(line.split()) == 2
    assert "one of" in capsys.readouterr().err


def test_a_commands_help_has_its_keys_and_those_of_a_named_env(capsys):
    assert main(["train", "env=orbitwars", "--help"]) == 0
    shown = capsys.readouterr().out
    assert re.search(r"model.width=32 +int \(1 to 16384\)\n +Size of the embeddings", shown)
    assert re.search(r"algo= +one of impala, ppo", shown)
    assert "env.episode_steps=500" in shown


def test_only_a_policys_run_is_offered_presets(capsys):
    assert main(["pretrain", "--help"]) == 0
    assert re.search(r"algo\.\* +group", capsys.readouterr().out)


def test_every_key_has_a_meaning_that_is_a_sentence():
    keys = [key for command in COMMANDS.values() for key in command_keys(command.keys)]
    keys += [key for name in options("env") for key in env_keys(name)]
    assert len(keys) > 300
    assert not [key for key in keys if not re.fullmatch(r"[^a-z].*\.", key.meaning)]


def test_the_reference_is_up_to_date():
    made = runpy.run_path(str(CHECKOUT / "docs" / "make_reference.py"))["reference"]()
    written = (CHECKOUT / "docs" / "reference.md").read_text("utf-8")
    assert written == made, "Run python docs/make_reference.py"
