"""Wins and asset value on OpenRA, for each agent against each opponent.

    python -m benchmarks.openra_strength agents=[scripted,runs/a] opponents=[passive,normal] \\
        [games=20] [seed=0] [out=FILE.json] [env.KEY=VALUE]

Every agent plays the same seeds. A game that reaches `env.minutes` is a draw. Assets are the cost
of a player's units and buildings: their mean after `minute` minutes, or at the end if that is
sooner, and their mean at the end.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from envs_bridged.openra.game import TICKS_A_MINUTE
from envs_bridged.openra.rewards import CREDITS, NAMES, Rewards
from rtsjax import cli
from rtsjax.arena import tournament
from rtsjax.arena.match import Arena, MatchSpec
from rtsjax.base.errors import check
from rtsjax.base.outputs import atomic_output, refuse_existing
from rtsjax.config import build, parse, take_group
from rtsjax.env import Shown
from rtsjax.runtime import devices


@dataclass
class Options:
    agents: list[str] = field(default_factory=lambda: ["scripted"])
    opponents: list[str] = field(default_factory=lambda: ["passive", "rush", "normal", "turtle"])
    games: int = 20
    seed: int = 0
    minute: float = 3.0
    at_once: int = 10
    out: str | None = None


def duel(arena: Arena, agent: Any, options: Options) -> dict[str, Any]:
    env: Any = arena.env
    seeds = np.random.default_rng(options.seed).integers(2**31, size=options.games).tolist()
    steps: dict[int, list[Any]] = defaultdict(list)
    for first in range(0, len(seeds), arena.batch):
        fixtures = [MatchSpec(seed, (0,)) for seed in seeds[first : first + arena.batch]]

        def show(game: int, shown: Shown, first: int = first) -> None:
            value = shown.observation.seats[0, 0, env.spec.seat_features.index("assets")]
            steps[first + game].append((shown.outcome.reward[0], 1000 * np.expm1(value)))

        results = arena.demonstrate([agent], fixtures, [True] * len(fixtures), show)
        assert all(results), "The engine lost a game."
    rewards = np.array([sum(reward for reward, _ in game) for game in steps.values()])
    early = round(options.minute * TICKS_A_MINUTE / env.ticks)
    gained = rewards[:, NAMES.index("assets")] * CREDITS / env.rewards.assets
    result = np.sign(rewards[:, NAMES.index("win")])
    return {
        **{name: int((result == sign).sum()) for name, sign in OUTCOMES.items()},
        "assets_early": round(np.mean([game[: early + 1][-1][1] for game in steps.values()])),
        "assets_final": round(np.mean(gained + [game[0][1] for game in steps.values()])),
        "minutes": round(np.mean([*map(len, steps.values())]) * env.ticks / TICKS_A_MINUTE, 1),
    }


OUTCOMES = {"wins": 1, "draws": 0, "losses": -1}


def _measure(arguments: list[str]) -> None:
    values = parse(arguments)
    overrides = take_group(values, "env")
    options = build(Options, values)
    env: Any
    check("games", options.games, 1)
    if options.out:
        refuse_existing(Path(options.out), "out")
    overrides |= {"opponents": options.opponents, "rewards": asdict(Rewards())}  # They are read.
    env, agents = tournament.gather("openra", overrides, options.agents)
    rows = []
    with env:
        arena = Arena(env, devices.mesh(1, options.at_once), options.at_once)
        for name, agent in zip(options.agents, map(tournament.seated, agents), strict=True):
            for opponent in options.opponents:
                env.opponents = [opponent]  # It is part of a level, so the engines stay warm.
                rows.append({"agent": name, "opponent": opponent} | duel(arena, agent, options))
                print(json.dumps(rows[-1]), flush=True)
    if options.out:
        with atomic_output(Path(options.out), "out") as draft:
            draft.write_text(json.dumps(rows, indent=1))


def main(arguments: Sequence[str]) -> int:
    return cli.run(_measure, __doc__, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
