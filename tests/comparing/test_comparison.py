"""The page without games: its curves, groups and file."""

import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from rtsjax import compare
from rtsjax.comparing import runs
from tests.comparing.made_up import MARKUP, logging, page_of, write_run

pytestmark = pytest.mark.usefixtures("toy_configs")


def members(page):
    return {group["label"]: [run["name"] for run in group["runs"]] for group in page["groups"]}


def test_seeds_and_machines_are_one_group(tmp_path):
    machine = {"devices": 4, "run_dir": "x", "log": {"wandb": True}, "max_minutes": 5}
    write_run(tmp_path / "a", logging("kl", 1, 3), algo={"clip": 1})
    write_run(tmp_path / "b", logging("kl", 5, 7), algo={"clip": 1.0}, seed=1, **machine)
    write_run(tmp_path / "c", logging("kl", 0, 0), algo={"clip": 0.5})
    page = page_of(tmp_path, "games=0")
    assert members(page) == {"algo.clip=1": ["a", "b"], "algo.clip=0.5": ["c"]}
    assert (page["keys"], page["notes"], page["standings"]) == (["algo.clip"], [], None)
    group = page["groups"][0]
    assert group["finals"] == [{"mean": 5, "deviation": pytest.approx(8**0.5)}]
    values = {"mean": [3, 5], "low": [1, 3], "high": [5, 7], "runs": [2, 2]}
    axes = {"env_steps": [10, 20], "seconds": [2, 4], "cpu_seconds": [6, 12]}
    assert group["curves"] == [{axis: {"x": x} | values for axis, x in axes.items()}]


def test_a_final_value_is_the_mean_of_the_last_tenth_that_is_finite(tmp_path):
    write_run(tmp_path / "a", logging("kl", *range(20), None, float("nan")))
    assert page_of(tmp_path, "games=0")["groups"][0]["finals"][0]["mean"] == 18.5


def test_a_key_that_an_old_run_lacks_differs_only_from_other_values_than_its_default(tmp_path):
    old, new = ({"stages": [{"env": {}} | more]} for more in ({}, {"opponent": None}))
    write_run(tmp_path / "a", curriculum=old)
    write_run(tmp_path / "b", curriculum=new, temperature=1.0, env={"name": "toy", "turns": 5})
    write_run(tmp_path / "c", curriculum=new, temperature=0.5, env={"name": "toy", "turns": 5})
    assert members(page_of(tmp_path, "games=0")) == {
        "temperature=1": ["a", "b"],
        "temperature=0.5": ["c"],
    }


def test_an_entry_that_one_run_lacks_is_a_difference(tmp_path):
    write_run(tmp_path / "a", algo={"loss_weights": {}})
    write_run(tmp_path / "b", algo={"loss_weights": {"mine": 2}})
    page = page_of(tmp_path, "games=0")
    assert page["keys"] == ["algo.loss_weights.mine"]
    assert [group["values"] for group in page["groups"]] == [[None], ["2"]]


def test_the_keys_of_one_command_or_env_alone_are_no_differences(tmp_path):
    write_run(tmp_path / "a", env={"name": "uninstalled", "size": 3})
    write_run(tmp_path / "b", data=["idle"])
    assert [*members(page_of(tmp_path, "games=0"))] == [
        "command=train env.name=uninstalled",
        "command=imitate env.name=toy",
    ]


def test_runs_that_fall_short_are_named(tmp_path):
    write_run(tmp_path / "a", total_steps=1000)
    write_run(tmp_path / "b", rows=[])
    write_run(tmp_path / "c", logging("kl", 1, 1, 1), total_steps=None, max_minutes=2)
    write_run(tmp_path / "d", total_steps=None, scale={"total_steps": 11})
    assert page_of(tmp_path, "games=0")["notes"] == [
        "a is unfinished, at 10 of 1,000 steps.",
        "b has logged no update.",
        "c is unfinished, at 0.1 of 2 minutes.",
        "d is unfinished, at 10 of 11 steps.",
    ]


