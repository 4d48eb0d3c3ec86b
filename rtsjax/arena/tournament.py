"""Named agents of any kind, brought to one env and played against each other."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import jax

from rtsjax.config import make_env
from rtsjax.env import Env
from rtsjax.errors import UserError
from rtsjax.goals import Goals, read
from rtsjax.policy import Policy, load
from rtsjax.pursuit import pursuing
from rtsjax.runtime import ops
from rtsjax.store.catalog import PRETRAINED
from rtsjax.tools import kaggle_tools, tools_of

from . import ratings
from .agent_files import is_agent_file
from .match import Agent, Arena, Fixture, Result, Weights, local_mesh

BATCH = 16  # Games at a time. A batch lasts as long as its longest game.
ACCELERATOR_BATCH = 128  # There a step of many games takes little longer than a step of few.


def gather(
    game: str, overrides: Mapping[str, Any], names: Sequence[str]
) -> tuple[Env, list[Agent | Path]]:
    """The env, with the settings of the first policy, and the agent that each name stands for."""
    env = make_env(game, overrides)
    found = {name: find(name, env) for name in dict.fromkeys(names)}
    policies = [agent for agent in found.values() if isinstance(agent, Policy)]
    overrides = {**(tools.EVALUATION if (tools := env.tools()) else {}), **overrides}
    env = policies[0].make_env(game, overrides) if policies else make_env(game, overrides)
    for policy in policies:
        policy.check_fits(env.spec)
    env.check()
    return env, [
        Weights(agent.network, jax.device_put(agent.params)) if isinstance(agent, Policy) else agent
        for agent in map(found.__getitem__, names)
    ]


def find(name: str, env: Env, key: str = "agents") -> Policy | Path | str:
    """A policy, an agent file or a bot. `key` is where the user gave the name."""
    if name in env.bot_names():
        return name
    path = Path(name).expanduser()
    if is_agent_file(name):
        kaggle_tools(env, f"The agent file {name}")
        return path
    if not name or not (path.exists() or name.startswith(PRETRAINED)):
        raise UserError(
            f"{key}: {name!r} is neither a file, a folder nor a built-in bot "
            f"({', '.join(env.bot_names())})."
        )
    return load(name)


def batch_size(env: Env, games: int) -> int:
    """How many to play at a time. An accelerator is no reason to start more of a game's engines."""
    if ops.accelerated() and not hasattr(env, "engines"):
        return env.at_once(min(games, ACCELERATOR_BATCH))
    return env.at_once(BATCH)


def play(
    env: Env,
    agents: Sequence[Agent | Path],
    fixtures: Sequence[Fixture],
    *,
    names: Sequence[str],
    replays: Sequence[Path] | None,
    temperature: float,
    goals: Goals | None = None,
    **limits: float,
) -> Iterator[tuple[int, Result]]:
    """Each fixture's number and result. Games with no agent file are batched inside jit."""
    files = {index for index, agent in enumerate(agents) if isinstance(agent, Path)}
    outside = [number for number, game in enumerate(fixtures) if files & set(game.seats)]
    inside = sorted(set(range(len(fixtures))) - set(outside))
    goals = goals or Goals()
    pursued = pursuing(env, [*read(goals, env.spec).values()], goals)
    if files:  # First, so that a bad file is refused before anything is compiled.
        results: Any = kaggle_tools(env, "An agent file").play_outside(
            env,
            agents,
            [fixtures[number] for number in outside],
            names=names,
            replays=replays and [replays[number] for number in outside],
            temperature=temperature,
            **limits,
        )
        with closing(results):
            yield from zip(outside, results, strict=True)
    if not inside:
        return
    size = batch_size(env, len(inside))
    arena = Arena(pursued, local_mesh(size), size)
    seated: Any = agents  # The files among them have no seat in these games.
    for first in range(0, len(inside), size):
        numbers = inside[first : first + size]
        batch = [fixtures[number] for number in numbers]
        results = arena.play(seated, batch, temperature=temperature, record=bool(replays))
        for number, (seed, seats), result in zip(numbers, batch, results, strict=True):
            if replays:
                table = [names[index] for index in seats]
                tools_of(env, "replays=").save_replay(
                    env, replays[number], seed, table, result.moves
                )
            yield number, result._replace(moves=None)


def report(names: Sequence[str], games: ratings.Games) -> dict[str, Any]:
    """What the JSON file holds."""
    results = [{"agent": name} | ratings.record(index, games) for index, name in enumerate(names)]
    if len(names) > 2:
        for row, rating in zip(results, ratings.elo(len(names), games), strict=True):
            row["elo"] = round(rating, 1)  # type: ignore[assignment]
    stats: Counter[str] = Counter()
    for _, result in games:
        stats.update(result.stats)
    played = [
        fixture._asdict()
        | {"places": result.places, "steps": result.steps}
        | {"errors": [fault._asdict() for fault in result.faults]}
        for fixture, result in games
    ]
    return {"results": results, "stats": dict(stats), "played": played}


def summary(report: dict[str, Any]) -> str:
    """A report as a table, followed by each distinct error and the env's counts."""
    results, counts = report["results"], ("games", "wins", "draws", "losses", "errors")
    rows = [["agent", *counts, "win rate (95% interval)", "Elo" * ("elo" in results[0])]]
    for row in results:
        rate = "{:.1%} ({:.1%} to {:.1%})".format(row["win_rate"], *row["win_rate_interval"])
        rating = f"{row['elo']:+.0f}" if "elo" in row else ""
        rows.append([row["agent"], *(str(row[key]) for key in counts), rate, rating])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
        for name, *cells in rows
    ]
    errors: dict[str, list[str]] = {}
    for number, game in enumerate(report["played"]):
        for error in game["errors"]:
            what = f"{results[game['seats'][error['seat']]]['agent']}: {error['status']}"
            where = f"game {number}, step {error['step']}"
            errors.setdefault(f"{what}: {error['text']}", []).append(where)
    lines += [f"{what} [{len(where)}x, first in {where[0]}]" for what, where in errors.items()]
    stats = ", ".join(f"{name} {count:,}" for name, count in sorted(report["stats"].items()))
    return "\n".join([*lines, f"In all games: {stats}"])
