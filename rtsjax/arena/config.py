"""The keys of `rtsjax.evaluate` and `rtsjax.play`, and the `league` config."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rtsjax.base.errors import UserError, check, check_choice

MAIN, MAIN_EXPLOITER, LEAGUE_EXPLOITER = "main", "main_exploiter", "league_exploiter"
LEARNERS = (MAIN, MAIN_EXPLOITER, LEAGUE_EXPLOITER)
START = "start"  # The name of the weights that every learner begins with.
TURN_SECONDS = 1.0  # What Kaggle gives an agent for each turn.
OVERAGE_SECONDS = 60.0  # What it may take beyond that, in a whole game.

# How much an opponent is wanted, by the win rate against it.
WEIGHTINGS = {
    "squared": lambda p: (1 - p) ** 2,
    "variance": lambda p: p * (1 - p),
    "normal": lambda p: np.minimum(0.5, 1 - p),
}


@dataclass
class LeagueConfig:
    """The `league` config."""

    mains: int = 0  # With none, there is no league.
    main_exploiters: int = 1
    league_exploiters: int = 1
    main_share: float = 0.7  # The mains' part of the updates. At 0 they are frozen.
    bots: list[str] | None = None  # By default, all of the env's but `random`.
    seeds: list[str] = field(default_factory=list)  # Policies, of any architecture.
    goals: dict[str, str] = field(default_factory=dict)  # The one goal of an exploiter, by name.
    self_play: float = 0.5  # The part of a main's games that is against live mains.
    main_weighting: str = "squared"
    exploiter_weighting: str = "normal"  # For league exploiters.
    catch_up_weighting: str = "variance"  # Among the snapshots of a main that is too strong.
    phase_updates: int = 50  # A learner's own updates from one snapshot to the next, at most.
    threshold: float = 0.7  # It may come early, after win rates above this against all that count.
    min_games: int = 30  # A win rate counts as a half until it rests on so many games.
    reset_to: str = START  # Where exploiters go back to: the start, or a `main`'s last snapshot.
    reset_chance: float = 0.25  # A league exploiter's. A main exploiter always goes back.
    loaded: int = 16  # The opponents of one architecture that a learner's games can have at once.
    max_snapshots: int = 100  # Past this, the one with the lowest Elo retires.

    def __post_init__(self) -> None:
        for key in ("mains", "main_exploiters", "league_exploiters"):
            check(f"league.{key}", getattr(self, key), 0, 64)
        for key in ("main_share", "self_play", "threshold", "reset_chance"):
            check(f"league.{key}", getattr(self, key), 0, 1)
        for key in ("main_weighting", "exploiter_weighting", "catch_up_weighting"):
            check_choice(f"league.{key}", getattr(self, key), WEIGHTINGS)
        check_choice("league.reset_to", self.reset_to, (START, MAIN))
        check("league.phase_updates", self.phase_updates, 1)
        check("league.min_games", self.min_games, 1)
        check("league.loaded", self.loaded, 2, 1024)
        check("league.max_snapshots", self.max_snapshots, 1, 1000)
        exploiters = [name for name, role in self.learners.items() if role != MAIN]
        if not (self.main_share or exploiters):
            raise UserError("league.main_share=0 needs an exploiter, or nobody would learn.")
        for name in self.goals:
            check_choice("each key of league.goals", name, exploiters)

    @property
    def learners(self) -> dict[str, str]:
        """Their roles by name, mains first."""
        counts = self.mains, self.main_exploiters, self.league_exploiters
        roles = zip(LEARNERS, counts, strict=True)
        return {f"{role}_{number}": role for role, count in roles for number in range(count)}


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


@dataclass
class Play:
    env: str = ""
    agent: str = ""
    server: str = ""
    game: str | None = None
    slot: int | None = None
    players: int | None = None
    wait_seconds: float = 600.0
    name: str = "rtsjax"
    ticks: int | None = None
    temperature: float | None = None
    seed: int = 0
    out: str | None = None

    def __post_init__(self) -> None:
        if self.players is not None:
            check("players", self.players, 1, 200)
            if self.game is not None:
                raise UserError("players= is for a new lobby. Leave out either it or game=.")
        if self.ticks is not None:
            check("ticks", self.ticks, 1, 2**31 - 1)
        check("wait_seconds", self.wait_seconds, 0, 86_400)
        check("temperature", self.temperature or 0, 0, 100)
        check("seed", self.seed, 0, 2**31 - 1)

    def changed(self, *keys: str) -> dict[str, Any]:
        """Those of these keys that are not at their defaults."""
        return {key: vars(self)[key] for key in keys if vars(self)[key] != getattr(Play, key)}