def test_metrics_are_the_usual_ones_or_those_named(tmp_path):
    row = dict.fromkeys(["kl", "loss/mine", "win_rate/[a]", "hits", "reward/a", "reward/b"], 1)
    write_run(tmp_path / "a", [row | {f"many/{n}": n for n in range(61)}])
    assert page_of(tmp_path, "games=0")["metrics"] == ["win_rate/[a]", "loss/mine", "kl"]
    chosen = page_of(tmp_path, "games=0", 'metrics=[reward/*,"win_rate/[a]",hits]')
    assert chosen["metrics"] == ["reward/a", "reward/b", "win_rate/[a]", "hits"]
    many = page_of(tmp_path, "games=0", "metrics=[many/*]")
    assert len(many["metrics"]) == 60 and "Of 61 metrics, 60 are drawn" in many["notes"][0]


def test_a_run_is_found_once_and_named_by_its_path(tmp_path):
    write_run(tmp_path / "sweep" / "lr=1")
    write_run(tmp_path / "lr=1", seed=1)
    page = page_of(tmp_path, str(tmp_path / "sweep" / "lr=1"), "games=0")
    assert members(page) == {"lr=1 and 1 more": ["lr=1", "sweep/lr=1"]}


def test_text_stays_text_and_passwords_stay_out(tmp_path):
    for name in "ab":
        env = {"name": "toy", "note": MARKUP + name, "bots": [{"password": f"hunter2{name}"}]}
        write_run(tmp_path / name, [{f"loss/{MARKUP}": 1}], env=env, password=f"hunter2{name}")
    page = page_of(tmp_path, "games=0")
    assert (page["keys"], page["metrics"]) == (["env.note"], [f"loss/{MARKUP}"])
    text = (tmp_path / "page.html").read_text("utf-8")
    assert "hunter2" not in text and "<b " not in text and text.count("</script>") == 2


def test_only_its_own_page_is_overwritten(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(write_run(tmp_path / "a"))
    assert compare.main([".", "games=0"]) == compare.main([".", "games=0"]) == 0
    Path("compare.html").write_text("Mine.")
    monkeypatch.setattr("rtsjax.comparing.round_robin.round_robin", None)
    assert compare.main(["."]) == 2
    assert "compare.html exists and is not a page of rtsjax.compare" in capsys.readouterr().err
    assert Path("compare.html").read_text() == "Mine."


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("games=0", "Name the runs to compare"),
        ("nowhere", "nowhere does not exist"),
        ("a/config.yaml", "is a file"),
        ("a/checkpoints", "is not a run"),
        ("newer", "has format_version 99"),
        ("a b c", "A page holds up to 2 runs, not 3"),
        ("a out=b", "b exists and is not a page"),
        ("a out=a/config.yaml/page.html", "Cannot write in a"),
        ("a metrics=[lk]", "no run has 'lk'. They have logged cpu_seconds, env_steps, kl,"),
        ("a metrics=[]", "metrics must name at least one"),
        ("a agents=[idle,idle]", "agents has a name twice"),
        ("a games=0 agents=[idle]", "agents= is for the round robin"),
        ("a games=0 env.turns=3", "env.turns= is for the round robin"),
    ],
)
def test_a_mistake_is_named(line, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runs, "MAX_RUNS", 2)
    for name in "abc":
        write_run(Path(name))
    write_run(Path("newer"), format_version=99)
    assert compare.main(line.split()) == 2
    assert message in capsys.readouterr().err
    assert not Path("compare.html").exists()


def test_help_and_mistakes_do_without_jax():
    code = """
import sys
from pathlib import Path
from rtsjax import compare
from rtsjax.base.errors import UserError
assert compare.main(["--help"]) == 0
for keys in ({"gmes": 1}, {}):
    try:
        compare.compare([Path("nowhere")], keys)
    except UserError:
        assert "jax" not in sys.modules
    else:
        sys.exit(1)"""
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)


def test_the_runs_of_earlier_releases_are_drawn(tmp_path):
    for name in ("1.tar.xz", "1-kinds.tar.xz"):
        with tarfile.open(Path(__file__).parents[1] / "released" / name) as tar:
            texts = [each for each in tar if each.name.endswith((".yaml", ".jsonl"))]
            tar.extractall(tmp_path, texts, filter="data")
    page = page_of(tmp_path, "games=0")
    commands = {group["label"]: group["values"][0] for group in page["groups"]}
    trained = dict.fromkeys(["curriculum", "league", "lora", "openfront", "run"], "train")
    assert commands == trained | {"autoencoder": "pretrain", "clone": "imitate"}
    assert all(group["finals"][page["metrics"].index("loss")] for group in page["groups"])
