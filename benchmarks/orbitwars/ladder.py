"""A submission's games in kaggle-environments, with the `options` of `benchmarks.ladder`."""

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
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from envs_native.orbitwars.agent_files.process import THREAD_LIMITS, locate
from envs_native.orbitwars.constants import FAILED, OFFLINE
from rtsjax.base.errors import require

BUILT_IN = ("starter", "random")
ENDS = ("target", "another planet", "sun", "edge")


def follow(planets: Sequence[list], move: Sequence[Any], top_speed: float = 6) -> int | str | None:
    """Where a launch ends: a planet's id, "sun", "edge", or None if the game ends first.

    `planets` is the engine's record from the step of the launch on, and the collision tests
    are the engine's too.
    """
    from kaggle_environments.envs.orbit_wars import orbit_wars as engine

    source, angle, ships = move
    x, y, radius = next(planet[2:5] for planet in planets[0] if planet[0] == source)
    speed = min(1 + (top_speed - 1) * math.log(ships, 1000) ** 1.5, top_speed)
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


def play(game: tuple[Any, str, str, int, int]) -> dict[str, Any]:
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


def run(options: Any) -> int:
    """Print the results. Returns 1 if any agent failed."""
    from rtsjax.arena.pairings import make_pairings
    from rtsjax.arena.ratings import wilson

    if not find_spec("kaggle_environments"):
        require("kaggle_environments", "kaggle")
    defaults = dict.fromkeys(THREAD_LIMITS, "1") | OFFLINE | {"PYTHONHASHSEED": "0"}
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    results, ends = Counter[str](), Counter[str]()
    seconds = []
    failed = 0
    with tempfile.TemporaryDirectory() as scratch:
        main = str(locate(Path(options.submission), Path(scratch, "ours")))
        if (opponent := options.opponent) not in BUILT_IN:
            opponent = str(locate(Path(opponent), Path(scratch, "theirs")))
        schedule = make_pairings(2, options.players, options.games, options.seed)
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
