"""What a real engine has to provide. Workers import this, so it must not import JAX."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from rtsjax.base import cluster
from rtsjax.base.errors import UserError
from rtsjax.base.fields import Positive, Range

Record = Mapping[str, Any]  # Numbers and NumPy arrays, by name.
Seconds = Annotated[float, Range(0.01, 86_400)]
STATS = "stats/"  # The prefix of a frame's entries for `Outcome.stats`.
MASK = "mask/"  # The prefix of a frame's entries for `Observation.masks`.


class Engine(ABC):
    """One game at a time, on the host.

    The env makes one, and each game slot gets a pickled copy. So keep only settings in it until
    `start`. Any exception costs the game, and the slot gets a new copy.
    """

    def start(self) -> None:
        """Load or launch the real thing. Raise a `UserError` if it is not installed."""

    @abstractmethod
    def reset(self, start: Record) -> Record:
        """Drop any game under way, begin one, and return its first frame."""

    @abstractmethod
    def step(self, orders: Record) -> Record:
        """Advance by one decision, and return the next frame."""

    def close(self) -> None:
        """Tidy up. A failed engine is killed instead, with the processes that it started."""


class Field(NamedTuple):
    """One entry of a frame. A value of another shape, out of range or not finite is garbage."""

    shape: tuple[int, ...]
    dtype: Any  # `float` is float64 in JAX's x64 mode, and otherwise float32.
    low: float | None = None
    high: float | None = None
    default: Any = None  # If given, a frame may leave the entry out.


@dataclass
class Engines:
    """The `env.engines` config."""

    # Worker processes of one trainer process, shared out among its devices and rounded up.
    # Evaluation has as many again. None is one for each core, or for each CPU of a cluster. 0 runs
    # the engines inside the trainer, where breakpoints and prints work but nothing has a deadline.
    workers: Annotated[int, Range(0, 4096)] | None = None
    # A worker for each game, for an engine that cannot share a process or that mostly waits.
    # `workers`, if set, is then the most games that a match plays at a time.
    own_process: bool = False
    timeout: Seconds = 60.0  # Seconds that one `reset` or `step` of an engine may take.
    start_timeout: Seconds = 300.0  # Seconds that an engine may take to start.
    # Failures of one worker, with no game finished in between, that stop the run.
    max_failures: Positive = 10
    # HOST:PORT of a running Ray cluster's head. The workers are then actors on its nodes. It needs
    # the `ray` extra, and holds only for the command that names it.
    ray: str | None = None
    # Groups of a device's games that take turns in training, so that engines and network work at
    # the same time. It must divide those games. None is 2 if they are even and a cluster has CPUs
    # on other machines, and otherwise 1.
    groups: Annotated[int, Range(1, 64)] | None = None

    def __post_init__(self) -> None:
        if self.ray is not None:
            cluster.check_address(self.ray)
            if self.workers == 0:
                raise UserError("env.engines.workers=0 uses no cluster. Leave out env.engines.ray.")
