"""What to do with a finished run or evaluation, as commands that work when they are pasted."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rtsjax.arena.agents import told_apart
from rtsjax.arena.summary import first_losses
from rtsjax.base.outputs import unused
from rtsjax.config import argument, make_env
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
    wrapped = _kaggle_lacks_wrapper(env)
    if isinstance(env.tools(), ViewTools):
        replay = games / f"game_0000{tools.SUFFIX}"
        agent = None if wrapped else run
        commands.append(_view([replay], env=name, agent=agent, out=games / "game_0000.html"))
    kaggle = isinstance(tools, SubmissionTools) and not wrapped
    kind, out = ("kaggle", "submission.tar.gz") if kaggle else ("orbax", "policy")
    return [*commands, command("export", run=run, format=kind, out=unused(folder / out))]


def after_evaluation(report: dict[str, Any]) -> list[Words]:
    """Watch the lost games that the summary lists, if they were saved and the game has a viewer."""
    replays = [Path(game["replay"]) for game in first_losses(report) if game["replay"]]
    if not replays:
        return []
    env = make_env(report["env"], {}, report["env_settings"])
    if not isinstance(env.tools(), ViewTools):
        return []
    first = report["results"][0]
    shown = first["temperature"] is not None and not _kaggle_lacks_wrapper(env)
    keys = {key: first[key] for key in ("agent", "temperature")} if shown else {}
    name, *_ = told_apart([row["agent"] for row in report["results"]])
    if name != keys.get("agent"):
        keys["follow"] = name
    return [_view(replays, env=report["env"], **keys, out=replays[0].with_name("lost.html"))]


def _view(replays: Sequence[Path], **keys: Any) -> Words:
    _, *arguments = command("replay", **keys)
    return ["replay", "view", *map(str, replays), *arguments]


def _kaggle_lacks_wrapper(env: Env) -> bool:
    """Whether the game is kept in Kaggle's formats, and has a wrapper that they know nothing of."""
    return isinstance(env.tools(), SubmissionTools) and isinstance(env, EnvWrapper)
