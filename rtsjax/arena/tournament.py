"""Named agents of any kind, brought to one env and played against each other."""

from collections.abc import Generator, Mapping, Sequence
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

from .agent_files import is_agent_file
from .match import Agent, Arena, Fixture, Result, Weights, local_mesh

BATCH = 16  # Games at a time. A batch lasts as long as its longest game.
ACCELERATOR_BATCH = 128  # There a step of many games takes little longer than a step of few.


def gather(
    game: str, overrides: Mapping[str, Any], names: Sequence[str]
) -> tuple[Env, list[Policy | Path | str]]:
    """The env, with the settings of the first policy, and the agent that each name stands for."""
    env = make_env(game, overrides)
    found = {name: find(name, env) for name in dict.fromkeys(names)}
    policies = [agent for agent in found.values() if isinstance(agent, Policy)]
    overrides = {**(tools.EVALUATION if (tools := env.tools()) else {}), **overrides}
    env = policies[0].make_env(game, overrides) if policies else make_env(game, overrides)
    for policy in policies:
        policy.check_fits(env.spec)
    env.check()
    return env, [found[name] for name in names]


def seated(agent: Policy | Path | str) -> Agent | Path:
    """As a match takes it."""
    if not isinstance(agent, Policy):
        return agent
    return Weights(agent.network, jax.device_put(agent.params), agent.temperature)


def find(name: str, env: Env, key: str = "agents") -> Policy | Path | str:
    """A policy, an agent file or a bot. `key` is where the user gave the name."""
    if name in env.bot_names():
        return name
    if is_agent_file(name):
        kaggle_tools(env, f"The agent file {name}")
        return Path(name).expanduser()
    check_exists(name, env, key)
    return load(name)


def check_exists(name: str, env: Env, key: str) -> None:
    """For a name that is no bot's."""
    if not name or not (Path(name).expanduser().exists() or name.startswith(PRETRAINED)):
        raise UserError(
            f"{key}: {name!r} is neither a file, a folder nor a built-in bot "
            f"({', '.join(env.bot_names())})."
        )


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
    goals: Goals | None = None,
    **limits: float,
) -> Generator[tuple[int, Result], None, None]:
    """Each fixture's number and result, as it ends. Games with no agent file are batched."""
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
            **limits,
        )
        with closing(results):
            yield from ((outside[place], result) for place, result in results)
    if not inside:
        return
    size = batch_size(env, len(inside))
    arena = Arena(pursued, local_mesh(size), size)
    playing: Any = agents  # The files among them have no seat in these games.
    schedule = [fixtures[number] for number in inside]
    for place, result in arena.play(playing, schedule, record=bool(replays)):
        number, (seed, seats) = inside[place], schedule[place]
        if replays:
            table = [names[index] for index in seats]
            tools_of(env, "replays=").save_replay(env, replays[number], seed, table, result.moves)
        yield number, result._replace(moves=None)
