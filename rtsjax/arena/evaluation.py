"""What `rtsjax.evaluate` does: a tournament, with its replays and its report."""

import json
import logging
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
from tqdm import tqdm

from rtsjax.base.errors import check_choice
from rtsjax.base.outputs import atomic_output
from rtsjax.base.passwords import without_passwords
from rtsjax.config import env_settings, make_env, plain
from rtsjax.env import Env
from rtsjax.goals.config import Goals
from rtsjax.policy import Policy
from rtsjax.runtime import ops, setup
from rtsjax.tools import tools_of

from . import pairings, reports, tournament, unfinished
from .agents import AgentKind, identify
from .config import Evaluate
from .match import Result

FORMAT_VERSION = 1  # Of the report.


def evaluate(config: Evaluate, overrides: Mapping[str, Any], goals: Goals) -> None:
    """`overrides` are the keys of the env."""
    with _device_and_precision(config, overrides), ExitStack() as stack:
        env, agents = tournament.gather(config.env, overrides, config.agents)
        agents = [a.at(config.temperature) if isinstance(a, Policy) else a for a in agents]
        policies = [agent for agent in agents if isinstance(agent, Policy)]
        changes = env_settings.changes(config.env, env)
        env = stack.enter_context(env.seating(config.players or 2))
        config.players = config.players or min(env.spec.player_counts)
        check_choice("players", config.players, env.spec.player_counts)

        out = config.out and unfinished.make_way(Path(config.out).expanduser())
        replays = stack.enter_context(_replay_paths(config, env))
        _announce(config, policies, changes)

        matches = pairings.make_pairings(len(agents), config.players, config.games, config.seed)
        games = tournament.play(
            env,
            [*map(tournament.seated, agents)],
            matches,
            names=config.agents,
            replays=replays,
            goals=goals,
            turn_seconds=config.turn_seconds,
            overage_seconds=config.overage_seconds,
        )
        results, stopped = _collect(games, config.games)

        report = reports.report(config.agents, agents, matches, results)
        print(reports.summary(report))
        _warn_of_overflow(report["stats"])
        if out:
            header = _header(config, policies, goals) | {
                "finished": not stopped,
                "env_overrides": without_passwords(plain(overrides)),
                "env_settings": env_settings.of(env),
            }
            with atomic_output(out, "out") as draft:
                draft.write_text(json.dumps(header | report, indent=1))
        if stopped:
            raise stopped


@contextmanager
def _device_and_precision(config: Evaluate, overrides: Mapping[str, Any]) -> Iterator[None]:
    """A replay, and what an agent file is shown, must be what the game's own engine computes."""
    setup.start_jax_sparingly()
    env = make_env(config.env, overrides)
    kinds = {identify(name, env, "agents") for name in config.agents}
    exact = config.replays or AgentKind.FILE in kinds
    with setup.on_cpu() if exact else nullcontext(), jax.enable_x64(not ops.accelerated()):
        yield


def _replay_paths(config: Evaluate, env: Env) -> AbstractContextManager[list[Path] | None]:
    if not config.replays:
        return nullcontext()
    suffix = tools_of(env, "replays=").SUFFIX
    return unfinished.replays(Path(config.replays).expanduser(), config.games, suffix)


def _announce(config: Evaluate, policies: Sequence[Policy], changes: list[str]) -> None:
    lines = dict.fromkeys(f"{policy.name} plays as {policy}." for policy in policies)
    size = f"{config.games:,} games of {config.players} players."
    print(*lines, *env_settings.describe(changes), size, sep="\n", flush=True)


def _collect(
    games: Generator[tuple[int, Result], None, None], count: int
) -> tuple[dict[int, Result], BaseException | None]:
    """The games that ended, and the signal or the failure that stopped the others, if any."""
    results = {}
    try:
        with (
            closing(games),
            tqdm(games, total=count, unit="game", disable=None, leave=False) as bar,
        ):
            for number, result in bar:
                results[number] = result
    except (KeyboardInterrupt, Exception) as error:
        if not results:
            raise
        print(f"Stopped early, when {len(results):,} of {count:,} games had ended.")
        return results, error
    return results, None


def _warn_of_overflow(stats: dict[str, int]) -> None:
    for name, count in stats.items():
        if count and name.endswith("_overflow"):
            warning = "%s is %d, so the results are not exact. Raise that capacity of the env."
            logging.getLogger("rtsjax").warning(warning, name, count)


def _header(config: Evaluate, policies: Sequence[Policy], goals: Goals) -> dict[str, Any]:
    """The command's keys, as a report stores them."""
    temperatures = {policy.temperature for policy in policies}
    return {k: v for k, v in asdict(config).items() if k not in ("out", "replays")} | {
        "temperature": temperatures.pop() if len(temperatures) == 1 else None,
        "goals": asdict(goals),
        "format_version": FORMAT_VERSION,
    }
