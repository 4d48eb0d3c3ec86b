"""Any agent as an opponent. Agent files are tested with Orbit Wars."""

import dataclasses
import shutil

import jax
import pytest
from toy_runs import STEPS, figures, run

import rtsjax
from rtsjax.exporting.formats import write_orbax
from rtsjax.store.metrics import read_metrics

pytestmark = pytest.mark.usefixtures("toy_configs", "traced_once")


@pytest.fixture
def marksman(tmp_path, toy_policy):
    """Greedy, it always hits. At temperature 1 it would hit little more than one time in four."""
    policy = rtsjax.load(toy_policy).at(0)
    heads = (dataclasses.replace(policy.spec.heads[0], hints=(0.01,)), policy.spec.heads[1])
    params = jax.tree.map(lambda leaf: 0 * leaf, policy.params)
    spec = dataclasses.replace(policy.spec, heads=heads)
    write_orbax(
        path := tmp_path / "marksman", dataclasses.replace(policy, stored=params, spec=spec)
    )
    return path


@pytest.mark.slow
def test_a_policy_plays_every_game_at_its_own_temperature_and_is_kept(tmp_path, marksman):
    folder, opponent = tmp_path / "run", f"opponent={marksman}"
    assert run(folder, opponent, f"total_steps={STEPS}", "eval.games=4", "eval.players=2") == 0
    shutil.rmtree(marksman)
    assert run(folder, opponent, f"total_steps={2 * STEPS}", "eval.games=4") == 0
    for row in figures(folder):
        # 16 games have 10 turns in 12 steps. A hit pays the learner 0.2.
        assert row["hits"] - row["reward/hit"] * 160 / 0.2 == pytest.approx(160, abs=0.01)
        assert row["win_rate"] == 0
        assert row[f"win_rate/{marksman}"] < 0.5 < row["win_rate/idle"]


@pytest.mark.slow
def test_each_stage_has_its_own_opponent_or_the_runs(tmp_path, marksman):
    stages = f"curriculum.stages=[{{}},{{opponent:'{marksman}'}}]"
    keys = stages, "opponent=idle", "curriculum.window=8", "curriculum.rehearsal=0"
    assert run(tmp_path / "run", *keys, f"total_steps={2 * STEPS}") == 0
    rows = figures(tmp_path / "run")
    assert [row["stage"] for row in rows] == [0, 1]
    theirs = [row["hits"] - row["reward/hit"] * 160 / 0.2 for row in rows]
    assert theirs == pytest.approx([0, 160], abs=0.01)


@pytest.mark.slow
def test_a_leagues_seed_may_be_a_bot(tmp_path):
    keys = "league=pfsp", "league.bots=[]", "league.seeds=[idle]", "league.self_play=0"
    assert run(tmp_path, *keys, "league.loaded=2", f"total_steps={STEPS}") == 0
    assert read_metrics(tmp_path)[0]["payoff/main_0/idle"] > 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["opponent=nobody"], "opponent: 'nobody' is neither a file, a folder nor a built-in bot"),
        ([f"opponent={__file__}"], "is for a Kaggle competition, and toy has none"),
        (["opponent=pretrained:orbitwars"], "is a policy for orbitwars"),
        (["opponent=idle", "league=pfsp"], "Name this one in league.seeds"),
        (
            ["opponent=idle", "eval.games=2", "algo.last_best.opponent_share=0.5"],
            "plays every game",
        ),
        (["env=own_parts.Guess", "opponent=perfect"], "needs a seat to hold"),
        (["env=own_parts.Guess", "eval.games=2", "eval.bots=[perfect]"], "need a seat to hold"),
        (["eval.players=3"], "eval.players must be one of 2, not 3"),
    ],
)
def test_an_opponent_that_cannot_play_is_refused(tmp_path, capsys, arguments, message):
    assert run(tmp_path / "run", *arguments) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()
