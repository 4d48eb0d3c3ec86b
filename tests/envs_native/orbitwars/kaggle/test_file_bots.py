import json

import jax
import numpy as np
import psutil
import pytest

import rtsjax
from envs_native.orbitwars.kaggle.file_bots import with_agent_files
from envs_native.orbitwars.kaggle.game import Game, kaggle_moves
from rtsjax import UserError
from rtsjax.arena.match import Arena, MatchSpec, local_mesh

# It launches twice from one planet in one turn, and counts its own turns.
SCRIBE = """
import json, math
turns = 0

def agent(obs):
    global turns
    with open({log!r} + str(obs.player), "a") as log:
        print(json.dumps(dict(obs, turns=turns)), file=log)
    turns += 1
    assert obs.step != {fails_at}
    own = [p for p in obs.planets if p[1] == obs.player and p[5] > 5]
    return [[p[0], 0.3 * obs.step + k, ships] for p in own for k, ships in enumerate((2, 3, 999))]
"""


def scribe(folder, fails_at=-1):
    (folder / "bot").mkdir()
    (file := folder / "bot" / "main.py").write_text(
        SCRIBE.format(log=str(folder / "seat"), fails_at=fails_at)
    )
    return file


def read(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


@pytest.fixture
def x64():
    """In every thread, since a callback may run on another."""
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
def test_a_file_sees_what_kaggles_engine_would_show_and_all_its_launches_count(tmp_path, caplog):
    children = set(psutil.Process().children())
    game = rtsjax.make("orbitwars", episode_steps=70)
    with with_agent_files(game, {"scribe": scribe(tmp_path, 65)}, 1) as env:
        arena = Arena(env, local_mesh(1), 1)
        [(_, result)] = arena.play(["starter", "scribe"], [MatchSpec(5, (0, 1))], record=True)
        assert set(psutil.Process().children()) == children
        logged, real = read(tmp_path / "seat1"), Game(5, episode_steps=70)
        moves = kaggle_moves(result.moves.orders, 2, real.planet_count)
        for step, seen in enumerate(logged):
            expected = real.observation(1)
            assert seen["turns"] == seen["step"] == step
            for key in ("planets", "initial_planets", "angular_velocity", "comet_planet_ids"):
                np.testing.assert_allclose(seen[key], expected[key], atol=1e-9)
            assert seen["comets"] == expected["comets"]
            np.testing.assert_allclose(comparable(seen), comparable(expected), atol=1e-6)
            real.step(moves[step])
    assert len(logged) == 66 and logged[60]["comets"] and len(logged[60]["fleets"]) > 4
    assert [move[1:] for move in moves[0][1]] == [[0, 2], [1, 3]]
    assert not any(turn[1] for turn in moves[65:])
    assert result.stats["agent_errors"] == 1 and "AssertionError" in caplog.text


def comparable(observation):
    """Fleets without their ids, and with an angle in any turn of the circle."""
    rows = [[*f[1:4], np.cos(f[4]), np.sin(f[4]), *f[5:]] for f in observation["fleets"]]
    return sorted(np.round(rows, 7).tolist())


@pytest.mark.slow
def test_a_league_trains_and_is_evaluated_against_a_file(tmp_path):
    file = scribe(tmp_path)
    keys = {"algo.games": 4, "algo.rollout": 16, "algo.minibatches": 1, "env.episode_steps": 12}
    keys |= {"env.foresight": False, "model.ownership": False, "algo.optimizer": "adam"}  # Quicker.
    keys |= {"league": "pfsp", "league.bots": [], "league.seeds": [file], "league.self_play": 0}
    keys |= {"league.loaded": 2, "league.main_exploiters": 0, "league.league_exploiters": 0}
    keys |= {"eval.bots": [file], "eval.games": 4, "eval.players": 4, "eval.replays": 0}
    run = rtsjax.fit("orbitwars", keys | {"total_steps": 256, "run_dir": tmp_path / "run"})
    assert "payoff/main_0/seed_0" in run.metrics[-1] and f"win_rate/{file}" in run.metrics[-1]
    assert sum(row["agent_errors"] for row in run.metrics) == 0
    assert len(read(tmp_path / "seat3")) == 3 * 11  # Three of four games, of 11 turns each.
    assert all(seen["turns"] == seen["step"] for seen in read(tmp_path / "seat3"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "fails on its first turn: AssertionError"),
        ({"algo.games": 256}, "at most 128 games at a time, not 256"),
    ],
)
def test_a_file_that_cannot_play_is_refused_before_the_run(tmp_path, keys, message):
    keys = keys | {"opponent": scribe(tmp_path, fails_at=0), "run_dir": tmp_path / "run"}
    with pytest.raises(UserError, match=message):
        rtsjax.fit("orbitwars", keys)
    assert not (tmp_path / "run").exists()
