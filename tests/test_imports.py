"""What is imported when. The direction of imports is held by `lint-imports`."""

import ast
import re
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def run(code):
    subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, check=True)


def test_the_framework_names_no_game():
    names = re.compile("(?i)orbit ?wars|openfront|openra|starcraft")
    for path in (CHECKOUT / "rtsjax").rglob("*.py"):
        tree = ast.parse(path.read_bytes())
        body = tree.body[bool(ast.get_docstring(tree)) :]  # A command's help may give an example.
        assert not names.search("".join(map(ast.unparse, body))), path


def test_a_wrong_key_is_answered_before_the_slow_imports():
    run("""
import sys
from rtsjax.__main__ import main
for line in (
    *(f"{c} wrong=1" for c in ("train", "imitate", "pretrain", "evaluate", "export", "play")),
    "train init=nowhere run_dir=nowhere",
    "train init=pretrained:orbitwars run_dir=nowhere wrong=1",
):
    assert main([*line.split(), "env=orbitwars"]) == 2, line
    assert not {"flax", "optax", "orbax", "scipy.stats", "grain"} & sys.modules.keys(), line""")


def test_workers_and_help_do_without_jax():
    run("""
import sys
import envs_bridged.openra.engine, envs_bridged.starcraft2.engine, envs_bridged.starcraft2.z
import envs_bridged.workers.worker
from rtsjax.__main__ import COMMANDS, main
assert not any(main([command, "--help"]) for command in COMMANDS)
assert "jax" not in sys.modules""")


def test_the_benchmark_of_one_game_needs_no_other_games_extra():
    run("""
import sys
extras = "kaggle_environments av PIL websockets pythonnet mpyq s2clientprotocol sc2reader"
sys.modules.update(dict.fromkeys(extras.split()))
import benchmarks.throughput""")
