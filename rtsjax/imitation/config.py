"""The keys of `rtsjax.imitate`."""

from dataclasses import dataclass, field
from typing import Annotated

from rtsjax.base.errors import UserError
from rtsjax.base.fields import Count, Fraction, Positive, Range
from rtsjax.config.tree import overlaps
from rtsjax.training.config import PolicyRun

# Keys of `algo` that mean nothing in cloning. An env's file may set the second kind for `train`.
NEVER_SET = ("target_kl", "upgo", "critic_warmup", "lag")
NEVER_GIVEN = ("shaping", "discount_to", "advantage_lambda", "ownership")


@dataclass
class HeldOutGames:
    # The part of the games that is not learned from, chosen by `seed`: at least one, if there are
    # two. With 0, the latest checkpoint is the policy.
    share: Annotated[float, Range(0, 0.9)] = 0.1
    every_updates: Positive = 10  # How often they are scored. They are also scored at the end.
    batches: Positive = 2  # The most batches of them that are scored, the same ones each time.


@dataclass
class LiveGames:
    # Games that each agent plays. Seven in eight stop once they are decided, but no agent file's.
    games: Annotated[int, Range(1, 1_000_000)] = 128
    players: list[int] | None = None  # Player counts, taken in turn. None takes all of the env's.
    # Agents that take turns to fill the other seats, and are not imitated. Empty means self-play.
    opponents: list[str] = field(default_factory=list)


@dataclass
class Imitate(PolicyRun):
    # What to imitate: a replay or a folder of them, an earlier run's cache, a built-in bot, a
    # policy or a Kaggle agent file, or a list of those.
    data: list[str] = field(default_factory=list)
    cache: str | None = None  # A folder for decoded games, which runs may share. None is RUN/cache.
    # Processes that decode replays. None is one for each core, or each CPU of `env.engines.ray`.
    workers: Annotated[int, Range(1, 1024)] | None = None
    # Imitate only the players who won, which in a draw is nobody. In a game with a view for each
    # player, the critic then sees only winners too.
    winners_only: bool = False
    min_moves: Count = 0  # Imitate only the players who made so many moves in their game.
    # The share of windows in which a player is shown, as its goal, what it went on to build.
    goal_share: Fraction = 0.0
    # The validation set. The lowest loss on it marks the best checkpoint.
    held_out: HeldOutGames = field(default_factory=HeldOutGames)
    live: LiveGames = field(default_factory=LiveGames)  # The games of each agent in `data`.

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.data and all(isinstance(name, str) and name for name in self.data)):
            raise UserError("Name what to imitate with data=PATH or data=AGENT, or a list of them.")
        refused = [key for key in NEVER_SET if getattr(self.algo, key)]
        refused += [key for key in NEVER_GIVEN if overlaps(f"algo.{key}", self.given)]
        if refused:
            raise UserError(f"algo.{refused[0]} is for rtsjax.train. Leave it out when cloning.")
