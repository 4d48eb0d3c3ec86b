"""What `rtsjax.evaluate` does: a tournament, with its replays and its report."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
from tqdm import tqdm

from rtsjax.base.errors import UserError, check_choice
from rtsjax.base.outputs import atomic_output, new_files, unused
from rtsjax.base.passwords import without_passwords
from rtsjax.config import env_settings, make_env, name_of, plain
from rtsjax.env import Env
from rtsjax.policy import Policy
from rtsjax.runtime import ops, setup
from rtsjax.tools import tools_of

from . import pairings, reports, tournament
from .agents import AgentKind, identify
from .config import TWO_AGENTS, Evaluate
from .match import Result
from .summary import summary
from .tournament import Endings

FORMAT_VERSION = 1  # Of the report.
UNFINISHED = ".unfinished"  # In a folder of replays, until the last of them is written.


def evaluate(
    config: Evaluate,
    overrides: Mapping[str, Any],
    given_env: Env | None = None,
    given_agents: Sequence[str | Policy] = (),
) -> dict[str, Any]:
    """Returns the report. `overrides` are the keys of the env, with those of `config.stage`.

    What is given stands in for the names in `config.env` and `config.agents`.
    """
    named = given_agents or config.agents
    with _device_and_precision(config, overrides, given_env, named), ExitStack() as stack:
        env, agents = tournament.gather(given_env or config.env, overrides, named)
        agents = [a.at(config.temperature) if isinstance(a, Policy) else a for a in agents]
        policies = [agent for agent in agents if isinstance(agent, Policy)]
        changes = [] if given_env else env_settings.changes(name_of(env), env)
        env = stack.enter_context(env.seating(config.players or min(len(agents), 2)))
        config.players = config.players or min(env.spec.player_counts)
        check_choice("players", config.players, env.spec.player_counts)
        sides = env.spec.sides(config.players)
        if max(sides) and len(agents) < 2:
            raise UserError(TWO_AGENTS)

        out = config.out and reports.make_way(Path(config.out).expanduser())
        replays = None
        if config.replays:
            folder, suffix = Path(config.replays).expanduser(), tools_of(env, "replays=").SUFFIX
            replays = stack.enter_context(_replay_paths(folder, config.games, suffix))
        lines = dict.fromkeys(f"{policy.name} plays as {policy}." for policy in policies)
        if config.search.depth:
            lines[f"The first agent searches {config.search}."] = None
        if config.stage is not None:
            lines[f"The env is set to stage {config.stage} of {config.curriculum_name}."] = None
        size = f"{config.games:,} games of {config.players} player{'s' * (config.players > 1)}."
        print(*lines, *env_settings.describe(changes), size, sep="\n", flush=True)

        matches = pairings.make_pairings(len(agents), sides, config.games, config.seed)
        games = tournament.play(env, agents, matches, config=config, replays=replays)
        results, stopped = _collect(games, config.games)

        report = reports.report(
            config.agents, agents, matches, results, replays=replays, winners=env.spec.winners
        )
        print(summary(report))
        reports.warn_of_overflow(report["stats"])
        temperatures = {policy.temperature for policy in policies}
        header = {k: v for k, v in asdict(config).items() if k not in ("out", "replays")} | {
            "temperature": temperatures.pop() if len(temperatures) == 1 else None,
            "format_version": FORMAT_VERSION,
            "finished": not stopped,
            "env_overrides": without_passwords(plain(overrides)),
            "env_settings": env_settings.of(env),
        }
        text = json.dumps(header | report, indent=1)
        if out:
            with atomic_output(out, "out") as draft:
                draft.write_text(text)
        if stopped:
            raise stopped
    return json.loads(text)


@contextmanager
def _device_and_precision(
    config: Evaluate, overrides: Mapping[str, Any], env: Env | None, agents: Sequence[str | Policy]
) -> Iterator[None]:
    """A replay, and what an agent file is shown, must be what the game's own engine computes."""
    setup.start_jax_sparingly()
    env = env or make_env(config.env, overrides)
    kinds = {identify(name, env, "agents") for name in agents if isinstance(name, str)}
    exact = config.replays or AgentKind.FILE in kinds
    with setup.on_cpu() if exact else nullcontext(), jax.enable_x64(not ops.accelerated()):
        yield


@contextmanager
def _replay_paths(folder: Path, games: int, suffix: str) -> Iterator[list[Path]]:
    """Yield a new path for each game. The games of an evaluation that was stopped make way."""
    marker = folder / UNFINISHED
    if marker.is_file() and (earlier := sorted(folder.glob(f"game_[0-9]*{suffix}"))):
        aside = unused(folder / "unfinished")
        aside.mkdir()
        for file in earlier:
            file.rename(aside / file.name)
        print(f"Moved the games of an evaluation that was stopped to {aside}.")
    paths = new_files(folder, [f"game_{number:04}{suffix}" for number in range(games)], "replays")
    marker.touch()
    try:
        yield paths
    finally:
        if len({path.exists() for path in paths}) == 1:  # All were written, or none.
            marker.unlink()


def _collect(games: Endings, count: int) -> tuple[dict[int, Result], BaseException | None]:
    """The games that ended, and the signal or the failure that stopped the others, if any."""
    results = {}
    bar = tqdm(games, total=count, unit="game", disable=None, leave=False)
    try:
        with closing(games), bar:
            for number, result in bar:
                results[number] = result
    except (KeyboardInterrupt, Exception) as error:
        if not results:
            raise
        print(f"Stopped early, when {len(results):,} of {count:,} games had ended.")
        return results, error
    return results, None
