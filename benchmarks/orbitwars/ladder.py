"""A submission's games in kaggle-environments, for `benchmarks.ladder`."""

import contextlib
import io
import itertools
import math
import multiprocessing
import os
import random
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from envs_native.orbitwars.agent_files.process import ENVIRONMENT, locate
from envs_native.orbitwars.constants import FAILED
from rtsjax.base.errors import UserError, require
from rtsjax.base.fields import Count, Positive, Range
from rtsjax.config import build, parse

BUILT_IN = ("starter", "random")
ENDS = ("target", "another planet", "sun", "edge")
TOP_SPEED = 6


@dataclass
class LadderOptions:
    submission: str = ""  # The archive that `rtsjax.export format=kaggle` wrote.
    opponent: str = "starter"  # An agent file, or Kaggle's own starter or random.
    games: Positive = 40  # Games to play. Each map is played once from every seat.
    players: Literal[2, 4] = 2  # Players in a game. The opponent fills the other seats.
    seed: Count = 0  # Seed of the maps.
    workers: Positive = 2  # Games at a time, each in a new process.
    episode_steps: Annotated[int, Range(2)] = 500  # Length of a game.

    def __post_init__(self) -> None:
        if not self.submission or not Path(self.submission).exists():
            raise UserError(f"submission={self.submission} must name an export. See --help.")
        if self.opponent not in BUILT_IN and not Path(self.opponent).exists():
            raise UserError(f"opponent={self.opponent} does not exist.")


def follow(planets: Sequence[list], move: Sequence[Any]) -> int | str | None:
    """Where a launch ends: a planet's id, "sun", "edge", or None if the game ends first.

    `planets` is the engine's record from the step of the launch on, and the collision tests
    are the engine's too.
    """
    from kaggle_environments.envs.orbit_wars import orbit_wars as engine

    source, angle, ships = move
    x, y, radius = next(planet[2:5] for planet in planets[0] if planet[0] == source)
    speed = min(1 + (TOP_SPEED - 1) * math.log(ships, 1000) ** 1.5, TOP_SPEED)
    heading = np.array([math.cos(angle), math.sin(angle)])
    point = np.array([x, y]) + heading * (radius + 0.1)
    for before, after in itertools.pairwise(planets):
        moved = {planet[0]: planet[2:4] for planet in after}
        ahead = point + heading * speed
        segment = point.tolist(), ahead.tolist()
        for number, _, x, y, radius, *_ in before:
            path = (x, y), moved.get(number, (x, y))
            if x >= 0 and engine.swept_pair_hit(*segment, *path, radius):
                return number
        if np.abs(ahead - engine.CENTER).max() > engine.CENTER:
            return "edge"
        if engine.point_to_segment_distance((engine.CENTER,) * 2, *segment) < engine.SUN_RADIUS:
            return "sun"
        point = ahead
    return None


def play(game: tuple[LadderOptions, str, str, int, int]) -> dict[str, Any]:
    """One game. The submission is loaded by Kaggle's loader, within its first turn."""
    options, main, opponent, seed, seat = game
    with contextlib.redirect_stdout(io.StringIO()):
        from kaggle_environments import agent, make
    random.seed(seed)
    np.random.seed(seed)
    loaded: list[Any] = []
    launches: list[tuple[int, list, int | None]] = []

    def ours(observation: Any, configuration: Any) -> list:
        if not loaded:
            loaded.append(agent.get_last_callable(Path(main).read_text(), path=main))
        moves = loaded[0](observation, configuration)
        targets = loaded[0].__globals__["player"].targets
        launches.extend((observation.step, move, targets.get(move[0])) for move in moves)
        return moves

    env = make("orbit_wars", {"seed": seed, "episodeSteps": options.episode_steps})
    steps = env.run([ours if other == seat else opponent for other in range(options.players)])
    logs = [log for log in env.logs if len(log) == options.players and "duration" in log[seat]]
    failures = {}
    for other in range(options.players):
        # The last turn overwrites every status with DONE, but a failed agent has no action.
        seats = (step[other] for step in steps[1:])
        bad = (each.status for each in seats if each.status in FAILED or each.action is None)
        if status := next(bad, None):
            said = "".join(log[other].get("stderr", "") for log in logs).strip().splitlines()[-1:]
            failures[other] = " ".join([status if status in FAILED else "ERROR", *said])
    winners = {other for other, last in enumerate(steps[-1]) if last.reward == 1}
    won = seat in winners and seat not in failures
    planets = [step[0].observation.planets for step in steps]
    ends = Counter[str]()
    for step, move, target in launches:
        if (end := follow(planets[step:], move)) is not None:
            ends[end if isinstance(end, str) else ENDS[end != target]] += 1
    return {
        "seed": seed,
        "seat": seat,
        "result": "loss" if not won else "draw" if len(winners) > 1 else "win",
        "steps": len(steps) - 1,
        "failures": failures,
        "ends": ends,
        "seconds": [log[seat]["duration"] for log in logs],
    }


def run(arguments: list[str]) -> int:
    """Print the results. Returns 1 if any agent failed."""
    from rtsjax.arena.pairings import make_pairings
    from rtsjax.arena.ratings import wilson

    options = build(LadderOptions, parse(arguments))
    if not find_spec("kaggle_environments"):
        require("kaggle_environments", "kaggle")
    for name, value in (ENVIRONMENT | {"PYTHONHASHSEED": "0"}).items():
        os.environ.setdefault(name, value)
    results, ends = Counter[str](), Counter[str]()
    seconds = []
    failed = 0
    with tempfile.TemporaryDirectory() as scratch:
        main = str(locate(Path(options.submission), Path(scratch, "ours")))
        if (opponent := options.opponent) not in BUILT_IN:
            opponent = str(locate(Path(opponent), Path(scratch, "theirs")))
        schedule = make_pairings(2, range(options.players), options.games, options.seed)
        games = [(options, main, opponent, seed, seats.index(0)) for seed, seats in schedule]
        workers = min(options.workers, options.games)
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["kaggle_environments"])  # It takes seconds to import.
        with context.Pool(workers, maxtasksperchild=1) as pool:
            for game in pool.imap_unordered(play, games):
                results[game["result"]] += 1
                ends += game["ends"]
                seconds += game["seconds"][1:]
                failed += bool(game["failures"])
                notes = "".join(f"; seat {s}: {text}" for s, text in game["failures"].items())
                line = "seed {seed}, seat {seat}: {result} in {steps} steps".format(**game)
                print(f"{line}{notes} [won {results['win']} of {results.total()}]", flush=True)

    low, high = wilson(results["win"], options.games)
    print(
        f"Won {results['win']} of {options.games} (95% interval {low:.0%} to {high:.0%}), "
        f"drew {results['draw']}, lost {results['loss']}. Games with a failed agent: {failed}."
    )
    shares = ", ".join(f"{end} {ends[end] / max(ends.total(), 1):.2%}" for end in ENDS)
    print(f"{ends.total():,} launches ended: {shares}.")
    if seconds:
        print(f"ms a turn: median {1e3 * np.median(seconds):.0f}, most {1e3 * max(seconds):.0f}.")
    return int(failed > 0)
