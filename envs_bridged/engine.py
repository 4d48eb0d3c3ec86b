"""What a real engine has to provide. Workers import this, so it must not import JAX."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from rtsjax.base.errors import check

Record = Mapping[str, Any]  # Numbers and NumPy arrays, by name.
STATS = "stats/"  # How the names of a frame's `Outcome.stats` begin,
MASK = "mask/"  # and those of its `Observation.masks`.


class Engine(ABC):
    """One game at a time, on the host.

    The env makes one, and each game slot gets a pickled copy. So keep only settings in it until
    `start`. Any exception costs the game, and the slot gets a new copy.
    """

    def start(self) -> None:
        """Load or launch the real thing. Raise a `UserError` if it is not installed."""
        return None

    @abstractmethod
    def reset(self, start: Record) -> Record:
        """Drop any game under way, begin one, and return its first frame."""

    @abstractmethod
    def step(self, orders: Record) -> Record:
        """Advance by one decision, and return the next frame."""

    def close(self) -> None:
        """Tidy up. A failed engine is killed instead, with the processes that it started."""
        return None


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

    workers: int | None = None  # Processes, shared out among the devices. By default one a core.
    own_process: bool = False  # Give each game its own worker instead.
    timeout: float = 60.0  # Seconds for one `reset` or `step`,
    start_timeout: float = 300.0  # and for `start`.
    max_failures: int = 10  # Of one worker, with no game finished in between. Then the run stops.

    def __post_init__(self) -> None:
        check("env.engines.workers", self.workers or 0, 0, 4096)
        check("env.engines.timeout", self.timeout, 0.01, 86_400)
        check("env.engines.start_timeout", self.start_timeout, 0.01, 86_400)
        check("env.engines.max_failures", self.max_failures, 1)
