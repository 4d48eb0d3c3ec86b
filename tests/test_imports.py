"""The direction of imports, as docs/architecture.md gives it."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
GAMES = [path.parent for path in sorted(CHECKOUT.glob("envs_*/*/__init__.py"))]
LAYERS = ("rtsjax.env", "rtsjax.nets", "rtsjax.learn", "rtsjax.arena")


def imports(folder):
    """Each file's name and a module that it imports, outside `if TYPE_CHECKING`."""
    target = CHECKOUT / folder.replace(".", "/")
    for path in target.rglob("*.py") if target.is_dir() else [target.with_suffix(".py")]:
        package, nodes = path.relative_to(CHECKOUT).parts[:-1], [ast.parse(path.read_bytes())]
        while nodes:
            node = nodes.pop()
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                start = package[: len(package) + 1 - node.level] if node.level else ()
                base = ".".join(filter(None, (*start, node.module)))
                yield from ((path.name, f"{base}.{alias.name}") for alias in node.names)
            elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
                nodes += ast.iter_child_nodes(node)


def reaching(folder, *forbidden):
    starts = tuple(f"{name}." for name in forbidden)
    return {pair for pair in imports(folder) if f"{pair[1]}.".startswith(starts)}


def test_the_check_sees_relative_and_late_imports():
    assert ("learner.py", "rtsjax.learn.rollout.ActorState") in reaching(
        "rtsjax.learn", "rtsjax.learn"
    )
    assert ("train.py", "rtsjax.training.trainer.Trainer") in reaching(
        "rtsjax.train", "rtsjax.training.trainer"
    )
    assert len(GAMES) >= 6


@pytest.mark.parametrize("depth", range(len(LAYERS)))
def test_a_layer_imports_none_above_it_and_no_command(depth):
    from rtsjax.__main__ import COMMANDS

    above = [*LAYERS[depth + 1 :], *(f"rtsjax.{name}" for name in (*COMMANDS, "loop", "trainer"))]
    assert not reaching(LAYERS[depth], *above)


def test_the_store_knows_no_network():
    assert not reaching("rtsjax.store", "rtsjax.learn", "rtsjax.arena", "rtsjax.policy")


def test_only_imitation_can_come_to_import_its_libraries():
    """Train, pretrain, evaluate, export, replay and play must work where there are none."""
    modules = ("store.dataset", "learn.windows", "demonstrations", "cloner", "imitate")
    users = set()
    for package in ("rtsjax", "envs_native", "envs_bridged"):
        assert not reaching(package, "grain", "array_record")
        users |= {file for file, _ in reaching(package, *(f"rtsjax.{name}" for name in modules))}
    assert users == {"windows.py", "demonstrations.py", "cloner.py", "imitate.py"}


def test_the_framework_neither_imports_a_game_nor_names_one():
    assert not reaching("rtsjax", "envs_native", "envs_bridged", "benchmarks")
    names = re.compile("(?i)orbit ?wars|openfront|openra|starcraft")
    for path in (CHECKOUT / "rtsjax").rglob("*.py"):
        tree = ast.parse(path.read_bytes())
        body = tree.body[bool(ast.get_docstring(tree)) :]  # A command's help may give an example.
        assert not names.search("".join(map(ast.unparse, body))), path


@pytest.mark.parametrize("game", GAMES, ids=lambda game: f"{game.parent.name}/{game.name}")
def test_a_game_imports_no_other_but_its_own_native_form(game):
    allowed = {game, CHECKOUT / "envs_native" / game.name}
    others = [f"{each.parent.name}.{each.name}" for each in GAMES if each not in allowed]
    bridges = ["envs_bridged"] * (game.parent.name == "envs_native")
    assert not reaching(f"{game.parent.name}.{game.name}", *others, *bridges, "benchmarks")


@pytest.mark.parametrize(
    "line",
    [
        *(f"{c} wrong=1" for c in ("train", "imitate", "pretrain", "evaluate", "export", "play")),
        "train init=nowhere run_dir=nowhere",
        "train init=pretrained:orbitwars run_dir=nowhere wrong=1",
    ],
)
def test_a_wrong_key_is_answered_before_the_slow_imports(line):
    command, *keys = line.split()
    code = f"""
import sys, rtsjax.{command} as command
assert command.main(["env=orbitwars", *{keys}]) == 2
assert not {{"flax", "optax", "orbax", "scipy.stats", "grain"}} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, check=True)


def test_workers_and_help_do_without_jax():
    modules = [
        "envs_bridged.workers.worker",
        *(f"envs_bridged.{g}.engine" for g in ("openra", "starcraft2")),
    ]
    modules += ["rtsjax.train", "rtsjax.evaluate", "envs_bridged.starcraft2.z"]
    code = f"import sys, {', '.join(modules)}; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, check=True)
