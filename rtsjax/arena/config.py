"""The `league` config, and the names that it uses."""

from dataclasses import dataclass, field

import numpy as np

from rtsjax.errors import UserError, check, check_choice

MAIN, MAIN_EXPLOITER, LEAGUE_EXPLOITER = "main", "main_exploiter", "league_exploiter"
LEARNERS = (MAIN, MAIN_EXPLOITER, LEAGUE_EXPLOITER)
START = "start"  # The name of the weights that every learner begins with.

# How much an opponent is wanted, by the win rate against it.
WEIGHTINGS = {
    "squared": lambda p: (1 - p) ** 2,
    "variance": lambda p: p * (1 - p),
    "normal": lambda p: np.minimum(0.5, 1 - p),
}


@dataclass
class Rules:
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
