import dataclasses
import itertools
import json
import os
from collections import Counter
from pathlib import Path

import pytest

import rtsjax
from envs_native.orbitwars.env import OrbitWars
from rtsjax import evaluate
from rtsjax.arena import tournament
from rtsjax.exporting.formats import write_orbax


@pytest.fixture
def compiled_once(monkeypatch, eager_arena):
    """Commands use the one compiled arena, if they ask for the env that it has."""

    def shared(env, mesh, batch):
        assert vars(env)["rules"] == eager_arena.env.rules
        assert env.fleet_capacity == 2048
        return eager_arena

    monkeypatch.setattr(tournament, "Arena", shared)


def run(out, agents, *options, env="orbitwars"):
    listed = ",".join(map(str, agents))
    assert evaluate.main([f"env={env}", f"agents=[{listed}]", f"out={out}", *options]) == 0
    return json.loads(out.read_text())


def assert_kaggle_agrees(file, places):
    from kaggle_environments import make

    saved = json.loads(file.read_text())
    engine = make("orbit_wars", {"seed": saved["info"]["seed"], "episodeSteps": 60})
    engine.reset(len(places))
    for step in saved["steps"][1:]:
        last = engine.step([seat["action"] for seat in step])
    assert engine.done
    assert [seat.reward for seat in last] == [1 if place == 1 else -1 for place in places]
    theirs, ours = last[0].observation.planets, saved["steps"][-1][0]["observation"]["planets"]
    assert [(p[1], p[5]) for p in theirs] == [(p[1], p[5]) for p in ours]


def assert_counts_are_those_of_the_replays(report):
    counts = [Counter() for _ in report["results"]]
    for game in report["played"]:
        steps = json.loads(Path(game["replay"]).read_text())["steps"]
        for before, after in itertools.pairwise(steps):
            owners = {row[0]: row[1] for row in before[0]["observation"]["planets"]}
            for seat, agent in enumerate(game["seats"]):
                blocked = after[seat]["info"].get("blocked", [])
                assert all(owners[source] == seat for source, _, _ in blocked)
                held = [row[0] for row in after[0]["observation"]["planets"] if row[1] == seat]
                counts[agent].update(
                    launches=len(after[seat]["action"] or []),
                    blocked_launches=len(blocked),
                    captures=sum(owners.get(planet) != seat for planet in held),
                )
    for row, own in zip(report["results"], counts, strict=True):
        assert {name: row["stats"][name] for name in own} == dict(own)
    assert counts[0]["blocked_launches"] > 0


@pytest.mark.slow
@pytest.mark.usefixtures("compiled_once")
@pytest.mark.parametrize("players", [2, 4])
def test_saved_games_end_the_same_way_in_kaggles_engine(tmp_path, eager_policy, players):
    options = f"games={players}", f"players={players}", f"replays={tmp_path / 'games'}"
    report = run(tmp_path / "out.json", [eager_policy, "scripted"], *options)
    played, files = report["played"], sorted((tmp_path / "games").iterdir())
    assert len(files) == players
    assert len({game["seed"] for game in played}) == 1
    assert [game["seats"].index(0) for game in played] == list(range(players))
    assert [row["agent"] for row in report["results"]] == [str(eager_policy), "scripted"]
    assert report["results"][1]["wins"] == players
    assert report["stats"]["launches"] > 0 == report["stats"]["fleet_overflow"]
    assert report["results"][0]["lost"] == list(range(players))
    assert_counts_are_those_of_the_replays(report)
    for file, game in zip(files[:2], played, strict=False):
        assert_kaggle_agrees(file, game["places"])


def test_a_stage_wins_over_the_policys_settings_and_a_key_over_the_stage(
    tmp_path, toy_configs, toy_policy, capsys
):
    """The policy brings 100 turns, and stage 1 has 3 turns and a size of 2."""
    keys = "games=2", "stage=1", "env.size=4"
    report = run(tmp_path / "out.json", [toy_policy, "idle"], *keys, env="ladder")
    assert (report["curriculum"], report["stage"]) == (None, 1)
    assert (report["env_settings"]["turns"], report["env_settings"]["size"]) == (3, 4)
    assert [game["steps"] for game in report["played"]] == [3, 3]
    assert "The env is set to stage 1 of the default curriculum." in capsys.readouterr().out


