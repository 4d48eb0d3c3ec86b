"""The keys of `rtsjax.pretrain`."""

from dataclasses import dataclass, field
from typing import Any

from rtsjax.base.errors import check
from rtsjax.learn.config import Schedule
from rtsjax.training.config import Checkpoint, Run

MAX_GAMES = 10_000
SCORING = 2**30  # Generated games have seeds below this in training, and from it on when scored.


@dataclass
class Descent:
    batch: int = 512  # Crops in a gradient step,
    gradient_steps: int = 100  # and those in an update.
    learning_rate: Schedule = field(default_factory=lambda: Schedule(3e-3, warmup=0.02))

    def __post_init__(self) -> None:
        check("algo.batch", self.batch, 1, 65_536)
        check("algo.gradient_steps", self.gradient_steps, 1, 2**22 // self.batch)
        self.learning_rate.validate("algo.learning_rate")


@dataclass
class HeldOut:
    games: int = 3  # But at most half of all.
    every_updates: int = 40  # And at the end.


@dataclass
class Games:
    """Where snapshots come from."""

    env: dict[str, Any] = field(default_factory=dict)
    data: str | None = None  # Replays or snapshots, in place of generated games.
    games: int = 12  # To generate.
    snapshots: int = 24  # Of each game.
    seed: int = 0

    def __post_init__(self) -> None:
        check("games", self.games, 1, MAX_GAMES)
        check("snapshots", self.snapshots, 1, 1000)
        check("seed", self.seed, 0, 2**31 - 1)


@dataclass
class Pretrain(Games, Run):
    """A step is one crop."""

    checkpoint: Checkpoint = field(default_factory=lambda: Checkpoint(every_updates=40))
    algo: Descent = field(default_factory=Descent)
    held_out: HeldOut = field(default_factory=HeldOut)
    pool: int = 400_000  # The places in the training games that crops are cut from.

    def __post_init__(self) -> None:
        Run.__post_init__(self)
        Games.__post_init__(self)
        check("games", self.games, 2)
        check("held_out.games", self.held_out.games, 1, MAX_GAMES)
        check("held_out.every_updates", self.held_out.every_updates, 1)
        check("pool", self.pool, 1, 10_000_000)


@dataclass
class Scoring(Games):
    run: str = ""
    out: str | None = None
    games: int = 3
