"""Play agents against each other, on paired maps with rotated seats.

    python -m rtsjax.evaluate env=NAME agents=[A,B,...] games=N [key=value ...]

    agents=[...]      run folders, checkpoints, orbax exports, pretrained:orbitwars,
                      built-in bots and Kaggle agent files
                      (a .py file, a folder with main.py, or a .tar.gz)
    games=N           in all
    players=N         seats per game; with two agents, the second fills all but one
    seed=N            on the CPU, the same seed gives the same result
    temperature=T     how policies sample, 1 by default; 0 is greedy
    out=FILE.json     the results
    replays=DIR       one file per game
    turn_seconds=1 overage_seconds=60      the time that an agent file has
    goals.only=[BUILD] goals.file=FILE     strategy goals for the policies; by default, none
    env.KEY=VALUE     by default, the settings of the first policy

Games are played on the device found, or with replays= or an agent file, on the CPU.
See docs/evaluation.md.
"""

import json
import logging
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from . import cli
from .errors import UserError, check, check_choice

FORMAT_VERSION = 1  # Of the results.
TURN_SECONDS, OVERAGE_SECONDS = 1.0, 60.0  # Kaggle's.


@dataclass
class Evaluate:
    env: str = ""
    agents: list[str] = field(default_factory=list)
    games: int = 100
    players: int | None = None
    seed: int = 0
    temperature: float = 1.0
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
        check("temperature", self.temperature, 0, 100)
        check("turn_seconds", self.turn_seconds, 0)
        check("overage_seconds", self.overage_seconds, 0)


def _evaluate(arguments: list[str]) -> None:
    import jax
    from tqdm import tqdm

    from .config import build, env_name, parse, plain, take_group
    from .goals import Goals
    from .runtime import ops
    from .store.outputs import drafting, new_files
    from .tools import tools_of

    values = parse(arguments)
    env_name(values)
    overrides = take_group(values, "env")
    goals = build(Goals, take_group(values, "goals"), {"blank": 0}, "goals.")
    if not isinstance(values.get("agents", []), list):
        raise UserError("agents must be a list in brackets, as in agents=[runs/a,random].")
    config = build(Evaluate, values)

    from .arena import schedule, tournament  # After the config, whose mistakes should not wait.

    cli.start_jax_sparingly()
    with ExitStack() as stack:
        # A replay, and what an agent file is shown, must be what the game's own engine computes.
        if config.replays or any(map(tournament.is_agent_file, config.agents)):
            stack.enter_context(cli.on_cpu())
        stack.enter_context(jax.enable_x64(not ops.accelerated()))
        env, agents = tournament.gather(config.env, overrides, config.agents)
        env = env.seating(2 if config.players is None else config.players)
        stack.enter_context(env)
        config.players = min(env.spec.player_counts) if config.players is None else config.players
        check_choice("players", config.players, env.spec.player_counts)
        fixtures = schedule.fixtures(len(agents), config.players, config.games, config.seed)
        out = config.out and stack.enter_context(drafting(Path(config.out).expanduser(), "out"))
        replays = None
        if config.replays:
            suffix = tools_of(env, "replays=").SUFFIX
            names = [f"game_{number:04}{suffix}" for number in range(config.games)]
            replays = new_files(Path(config.replays).expanduser(), names, "replays")
        keys = ("temperature", "turn_seconds", "overage_seconds")
        options = {key: getattr(config, key) for key in keys}
        games: Any = tournament.play(
            env, agents, fixtures, names=config.agents, replays=replays, goals=goals, **options
        )
        with closing(games):
            results = dict(tqdm(games, total=config.games, unit="game", disable=None, leave=False))

        report = tournament.report(config.agents, [(f, results[n]) for n, f in enumerate(fixtures)])
        print(tournament.summary(report))
        for name, count in report["stats"].items():
            if count and name.endswith("_overflow"):
                warning = "%s is %d, so the results are not exact. Raise that capacity of the env."
                logging.getLogger("rtsjax").warning(warning, name, count)
        if out:
            settings = {k: v for k, v in asdict(config).items() if k not in ("out", "replays")}
            settings |= {"goals": asdict(goals), "format_version": FORMAT_VERSION}
            settings |= {"env_overrides": plain(overrides)}
            out.write_text(json.dumps(settings | report, indent=1))


def main(arguments: Sequence[str]) -> int:
    return cli.run(_evaluate, __doc__, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
