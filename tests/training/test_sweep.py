import pytest
from toy_runs import SMALL, STEPS, figures, run

import rtsjax
from rtsjax import api, train
from rtsjax.config.arguments import parse_sweep
from rtsjax.store.run import read_config
from rtsjax.training import sweep

pytestmark = pytest.mark.usefixtures("toy_configs")


@pytest.mark.slow
def test_a_sweep_compiles_once_resumes_and_makes_the_runs_of_single_commands(
    tmp_path, compiled, capsys
):
    keys = dict(each.split("=") for each in SMALL) | {"eval.games": 2, "total_steps": 2 * STEPS}
    grid = {"seed": [0, 1], "algo.learning_rate.start": [0.02, 0.005]}
    folder, counts = tmp_path / "sweep", []

    def stop_the_last(row):
        counts.append(len(compiled))
        return len(counts) == 7

    runs = api.sweep("toy", grid, keys | {"run_dir": folder}, callbacks=[stop_the_last])
    assert counts[1] > 0 and counts[2:] == [counts[2]] * 5
    assert counts[2] == counts[1]  # The first run's last row comes after its evaluation.
    assert [len(each.metrics) for each in runs] == [2, 2, 2, 1]
    assert runs[3].run_dir == folder / "algo.learning_rate.start-0.005_seed-1"
    assert read_config(runs[3].run_dir)["log"]["wandb_group"] == "sweep"

    usual = [*SMALL, "eval.games=2", f"total_steps={2 * STEPS}"]
    swept = ["-m", "algo.learning_rate.start=0.02,0.005", "seed=0,1", f"run_dir={folder}"]
    assert train.main([*usual, *swept]) == 0
    assert f"rtsjax.compare {folder}" in capsys.readouterr().out
    alone = ["algo.learning_rate.start=0.005", "seed=1", f"run_dir={tmp_path / 'alone'}"]
    assert train.main([*usual, *alone]) == 0
    assert figures(runs[3].run_dir) == figures(tmp_path / "alone") != figures(runs[2].run_dir)


@pytest.mark.usefixtures("traced_once")
def test_a_run_that_diverges_does_not_stop_the_others(tmp_path, capsys):
    assert run(tmp_path, "-m", "env.poison_after=0,1000000000", f"total_steps={STEPS}") == 2
    assert "1 of 2 runs failed.\nenv.poison_after-0: The loss" in capsys.readouterr().err
    assert rtsjax.load(tmp_path / "env.poison_after-1000000000").update == 1


def test_only_the_outermost_commas_make_a_sweep():
    values, grid = parse_sweep(["a=1,2", "b=[1,2]", "c='x,y'", "d=[1],[2,3]", "e=null,z"])
    assert values == {"b": ["1", "2"], "c": "x,y"}
    assert grid == {"a": ["1", "2"], "d": [["1"], ["2", "3"]], "e": [None, "z"]}


def test_folders_have_safe_and_distinct_names():
    names = [*sweep._combinations({"opponent": ["../a/b.py", "..\\a\\b.py", "x" * 300, "x" * 301]})]
    assert len(set(names)) == 4
    assert all(len(name) < 140 and not set(name) & set("/\\,") for name in names)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["seed=0,-1"], "In the run seed--1: seed must be from 0"),
        (["seed=0,0"], "has seed-0 twice"),
        (["algo.clip=1e-1,.10"], "has algo.clip-0.1 twice"),
        (["total_steps=1e3,1_000"], "has total_steps-1000 twice"),
        (["seed=0,,1"], "has an empty value"),
        (["algo.clip=0,05"], "may be part of one number"),
        (["seed=0"], "no key has several"),
        ([f"seed={','.join(map(str, range(1001)))}"], "this one has 1,001"),
        (["seed=0,1", "run_dir=a,b"], "needs one run_dir"),
    ],
)
def test_a_mistake_in_any_run_is_found_before_the_first(tmp_path, capsys, arguments, message):
    assert run(tmp_path / "sweep", "-m", *arguments) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "sweep").exists()