def test_a_stage_of_a_named_curriculum_changes_an_env_that_is_already_made(
    tmp_path, toy_configs, monkeypatch, capsys
):
    (tmp_path / "curriculum").mkdir()
    (tmp_path / "curriculum" / "short.yaml").write_text("stages: [{env: {turns: 2}}, {}]")
    monkeypatch.setenv("RTSJAX_CONFIGS", str(tmp_path), prepend=os.pathsep)
    keys = {"games": 2, "curriculum": "short", "stage": 0}
    report = rtsjax.api.evaluate(rtsjax.make("toy", turns=9), ["idle", "idle"], keys)
    assert (report["curriculum"], report["stage"]) == ("short", 0)
    assert [game["steps"] for game in report["played"]] == [2, 2]
    assert "stage 0 of curriculum=short." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ("env=ladder stage=2", "In the default curriculum, stage must be from 0 to 1, not 2."),
        ("env=ladder stage=-1", "stage must be at least 0"),
        ("env=toy stage=0", "env=toy has no stages."),
        ("env=ladder curriculum=none stage=0", "curriculum=none has no stages."),
        ("env=ladder curriculum=ladder", "Add stage=N."),
        ("env=ladder curriculum=steep stage=0", "ladder, none"),
        ("env=toy curriculum=ladder stage=0", "curriculum.stages.0: Unknown key env.size"),
    ],
)
def test_a_stage_that_cannot_be_played_gets_one_line(toy_configs, capsys, keys, named):
    assert evaluate.main(["agents=[idle,idle]", *keys.split()]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert named in line


def test_seed_and_temperature_decide_the_result(tmp_path, toy_configs, toy_policy):
    def stats(name, *options):
        report = run(
            tmp_path / name, [toy_policy] * 2, "games=16", "env.turns=9", *options, env="toy"
        )
        return report["stats"], [game["places"] for game in report["played"]]

    sampled, greedy = stats("a"), stats("b", "temperature=0")
    assert stats("c") == sampled != stats("d", "seed=1")
    assert stats("e", "temperature=0") == greedy != sampled


@pytest.mark.slow
@pytest.mark.usefixtures("compiled_once")
def test_files_policies_and_bots_meet_in_one_rated_table(tmp_path, eager_policy, capsys):
    (bot := tmp_path / "bot.py").write_text("def agent(obs):\n    return 1 / (obs.step - 3) and []")
    agents = [eager_policy, "starter", bot]
    report = run(tmp_path / "out.json", agents, "games=6", f"replays={tmp_path}")
    policy, starter, crasher = report["results"]
    assert (crasher["games"], crasher["losses"], crasher["errors"]) == (4, 4, 4)
    assert policy["errors"] == starter["errors"] == 0
    assert crasher["elo"] < min(policy["elo"], starter["elo"])
    assert "ZeroDivisionError: division by zero (bot.py, line 2) [4x" in capsys.readouterr().out
    saved = json.loads((tmp_path / "game_0002.json").read_text())
    assert [seat["status"] for seat in saved["steps"][4]] == ["ACTIVE", "ERROR"]
    assert any(step[0]["action"] for step in saved["steps"])
    assert_kaggle_agrees(tmp_path / "game_0002.json", report["played"][2]["places"])
    assert_counts_are_those_of_the_replays(report)


@pytest.mark.slow
@pytest.mark.usefixtures("compiled_once")
def test_each_policy_remembers_one_game(tmp_path, patient_policy, idle_policy):
    (bot := tmp_path / "bot.py").write_text("def agent(obs):\n    return []")
    agents = [patient_policy, idle_policy, bot]
    report = run(tmp_path / "out.json", agents, "games=6", f"replays={tmp_path}")
    launches = {
        0: [],
        1: [],
    }  # The first one's step, in two batched games and two with the file.
    for game, file in zip(report["played"], sorted(tmp_path.glob("game_*")), strict=True):
        steps = json.loads(file.read_text())["steps"][1:]
        for seat, agent in enumerate(game["seats"]):
            if agent in launches:
                moved = (step for step, seats in enumerate(steps) if seats[seat]["action"])
                launches[agent].append(next(moved, None))
    assert launches == {0: [10] * 4, 1: [None] * 4}


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("env=chess", "env must be one of"),
        ("agents=[starter]", "two or more agents"),
        ("agents=starter", "list in brackets"),
        ("agents=[starter,nobody]", "'nobody' is neither"),
        ("agents=[starter,taken.json]", "Cannot unpack taken.json"),
        ("games=0", "games must be"),
        ("search.actions=3", "need search.depth"),
        ("game=3", "Did you mean games?"),
        ("players=3", "players must be one of 2, 4"),
        ("temperature=-1", "temperature must be"),
        ("env.episode_steps=0", "env.episode_steps must be"),
        ("out=taken.json", "taken.json already exists"),
        ("replays=.", "game_0001.json already exists"),
        ("replays=taken.json", "Cannot write in taken.json"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, monkeypatch, capsys, eager_arena, option, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(OrbitWars, "spec", eager_arena.env.spec)
    files = [tmp_path / "game_0001.json", tmp_path / "taken.json"]
    for file in files:
        file.write_text("mine")
    good = ["env=orbitwars", "agents=[starter,random]", "out=out.json"]
    assert evaluate.main([*good, *option.split()]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert {file: file.read_text() for file in tmp_path.iterdir()} == dict.fromkeys(files, "mine")


def test_a_policy_of_another_version_is_refused_by_name(tmp_path, eager_policy, capsys):
    policy = rtsjax.load(eager_policy)
    spec = dataclasses.replace(policy.spec, version=0)
    write_orbax(tmp_path / "old", dataclasses.replace(policy, spec=spec))
    assert evaluate.main(["env=orbitwars", f"agents=[{eager_policy},{tmp_path / 'old'}]"]) == 2
    assert "old is a policy for orbitwars (spec version 0)" in capsys.readouterr().err


def test_an_env_without_tools_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.delattr(OrbitWars, "tools")
    assert evaluate.main(["env=orbitwars", "agents=[starter,random]", f"replays={tmp_path}"]) == 2
    assert "replays= needs tools that orbitwars does not have" in capsys.readouterr().err


def test_goals_are_keys_of_the_command_and_none_is_blank_by_default(tmp_path, toy_configs, capsys):
    assert evaluate.main(["--help"]) == 0
    assert "goals.blank=0.0 " in capsys.readouterr().out
    report = run(tmp_path / "out.json", ["idle"] * 2, "games=2", "goals.order=2", env="toy")
    expected = {"file": None, "only": [], "blank": 0, "order": 2, "built": 0.25, "span": None}
    assert report["goals"] == expected
