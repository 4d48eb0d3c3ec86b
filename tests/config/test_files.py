"""A user's own files, under RTSJAX_CONFIGS."""

import os
import re
import sys
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

import pytest

import rtsjax
from rtsjax import UserError
from rtsjax.config import build, parse
from rtsjax.imitation.presets import imitate_config
from rtsjax.training.presets import train_config

GLOBAL = "# @package _global_\n"
ORBIT_WARS = "envs_native.orbitwars.env.OrbitWars"


@pytest.fixture
def write(tmp_path, monkeypatch):
    def write(name, text, encoding="utf-8"):
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode(encoding))
        return file

    monkeypatch.setenv("RTSJAX_CONFIGS", str(tmp_path))
    return write


def configure(*arguments):
    return train_config(["env=orbitwars", *arguments])[0]


CLEAN = GLOBAL + "# Größe\ntotal_steps: 1e6\nalgo:\n  learning_rate: {start: 3e-4}\n"


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("mine.yaml", CLEAN, "utf-8"),
        ("mine.yml", CLEAN, "utf-8"),
        ("mine.yaml", CLEAN, "utf-8-sig"),
        ("mine.yaml", CLEAN.replace("\n", "\r\n"), "utf-16"),
        ("mine.yaml", f"---\n{CLEAN}---\n", "utf-8"),
        ("mine.yaml", CLEAN.replace(" ", "\xa0"), "utf-8"),
        ("mine.yaml", CLEAN.removeprefix(GLOBAL), "utf-8"),
        ("mine.yaml", CLEAN.replace("# @", "#@"), "utf-8"),
        ("mine.yaml", GLOBAL + "total_steps: '1000000'\nalgo.learning_rate.start: .0003", "utf-8"),
    ],
)
def test_a_file_is_read_however_it_is_saved(write, name, text, encoding):
    write(f"algo/{name}", text, encoding)
    config = configure("algo=mine")
    assert (config.total_steps, config.algo.learning_rate.start) == (1_000_000, 0.0003)


@pytest.mark.parametrize("name", ["no", "on", "1.10", "010", "12:30", "2026-12-31", r"C:\new"])
def test_text_in_a_file_stays_text(write, name):
    stages = f"curriculum:\n  stages:\n    - env:\n        maps:\n          - {name}\n"
    keys = f"env.lobby.password: {name}\nrun_dir: {name}\nprofile: '${{x}}'\nteacher:\n"
    write("env/openra.yaml", GLOBAL + keys + stages)
    config, env = train_config(["env=openra"])
    assert (env.lobby.password, config.run_dir) == (name, name)
    assert (config.profile, config.teacher) == ("${x}", None)
    assert config.curriculum.stages[0].env == {"maps": [name]}


def test_an_empty_file_changes_nothing(write):
    usual = configure()
    write("algo/mine.yaml", "")
    write("env/orbitwars.yaml", "# Later.\n")
    assert configure("algo=mine") == usual


def test_a_mapping_may_take_anothers_keys(write):
    write("algo/ppo.yaml", "entropy: &a {start: 0.5, end: 0.25}\nlearning_rate: {<<: *a, end: 0}")
    rate = configure().algo.learning_rate
    assert (rate.start, rate.end) == (0.5, 0)


