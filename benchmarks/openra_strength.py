"""Wins and asset value on OpenRA, for each agent against each opponent.

    python -m benchmarks.openra_strength agents=[scripted,runs/a] opponents=[normal] [env.KEY=VALUE]

A game that reaches `env.minutes` is a draw. Assets are the cost of a player's units and buildings.
"""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envs_bridged.openra.game import TICKS_A_MINUTE
from envs_bridged.openra.rewards import CREDITS, NAMES, OpenRARewards
from envs_bridged.openra.squads.engine import ROUNDS
from rtsjax import cli
from rtsjax.arena import tournament
from rtsjax.arena.match import Arena, MatchSpec
from rtsjax.base.fields import Positive
from rtsjax.base.outputs import atomic_output, refuse_existing
from rtsjax.config import build, parse, take_group
from rtsjax.env import Shown
from rtsjax.runtime import devices

OUTCOMES = {"wins": 1, "draws": 0, "losses": -1}


@dataclass
class DuelOptions:
    agents: list[str] = field(default_factory=lambda: ["scripted"])  # Policies or built-in bots.
    # The bots that each agent plays against.
    opponents: list[str] = field(default_factory=lambda: ["passive", "rush", "normal", "turtle"])
    games: Positive = 20  # Games against each opponent.
    seed: int = 0  # Draws the games' seeds, which are the same for every agent.
    minute: float = 3.0  # `assets_early` is the mean at this minute, or at an earlier end.
    at_once: int = 10  # Games that are played at a time.
    out: str | None = None  # A new JSON file for the results. None only prints them.


class Step(NamedTuple):
    reward: Any
    assets: float  # At its start.
    minutes: float


def _assets_at(minute: float, game: list[Step]) -> float:
    starts = np.cumsum([0, *(step.minutes for step in game[:-1])])
    return game[abs(starts - minute).argmin()].assets


def duel(arena: Arena, agent: Any, options: DuelOptions) -> dict[str, Any]:
    env: Any = arena.env
    seeds = np.random.default_rng(options.seed).integers(2**31, size=options.games).tolist()
    steps: dict[int, list[Step]] = defaultdict(list)
    for first in range(0, len(seeds), arena.batch):
        matches = [MatchSpec(seed, (0,)) for seed in seeds[first : first + arena.batch]]

        def show(game: int, shown: Shown, first: int = first) -> None:
            value = shown.observation.seats[0, 0, env.spec.seat_features.index("assets")]
            rounds = ROUNDS * shown.outcome.elapsed[0] if env.squads else 1  # type: ignore[index]
            minutes = rounds * env.ticks / TICKS_A_MINUTE
            steps[first + game].append(
                Step(shown.outcome.reward[0], 1000 * float(np.expm1(value)), minutes)
            )

        results = arena.demonstrate([agent], matches, [True] * len(matches), show)
        assert all(results), "The engine lost a game."
    rewards = np.array([sum(step.reward for step in game) for game in steps.values()])
    early = [_assets_at(options.minute, game) for game in steps.values()]
    minutes = [sum(step.minutes for step in game) for game in steps.values()]
    gained = rewards[:, NAMES.index("assets")] * CREDITS / env.rewards.assets
    result = np.sign(rewards[:, NAMES.index("win")])
    return {
        **{name: int((result == sign).sum()) for name, sign in OUTCOMES.items()},
        "assets_early": round(np.mean(early)),
        "assets_final": round(np.mean(gained + [game[0].assets for game in steps.values()])),
        "minutes": round(float(np.mean(minutes)), 1),
    }


def _strength(arguments: list[str]) -> None:
    values = parse(arguments)
    overrides = take_group(values, "env")
    options = build(DuelOptions, values)
    if options.out:
        refuse_existing(Path(options.out), "out")
    overrides["opponents"] = options.opponents
    overrides["rewards"] = asdict(OpenRARewards())  # `duel` reads results and assets from them.
    env: Any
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


main = cli.Command(_strength, __doc__, DuelOptions)

if __name__ == "__main__":
    raise SystemExit(main())
