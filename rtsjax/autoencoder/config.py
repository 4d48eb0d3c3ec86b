"""The keys of `rtsjax.pretrain`."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from rtsjax.base.errors import check
from rtsjax.base.fields import Positive, Range, Seed
from rtsjax.learn.config import Schedule
from rtsjax.training.config import Checkpoint, Run

MAX_GAMES = 10_000
GameCount = Annotated[int, Range(1, MAX_GAMES)]


@dataclass
class AutoencoderAlgo:
    batch: Annotated[int, Range(1, 65_536)] = 512  # Crops in a gradient step, over all devices.
    gradient_steps: int = 100  # Gradient steps in an update, which holds at most 2**22 crops.
    # Adam's learning rate.
    learning_rate: Schedule = field(default_factory=lambda: Schedule(3e-3, warmup=0.02))

    def __post_init__(self) -> None:
        check("algo.gradient_steps", self.gradient_steps, 1, 2**22 // self.batch)
        self.learning_rate.validate("algo.learning_rate")


@dataclass
class HeldOutMaps:
    games: GameCount = 3  # Whole games that are not learned from, but at most half of all.
    every_updates: Positive = 40  # How often they are scored. They are also scored at the end.


@dataclass
class SnapshotSource:
    env: dict[str, Any] = field(default_factory=dict)  # The game whose maps are encoded.
    # A folder of replays or of snapshots. None generates games, with the env's settings.
    data: str | None = None
    games: GameCount = 12  # How many games to generate.
    snapshots: Annotated[int, Range(1, 1000)] = 24  # Snapshots of each game, most of them early.
    seed: Seed = 0  # Seeds the generated games, the weights and the crops.


@dataclass
class Pretrain(SnapshotSource, Run):
    """A step is one crop."""

    games: Annotated[int, Range(2, MAX_GAMES)] = 12
    checkpoint: Checkpoint = field(default_factory=lambda: Checkpoint(every_updates=40))
    algo: AutoencoderAlgo = field(default_factory=AutoencoderAlgo)  # The gradient steps.
    # The validation set. The best accuracy on its border tiles marks the best checkpoint.
    held_out: HeldOutMaps = field(default_factory=HeldOutMaps)
    # The most places in the training games that crops are cut from. Each takes 450 bytes.
    pool: Annotated[int, Range(1, 10_000_000)] = 400_000


@dataclass
class Scoring(SnapshotSource):
    run: str = ""  # An autoencoder's run to score on whole maps, instead of training one.
    out: str | None = None  # With `run`, a new JSON file for the scores. None only prints them.
    games: GameCount = 3
