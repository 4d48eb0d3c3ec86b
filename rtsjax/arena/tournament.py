"""Named agents of any kind, brought to one env and played against each other."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import jax

from rtsjax.base.errors import UserError
from rtsjax.config import make_env
from rtsjax.env import Env, unwrapped
from rtsjax.goals.strategies import read
from rtsjax.goals.wrapper import with_goals
from rtsjax.nets import inputs
from rtsjax.nets.search import Searcher
from rtsjax.policy import Policy
from rtsjax.runtime import ops

from .agents import resolve, told_apart
from .config import Evaluate
from .match import Agent, Arena, MatchSpec, PolicyAgent, Result, local_mesh

BATCH = 16  # Games at a time. A batch lasts as long as its longest game.
ACCELERATOR_BATCH = 128  # There a step of many games takes little longer than a step of few.
Endings = Generator[tuple[int, Result], None, None]  # Each match's number and result, as it ends.


def gather(
    game: str | Env, overrides: Mapping[str, Any], names: Sequence[str | Policy]
) -> tuple[Env, list[Policy | Path | str]]:
    """The env, and the agent that each name stands for.

    A named env takes the settings of the first policy among those with the most features.
    """
    env = make_env(game, overrides) if isinstance(game, str) else game
    found = {
        name: name if isinstance(name, Policy) else resolve(name, env, "agents")
        for name in dict.fromkeys(names)
    }
    policies = {name: agent for name, agent in found.items() if isinstance(agent, Policy)}
    if isinstance(game, str):
        overrides = {**(tools.EVALUATION if (tools := env.tools()) else {}), **overrides}
        host = max(policies.values(), key=lambda each: inputs.count(each.spec), default=None)
        env = host.host_env(game, overrides) if host else make_env(game, overrides)
    found |= {name: policy.for_env(env) for name, policy in policies.items()}
    env.check()
    return env, [found[name] for name in names]


def seated(agent: Policy | Path | str) -> Agent | Path:
    """An agent as the `Arena` takes it."""
    if not isinstance(agent, Policy):
        return agent
    return PolicyAgent(agent.network, jax.device_put(agent.params), agent.temperature)


def _searching(agent: Agent | Path, env: Env, config: Evaluate) -> PolicyAgent:
    if not isinstance(agent, PolicyAgent):
        problem = f"search.* is for the first agent, and {config.agents[0]} is no policy"
        raise UserError(f"{problem}. Name a policy first.")
    network = agent.network.clone(occupancy=env.occupancy())
    return agent._replace(searcher=Searcher(env, network, config.search))


def batch_size(env: Env, games: int) -> int:
    """How many to play at a time. An accelerator is no reason to start more of a game's engines."""
    if ops.accelerated() and not hasattr(unwrapped(env)[0], "engines"):
        return env.at_once(min(games, ACCELERATOR_BATCH))
    return env.at_once(BATCH)


def play(
    env: Env,
    agents: Sequence[Any],
    matches: Sequence[MatchSpec],
    config: Evaluate,
    replays: Sequence[Path] | None,
) -> Endings:
    agents = [*map(seated, agents)]
    names = told_apart(config.agents)
    files = {index for index, agent in enumerate(agents) if isinstance(agent, Path)}
    external = [number for number, match in enumerate(matches) if files & set(match.seats)]
    batched = sorted(set(range(len(matches))) - set(external))
    goals = read(config.goals, env.spec, env.tools())
    wrapped = with_goals(env, [*goals.values()], config.goals)
    if config.search.depth:
        agents[0] = _searching(agents[0], wrapped, config)
    if files:  # First, so that a bad file is refused before anything is compiled.
        results = env.tools().play_agent_files(
            env,
            agents,
            [matches[number] for number in external],
            names=names,
            replays=replays and [replays[number] for number in external],
            turn_seconds=config.turn_seconds,
            overage_seconds=config.overage_seconds,
        )
        with closing(results):
            yield from ((external[place], result) for place, result in results)
    if not batched:
        return
    size = batch_size(env, len(batched))
    arena = Arena(wrapped, local_mesh(size), size)
    for place, result in arena.play(agents, [matches[n] for n in batched], record=bool(replays)):
        number = batched[place]
        if replays:
            seed, seats = matches[number]
            players = [names[index] for index in seats]
            env.tools().save_replay(env, replays[number], seed, players, result.moves)
        yield number, result._replace(moves=None)
