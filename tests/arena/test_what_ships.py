"""What is measured is what is exported: one checkpoint, at one temperature, under known rules."""

import json

import jax
import numpy as np
import pytest
import toy_runs
from toy import Toy
from toy_runs import STEPS

import rtsjax
from rtsjax import evaluate, export
from rtsjax.arena.match import Arena, Result
from rtsjax.exporting.formats import write_stablehlo
from rtsjax.imitation.presets import imitate_config
from rtsjax.nets import categorical
from rtsjax.training import evaluator
from rtsjax.training.presets import train_config
from rtsjax.training.programs import Programs
from rtsjax.training.roster import Roster

pytestmark = pytest.mark.usefixtures("toy_configs", "traced_once")


def evaluated(out, agents, *keys):
    assert evaluate.main(["env=toy", f"agents=[{agents}]", "games=16", f"out={out}", *keys]) == 0
    return json.loads(out.read_text())


@pytest.mark.slow
def test_a_policy_keeps_its_temperature_and_is_named_by_its_checkpoint(tmp_path, capsys):
    run, keys = tmp_path / "run", ["temperature=0", "env.turns=4", "algo.learning_rate.start=0"]
    toy_runs.run(run, *keys, "eval.games=16", f"total_steps={STEPS}")
    toy_runs.run(run, *keys, f"total_steps={3 * STEPS}", "eval.games=16", "max_minutes=0.000001")
    named = f"{run}/checkpoints/2, at temperature 0"  # Only the first was scored.
    assert f"stands for {named}." in capsys.readouterr().out

    report = evaluated(tmp_path / "own.json", f"{run},idle")
    said = capsys.readouterr().out
    assert named in said
    assert "differ from the env's defaults: env.turns=4\n" in said
    assert report["env_settings"] == {"turns": 4, "poison_after": 10**9}
    assert [(row["checkpoint"], row["temperature"]) for row in report["results"]] == [
        (f"{run}/checkpoints/2", 0),
        (None, None),
    ]
    greedy = evaluated(tmp_path / "greedy.json", f"{run},idle", "temperature=0")
    sampled = evaluated(tmp_path / "sampled.json", f"{run},idle", "temperature=1")
    assert report["stats"] == greedy["stats"] != sampled["stats"]
    assert "checkpoints/2, at temperature 1" in capsys.readouterr().out

    for name, keys, temperature in [("same", [], 0), ("warm", ["temperature=2"], 2)]:
        assert export.main([f"run={run}", "format=orbax", f"out={tmp_path / name}", *keys]) == 0
        assert f"checkpoints/2, at temperature {temperature}" in capsys.readouterr().out
        copy = rtsjax.load(tmp_path / name)
        assert str(copy) == f"{tmp_path / name} (checkpoint 2), at temperature {temperature}"
    both = evaluated(tmp_path / "both.json", f"{tmp_path / 'same'},{tmp_path / 'warm'}")
    assert [row["temperature"] for row in both["results"]] == [0, 2]

    write_stablehlo(tmp_path / "hlo", rtsjax.load(run))
    stamp = jax.export.deserialize(bytearray((tmp_path / "hlo").read_bytes())).fun_name
    assert "_temperature_0_checkpoint_2_" in stamp

    view = Toy().reset(jax.random.split(jax.random.key(0), 16), None)[1]
    for name, varies in [("same", False), ("warm", True)]:
        policy = rtsjax.load(tmp_path / name)
        first, second = (policy.act(view, jax.random.key(seed)).action for seed in (0, 1))
        assert (first != second).any() == varies


def test_orbit_wars_is_played_cooler_than_it_is_trained_unless_it_is_cloned():
    assert train_config(["env=orbitwars"])[0].temperature == 0.5
    assert imitate_config(["env=orbitwars", "data=scripted"])[0].temperature == 1
    assert rtsjax.load("pretrained:orbitwars").temperature == 0


@pytest.mark.parametrize(
    ("temperature", "expected"), [(1, [0.25, 0.75, 0]), (0.5, [0.1, 0.9, 0]), (0, [0, 1, 0])]
)
def test_a_viewer_shows_the_chances_at_that_temperature(temperature, expected):
    log_probs = categorical.normalise(np.log([[1], [3], [9]]), np.array([[1], [1], [0]], bool))
    np.testing.assert_allclose(categorical.chances(log_probs, temperature)[:, 0], expected, 1e-5)


@pytest.mark.parametrize(
    ("share", "tables"), [(0, {2: 16}), (0.25, {2: 12, 4: 4}), (1, {4: 16})], ids=str
)
def test_a_run_is_scored_at_its_own_tables_and_temperature(monkeypatch, tmp_path, share, tables):
    """The first seat always wins, so the learner does as often as chance has it."""
    played = []

    def play(arena, agents, matches, **_):
        played.append((agents[0].temperature, [len(game.seats) for game in matches]))
        places = [(1, 2, 3, 4)[: len(game.seats)] for game in matches]
        return enumerate(Result(each, 1, {}, returns=each) for each in places)

    monkeypatch.setattr(Arena, "play", play)
    keys = f"env.four_player_share={share}", "eval.games=16", "eval.replays=0", "temperature=0.3"
    config, env = train_config(["env=orbitwars", *keys])
    mesh, shared = (
        rtsjax.runtime.devices.mesh(1, 1),
        {"roster": Roster(config), "programs": Programs()},
    )
    scorer = evaluator.Evaluator(env, None, mesh, config, **shared)
    rates, _ = scorer.play({}, {}, 1, tmp_path)
    assert played == [(0.3, [size for size, games in tables.items() for _ in range(games)])] * 3
    assert set(rates.values()) == {sum(games / size for size, games in tables.items()) / 16}
    assert scorer.as_duels(rates) == pytest.approx(dict.fromkeys(rates, 0.5))
