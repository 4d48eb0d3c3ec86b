"""What to do with a finished run, as commands that work when they are pasted."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from rtsjax.base.outputs import unused
from rtsjax.config import argument
from rtsjax.env import Env, EnvWrapper
from rtsjax.exporting.formats import SubmissionTools
from rtsjax.tools import ViewTools

Words = list[str]  # A command's name and its arguments.


def show(headline: str, *commands: Words) -> None:
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    print(headline, "Next:")
    for name, *arguments in commands:
        print(" ", join([sys.executable, "-m", f"rtsjax.{name}", *arguments]))


def command(name: str, **keys: Any) -> Words:
    """A key whose value is None is left out."""
    return [name, *(argument(key, value) for key, value in keys.items() if value is not None)]


def beside(run: str, purpose: str) -> Path:
    """A new folder for a run that builds on this one."""
    folder = Path(run).expanduser()
    folder = folder if folder.name.strip(".") else folder.resolve()
    return unused(folder.with_name(f"{folder.name}_{purpose}"))


def evaluate(run: str, name: str, env: Env, replays: Path | None = None) -> Words:
    """Against the env's last bot or against itself, at the table that it mostly trains on."""
    shares = env.table_sizes()
    size = max(shares, key=lambda players: shares[players])
    players = size if size > 2 and not env.spec.solo else None
    agent = f"./{run}" if run in env.bot_names() else run
    alone = env.seating(2).spec.solo
    agents = [agent] if alone else [agent, (agent, *env.spec.bots)[-1]]
    return command("evaluate", env=name, agents=agents, games=100, players=players, replays=replays)


def after_training(run: str, name: str, env: Env) -> list[Words]:
    """Measure, watch and export. Each writes something new, in the run's own folder."""
    folder = Path(run).expanduser()
    tools = env.tools()
    games = unused(folder / "games")
    commands = [evaluate(run, name, env, games if tools else None)]
    kaggle = isinstance(tools, SubmissionTools)
    wrapped = kaggle and isinstance(env, EnvWrapper)  # Kaggle's formats know nothing of a wrapper.
    if isinstance(env.tools(), ViewTools):
        agent = run if getattr(tools, "SHOWS_POLICY", True) and not wrapped else None
        _, *keys = command("replay", env=name, agent=agent, out=games / "game_0000.html")
        commands.append(["replay", "view", str(games / f"game_0000{tools.SUFFIX}"), *keys])
    kind, out = ("kaggle", "submission.tar.gz") if kaggle and not wrapped else ("orbax", "policy")
    return [*commands, command("export", run=run, format=kind, out=unused(folder / out))]
