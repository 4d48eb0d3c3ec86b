"""What `rtsjax.evaluate` does: a tournament, with its replays and its report."""

import json
import logging
from collections.abc import Generator, Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
from tqdm import tqdm

from rtsjax.base.errors import check_choice
from rtsjax.base.outputs import atomic_output
from rtsjax.base.passwords import without_passwords
from rtsjax.config import env_settings, plain
from rtsjax.goals.config import Goals
from rtsjax.policy import Policy
from rtsjax.runtime import ops, setup
from rtsjax.tools import tools_of

from . import pairings, reports, tournament, unfinished
from .agent_files import is_agent_file
from .config import Evaluate
from .match import Result

FORMAT_VERSION = 1  # Of the results.


def evaluate(config: Evaluate, overrides: Mapping[str, Any], goals: Goals) -> None:
    """`overrides` are the keys of the env."""
    setup.start_jax_sparingly()
    with ExitStack() as stack:
        # A replay, and what an agent file is shown, must be what the game's own engine computes.
        if config.replays or any(map(is_agent_file, config.agents)):
            stack.enter_context(setup.on_cpu())
        stack.enter_context(jax.enable_x64(not ops.accelerated()))
        env, agents = tournament.gather(config.env, overrides, config.agents)
        agents = [a.at(config.temperature) if isinstance(a, Policy) else a for a in agents]
        changes = env_settings.changes(config.env, env)
        env = env.seating(2 if config.players is None else config.players)
        stack.enter_context(env)
        config.players = min(env.spec.player_counts) if config.players is None else config.players
        check_choice("players", config.players, env.spec.player_counts)
        fixtures = pairings.make_pairings(len(agents), config.players, config.games, config.seed)
        out = config.out and unfinished.make_way(Path(config.out).expanduser())
        replays = None
        if config.replays:
            folder, suffix = Path(config.replays).expanduser(), tools_of(env, "replays=").SUFFIX
            replays = stack.enter_context(unfinished.replays(folder, config.games, suffix))
        policies = [agent for agent in agents if isinstance(agent, Policy)]
        for line in dict.fromkeys(f"{policy.name} plays as {policy}." for policy in policies):
            print(line)
        table = f"{config.games:,} games of {config.players} players."
        print(*env_settings.describe(changes), table, sep="\n", flush=True)

        games = tournament.play(
            env,
            [*map(tournament.seated, agents)],
            fixtures,
            names=config.agents,
            replays=replays,
            goals=goals,
            turn_seconds=config.turn_seconds,
            overage_seconds=config.overage_seconds,
        )
        results, stopped = _collect(games, config.games)
        if stopped and not results:
            raise stopped
        if stopped:
            print(f"Stopped early, when {len(results):,} of {config.games:,} games had ended.")
        report = reports.report(config.agents, agents, fixtures, results)
        print(reports.summary(report))
        _warn_of_overflow(report["stats"])
        if out:
            stored = {k: v for k, v in asdict(config).items() if k not in ("out", "replays")}
            stored |= {
                "temperature": _only({policy.temperature for policy in policies}),
                "goals": asdict(goals),
                "format_version": FORMAT_VERSION,
                "finished": not stopped,
                "env_overrides": without_passwords(plain(overrides)),
                "env_settings": env_settings.of(env),
            }
            with atomic_output(out, "out") as draft:
                draft.write_text(json.dumps(stored | report, indent=1))
        if stopped:
            raise stopped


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
        return results, error
    return results, None


def _warn_of_overflow(stats: dict[str, int]) -> None:
    for name, count in stats.items():
        if count and name.endswith("_overflow"):
            warning = "%s is %d, so the results are not exact. Raise that capacity of the env."
            logging.getLogger("rtsjax").warning(warning, name, count)


def _only(values: set[Any]) -> Any:
    return values.pop() if len(values) == 1 else None