BOMB = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("group", "text", "cause"),
    [
        ("algo", "- games: 4", "not a list"),
        ("algo", "games=4", "key: value"),
        ("algo", "```yaml\ngames: 4\n```", "backticks"),
        ("algo", "learning_rate: 3e-4", r"algo\.learning_rate is a group.*rate\.start.*line 1"),
        ("algo", "games: 4\ngama: 1", r"algo\.gama\. Did you mean algo\.gamma.*line 2"),
        ("algo", "games: many", r"algo\.games must be a whole number"),
        ("algo", "games:", r"algo\.games must be a whole number, not null or empty"),
        ("algo", "games: 1.024", r"algo\.games is ambiguous"),
        ("algo", "gamma: 0,99", r"algo\.gamma is ambiguous"),
        ("algo", "entropy: {start: 0,01}", r"algo\.entropy\.01.*comma"),
        ("algo", "gamma: 2", r"algo\.gamma must be from 0 to 1.*line 1"),
        ("algo", "entropy:\n  shape: wavy", r"algo\.entropy\.shape must be one of.*line 2"),
        ("algo", "freeze: encoder", r"algo\.freeze must be a list"),
        ("algo", "games: 4\nlag: 1\ngames: 8", "games is set twice.*line 3"),
        ("algo", "entropy: {end: 0}\nentropy.end: 1", r"entropy\.end is set twice"),
        ("algo", "entropy:\n\tend: 0", "line 2.*tab"),
        ("algo", "games: 4\n---\ngames: 8", "several YAML documents"),
        ("algo", "games: !!python/name:os.getcwd", "games has the tag"),
        ("algo", "sequence: ${algo.rollout}", "sequence has .* not expanded"),
        ("algo", "total_steps: 1e6", r"algo\.total_steps.*@package _global_"),
        ("algo", GLOBAL + "games: 4", "Unknown key games"),
        ("algo", GLOBAL + "algo: 4", "algo is a group"),
        ("algo", GLOBAL + "env: {episode_steps: 60}", "env is read only from"),
        ("algo", GLOBAL + "run_dir: gs://bucket/run", "run_dir must be a local path"),
        ("algo", GLOBAL + r'profile: "C:\new"', "profile has a backslash"),
        ("algo", GLOBAL + r'profile: "C:\Users"', "line 2.*backslash"),
        ("algo", "defaults: [imapla]", "defaults.*impala.*not 'imapla'"),
        ("algo", "defaults: [mine]", "algo/mine includes itself"),
        ("algo", "defaults: impala", "defaults must be a list"),
        ("algo", "defaults: [override /modle: pooled]", "not 'modle'"),
        ("algo", "a: &a [*a]", "nests more than"),
        pytest.param("algo", BOMB, "more than 100,000 values", id="aliases"),
        pytest.param("algo", "#" * 300_000, "256 KiB", id="size"),
        ("curriculum", "stages:\n- {}\n- env: {sise: 1}", r"stages\.1: Unknown key env\.sise.*e 3"),
        ("curriculum", "stages:\n- learning_rate: -1", r"stages\.0: learning_rate must be.*line 2"),
        ("curriculum", "stages: [easy]", r"curriculum\.stages\.0 is a group"),
        ("scale", "auto: never", r"scale\.auto must be true or false"),
        ("env", f"_target_: {ORBIT_WARS}\nepisode_steps: 0", r"env\.episode_steps must be"),
        ("env", f"{GLOBAL}_target_: {ORBIT_WARS}", "Unknown key _target_"),
        ("env", "", "_target_.*missing"),
    ],
)
def test_a_mistake_names_its_file_and_its_cause(write, group, text, cause):
    file = write(f"{group}/mine.yaml", text)
    with pytest.raises(UserError, match=cause) as error:
        configure(f"{group}=mine")
    assert str(file) in str(error.value)


@pytest.mark.parametrize("later", ["scale=gpu", "algo.learning_rate.start=1"])
def test_a_later_value_does_not_hide_a_mistake(write, later):
    write("algo/ppo.yaml", "learning_rate: 3e-4")
    with pytest.raises(UserError, match=r"algo\.learning_rate\.start.*ppo\.yaml, line 1"):
        configure(later)


@pytest.mark.parametrize("given", ["algo.gamma=2", "algo.gamma=high", "algo.gama=1"])
def test_a_file_is_not_blamed_for_an_argument(write, given):
    write("algo/ppo.yaml", "gamma: 0.5")
    with pytest.raises(UserError) as error:
        configure(given)
    assert "yaml" not in str(error.value)


def test_another_encoding_is_named(write):
    write("algo/ppo.yaml", CLEAN, "cp1252")
    with pytest.raises(UserError, match=r"ppo\.yaml is not plain text in UTF-8"):
        configure()


def test_two_endings_of_one_name_are_ambiguous(write):
    write("algo/mine.yaml", "")
    write("algo/mine.yml", "")
    with pytest.raises(UserError, match=r"ambiguous.*mine\.yaml or .*mine\.yml"):
        configure("algo=mine")


@pytest.mark.parametrize(
    ("folder", "cause"),
    [("typo", "typo, which is not a folder"), ("algo", "names the group"), ("", "no algo/x.yaml")],
)
def test_a_wrong_folder_is_named(write, tmp_path, monkeypatch, folder, cause):
    write("algo/mine.yaml", "")
    monkeypatch.setenv("RTSJAX_CONFIGS", str(tmp_path / folder))
    with pytest.raises(UserError, match=cause):
        configure("algo=x")


@pytest.mark.parametrize("defaults", ["", "defaults: [{name}]\n"])
def test_a_users_file_changes_ours_of_that_name(write, defaults):
    files = {
        "env/orbitwars": "episode_steps: 60",
        "algo/ppo": "gamma: 0.5",
        "model/transformer": "width: 64",
        "scale/gpu": "total_steps: 5e3",
        "league/pfsp": "min_games: 7",
        "curriculum/none": "window: 9",
    }
    for path, text in files.items():
        write(f"{path}.yaml", defaults.format(name=Path(path).name) + text)
    config = configure("scale=tpu", "league=pfsp")  # Which lead to gpu, and that to transformer.
    assert (config.env["episode_steps"], config.eval.every_updates) == (60, 100)
    assert (config.algo.gamma, config.algo.games) == (0.5, 2048)
    assert (config.model.width, config.model.encoder) == (64, "transformer")
    assert (config.league.min_games, config.league.mains) == (7, 1)
    assert (config.scale.total_steps, config.curriculum.window) == (5000, 9)


