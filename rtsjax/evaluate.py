"""Play agents against each other, on paired maps with rotated seats.

    python -m rtsjax.evaluate env=NAME agents=[A,B,...] games=N [key=value ...]

    agents=[...]      run folders, checkpoints, orbax exports, pretrained:orbitwars,
                      built-in bots and Kaggle agent files
                      (a .py file, a notebook, a folder, a .tar.gz or a .zip)
    games=N           in all
    players=N         seats per game; with two agents, the second fills all but one
    seed=N            on the CPU, the same seed gives the same result
    temperature=T     how policies sample, by default each at its own; 0 is greedy
    out=FILE.json     the results
    replays=DIR       one file per game
    turn_seconds=1 overage_seconds=60      the time that an agent file has
    goals.only=[BUILD] goals.file=FILE     strategy goals for the policies; by default, none
    env.KEY=VALUE     by default, the settings of the first policy

Games are played on the device found, or with replays= or an agent file, on the CPU.
Ctrl-C reports the games that have ended. See docs/evaluation.md.
"""

import json
import logging
import sys
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import cli
from .errors import UserError, check, check_choice

if TYPE_CHECKING:
    from .arena.match import Result

FORMAT_VERSION = 1  # Of the results.
TURN_SECONDS, OVERAGE_SECONDS = 1.0, 60.0  # Kaggle's.


@dataclass
class Evaluate:
    env: str = ""
    agents: list[str] = field(default_factory=list)
    games: int = 100
    players: int | None = None
    seed: int = 0
    temperature: float | None = None
    out: str | None = None
    replays: str | None = None
    turn_seconds: float = TURN_SECONDS
    overage_seconds: float = OVERAGE_SECONDS

    def __post_init__(self) -> None:
        if len(self.agents) < 2 or not all(isinstance(agent, str) for agent in self.agents):
            raise UserError("Name two or more agents, as in agents=[runs/a,random].")
        check("games", self.games, 1, 1_000_000)
        check("players", 2 if self.players is None else self.players, 2)
        check("seed", self.seed, 0, 2**31 - 1)
        check("temperature", self.temperature or 0, 0, 100)
        check("turn_seconds", self.turn_seconds, 0)
        check("overage_seconds", self.overage_seconds, 0)


def _evaluate(arguments: list[str]) -> None:
    import jax

    from .config import build, env_name, parse, plain, take_group
    from .goals import Goals
    from .runtime import ops
    from .store import unfinished
    from .store.outputs import drafting
    from .store.run import without_passwords
    from .tools import tools_of

    values = parse(arguments)
    env_name(values)
    overrides = take_group(values, "env")
    goals = build(Goals, take_group(values, "goals"), {"blank": 0}, "goals.")
    if not isinstance(values.get("agents", []), list):
        raise UserError("agents must be a list in brackets, as in agents=[runs/a,random].")
    config = build(Evaluate, values)

    from . import env_settings  # After the config, whose mistakes should not wait.
    from .arena import reports, schedule, tournament
    from .policy import Policy

    cli.start_jax_sparingly()
    with ExitStack() as stack:
        # A replay, and what an agent file is shown, must be what the game's own engine computes.
        if config.replays or any(map(tournament.is_agent_file, config.agents)):
            stack.enter_context(cli.on_cpu())
        stack.enter_context(jax.enable_x64(not ops.accelerated()))
        env, agents = tournament.gather(config.env, overrides, config.agents)
        agents = [a.at(config.temperature) if isinstance(a, Policy) else a for a in agents]
        changes = env_settings.changes(config.env, env)
        env = env.seating(2 if config.players is None else config.players)
        stack.enter_context(env)
        config.players = min(env.spec.player_counts) if config.players is None else config.players
        check_choice("players", config.players, env.spec.player_counts)
        fixtures = schedule.fixtures(len(agents), config.players, config.games, config.seed)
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
            with drafting(out, "out") as draft:
                draft.write_text(json.dumps(stored | report, indent=1))
        if stopped:
            raise stopped


def _collect(
    games: Generator[tuple[int, "Result"], None, None], count: int
) -> tuple[dict[int, "Result"], BaseException | None]:
    """The games that ended, and the signal or the failure that stopped the others, if any."""
    from tqdm import tqdm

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


def main(arguments: Sequence[str]) -> int:
    return cli.run(_evaluate, __doc__, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
