"""The keys of `rtsjax.evaluate` and `rtsjax.play`, and the `league` config."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np

from rtsjax.base.errors import UserError, check_choice
from rtsjax.base.fields import (
    Count,
    Fraction,
    NonNegative,
    OneOf,
    Positive,
    Range,
    Seed,
    Temperature,
)
from rtsjax.goals.config import Goals
from rtsjax.nets.config import Search

MAIN, MAIN_EXPLOITER, LEAGUE_EXPLOITER = "main", "main_exploiter", "league_exploiter"
LEARNERS = (MAIN, MAIN_EXPLOITER, LEAGUE_EXPLOITER)
START = "start"  # The name of the weights that every learner begins with.
TURN_SECONDS = 1.0  # What Kaggle gives an agent for each turn.
OVERAGE_SECONDS = 60.0  # What Kaggle lets an agent overrun its turns by, in a whole game.
TWO_AGENTS = "Name two or more agents, as in agents=[runs/a,random]."

# Prioritised fictitious self-play (PFSP): an opponent's weight, from the win rate p against it.
WEIGHTINGS = {
    "squared": lambda p: (1 - p) ** 2,
    "variance": lambda p: p * (1 - p),
    "normal": lambda p: np.minimum(0.5, 1 - p),
}
Weighting = Annotated[str, OneOf(WEIGHTINGS)]
LearnerCount = Annotated[int, Range(0, 64)]


@dataclass
class LeagueConfig:
    """League training, as in AlphaStar: learners play each other's snapshots and the bots."""

    mains: LearnerCount = 0  # Main agents. With 0 there is no league.
    main_exploiters: LearnerCount = 1  # Learners that train against the mains.
    league_exploiters: LearnerCount = 1  # Learners that train against all snapshots and bots.
    main_share: Fraction = 0.7  # The mains' share of the updates. At 0 they are frozen.
    bots: list[str] | None = None  # Built-in bots to play against. None: all but `random`.
    # Fixed opponents: bots, agent files or policies of any architecture. Those join as `seed_N`.
    seeds: list[str] = field(default_factory=list)
    # Ties an exploiter and its snapshots to one goal, as in league.goals.main_exploiter_0=NAME.
    goals: dict[str, str] = field(default_factory=dict)
    self_play: Fraction = 0.5  # The share of a main's games that is against live mains.
    # PFSP weighting of a main's other opponents. For a win rate p, `squared` is (1 - p)^2,
    # `variance` is p(1 - p) and `normal` is min(0.5, 1 - p).
    main_weighting: Weighting = "squared"
    exploiter_weighting: Weighting = "normal"  # PFSP weighting of a league exploiter's opponents.
    catch_up_weighting: Weighting = "variance"  # PFSP weighting among one main's snapshots.
    phase_updates: Positive = 50  # The most updates of its own between a learner's snapshots.
    # A learner is snapshot after half a phase if it wins more than this against every snapshot,
    # seed and bot. A main exploiter is as soon as it does so against every live main.
    threshold: Fraction = 0.7
    min_games: Positive = 30  # A win rate counts as 50% until it rests on so many games.
    # An exploiter's weights after a reset: the run's first, or a main's last snapshot. Its
    # optimiser, games, critic warm-up and schedules begin again too.
    reset_to: Literal["start", "main"] = "start"
    # The chance that a league exploiter is reset after a snapshot. A main exploiter always is.
    reset_chance: Fraction = 0.25
    # Cache size: the opponents of one architecture that a learner's games can have at once.
    loaded: Annotated[int, Range(2, 1024)] = 16
    # Past so many snapshots, the one with the lowest Elo retires. Its files stay.
    max_snapshots: Annotated[int, Range(1, 1000)] = 100

    def __post_init__(self) -> None:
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
    env: str = ""  # The game. Its keys, env.KEY, default to the first policy's settings.
    # Policies, built-in bots or Kaggle agent files (.py, notebook, folder, archive). One may play
    # alone, in a game that has no opponent seat.
    agents: list[str] = field(default_factory=list)
    games: Annotated[int, Range(1, 1_000_000)] = 100  # The total number of games.
    # Players per game. With two agents, the second fills all seats but one. None: the fewest.
    players: Positive | None = None
    # Play with the env settings of this stage of a curriculum, from 0. Any env.KEY wins over them.
    stage: Count | None = None
    curriculum: str | None = None  # The curriculum that `stage` is of. None: the env's default.
    seed: Seed = 0  # Fixes the maps and all sampling. On the CPU, that fixes the results.
    temperature: Temperature | None = None  # For sampling; 0 is greedy. None: each policy's own.
    search: Search = field(default_factory=Search)  # For the first agent, which must be a policy.
    out: str | None = None  # A new JSON file for the results.
    replays: str | None = None  # A folder that gets a replay of each game, played on the CPU.
    turn_seconds: NonNegative = TURN_SECONDS  # An agent file's time for each turn.
    overage_seconds: NonNegative = OVERAGE_SECONDS  # An agent file's extra time in a whole game.
    # Strategy goals, from which each policy draws one in each game.
    goals: Goals = field(default_factory=lambda: Goals(blank=0.0))

    def __post_init__(self) -> None:
        if not self.agents:
            raise UserError(TWO_AGENTS)
        if self.curriculum is not None and self.stage is None:
            raise UserError(f"curriculum={self.curriculum} needs one of its stages. Add stage=N.")
        if not self.search.depth and self.search != Search(depth=0):
            raise UserError("The keys search.* need search.depth=TURNS.")

    @property
    def curriculum_name(self) -> str:
        """For a message."""
        return f"curriculum={self.curriculum}" if self.curriculum else "the default curriculum"


@dataclass
class Play:
    env: str = ""  # The game. Its keys, env.KEY, default to the policy's settings.
    agent: str = ""  # A policy, or a built-in bot if the game allows it.
    server: str = ""  # HOST:PORT or ws://HOST:PORT, as the game has it. Nothing else is contacted.
    game: str | None = None  # The ID of a lobby to join. None: create one from env.*.
    slot: int | None = None  # The place to take in the lobby, from 0. None: the first free one.
    # A new lobby starts once so many are in, this agent included. None: the game's usual number.
    players: Annotated[int, Range(1, 200)] | None = None
    wait_seconds: Annotated[float, Range(0, 86_400)] = 600.0  # How long to wait for the start.
    name: str = "rtsjax"  # The name that the other players see.
    # Leave after so many of the game's ticks. None: at a win, or at the agent's defeat.
    ticks: Annotated[int, Range(1, 2**31 - 1)] | None = None
    temperature: Temperature | None = None  # For sampling; 0 is greedy. None: the policy's own.
    seed: Seed = 0  # Fixes the policy's sampling, and picks among several maps.
    out: str | None = None  # A new file for the replay, written however the game ends.

    def __post_init__(self) -> None:
        if self.players is not None and self.game is not None:
            raise UserError("players= is for a new lobby. Leave out either it or game=.")

    def changed(self, *keys: str) -> dict[str, Any]:
        """Those of these keys that are not at their defaults."""
        return {key: vars(self)[key] for key in keys if vars(self)[key] != getattr(Play, key)}