def test_an_earlier_folder_wins(write, tmp_path, monkeypatch):
    write("a, b/algo/impala.yml", "gamma: 0.25")
    write("c/algo/impala.yaml", "gamma: 0.5\nlag: 2")
    monkeypatch.setenv("RTSJAX_CONFIGS", f"{tmp_path / 'a, b'}{os.pathsep}{tmp_path / 'c'}")
    algo = configure("algo=impala").algo
    assert (algo.gamma, algo.lag, algo.surrogate) == (0.25, 2, "weighted")


def test_a_users_algorithm_wins_over_what_we_have_tuned_for_an_env(write):
    write("algo/impala.yaml", "gamma: 0.5")
    algo = configure("env=openra", "algo=impala").algo
    assert (algo.gamma, algo.learning_rate.start) == (0.5, 2e-4)


@pytest.mark.parametrize("text", [f"_target_: {ORBIT_WARS}", "defaults: [orbitwars]"])
def test_another_game_under_our_name_inherits_nothing(write, text):
    write("env/openra.yaml", text)
    config, env = train_config(["env=openra"])
    assert (env.spec.game, config.curriculum.stages, config.model.secrets) == (
        rtsjax.make("orbitwars").spec.game,
        [],
        False,
    )


def test_the_manuals_file_means_what_it_says(write):
    page = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()
    write("env/short.yaml", re.search(r"```text\n(.*?)```", page, re.DOTALL)[1])
    config = configure("env=short")
    assert (config.env["episode_steps"], config.model.width) == (200, 128)
    assert (config.algo.learning_rate.start, config.total_steps) == (3e-4, 1_000_000)


def test_an_envs_sections_are_read(write):
    sections = "imitate: {live: {games: 1e1}}\naccelerator: {algo: {games: 1.28e2}}\n"
    write("env/orbitwars.yaml", GLOBAL + sections + "scale: {auto: no}")
    assert imitate_config(["env=orbitwars", "data=a"])[0].live.games == 10
    assert configure("scale=gpu").algo.games == 128


@pytest.mark.parametrize(
    ("broken", "code", "cause"),
    [
        ("deep/game.py", "import absent_library", "No module named 'absent_library'"),
        ("deep/game.py", "from json import absent", "ImportError: cannot import name 'absent'"),
        ("deep/__init__.py", "import absent_library", "No module named 'absent_library'"),
        ("deep/game.py", "\n1 / 0", r"game\.py, line 2, with ZeroDivisionError"),
        ("deep/game.py", "def (", r"SyntaxError.*game\.py, line 1"),
        ("deep/game.py", "raise SystemExit('no licence')", "no licence"),
        ("deep/game.py", "class Game: ...", "not a dataclass"),
        ("deep/game.py", "", r"there is no my_games\.deep\.game\.Game"),
    ],
)
def test_a_game_whose_import_fails_says_why(write, tmp_path, monkeypatch, broken, code, cause):
    for name in ("__init__.py", "deep/__init__.py", "deep/game.py"):
        write(f"my_games/{name}", code if name == broken else "")
    write("env/mine.yaml", "_target_: my_games.deep.game.Game")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        with pytest.raises(UserError, match=cause):
            rtsjax.make("mine")
    finally:
        for name in [name for name in sys.modules if name.startswith("my_games")]:
            del sys.modules[name]


class Terrain(Enum):
    SAND = 1
    SNOW = 2


@dataclass(frozen=True)
class Fog:
    radius: int = 1
    dense: bool = False


@dataclass
class Fields:
    terrain: Terrain = Terrain.SAND
    folder: Path = Path()
    size: tuple[int, ...] = (8, 8)
    speed: int | str = 1
    costs: dict[int, float] = field(default_factory=lambda: {1: 1.0})
    fog: Fog | None = None


def test_a_games_fields_may_have_other_types_than_ours():
    given = "terrain=SNOW folder=1.10 size.1=4 speed=fast costs.2=3 fog.dense=on"
    expected = Fields(Terrain.SNOW, Path("1.10"), (8, 4), "fast", {1: 1, 2: 3}, Fog(1, True))
    assert build(Fields, parse(given.split())) == expected
