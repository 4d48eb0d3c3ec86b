"""How far a run has come, and where each learner is in its schedules."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

# The usual learning rate ends at 0, where more updates would learn nothing. So a run that goes on
# from within this last part of its schedules works its way back to the start of that part.
LAST_PART = 0.1
REWARM_UPDATES = 100  # How long that way back takes.


@dataclass
class Progress:
    update: int = 0  # The updates that are done.
    seconds: float = 0.0  # Wall time since the first update, over all starts.
    cpu_seconds: float = 0.0  # CPU time, over all starts and processes.


def start_clock(progress: Progress) -> Callable[[], tuple[float, float]]:
    """It reads this process's wall and CPU seconds, counted on from those of the earlier starts."""
    origin = time.monotonic() - progress.seconds
    cpu_origin = time.process_time() - progress.cpu_seconds
    return lambda: (time.monotonic() - origin, time.process_time() - cpu_origin)


class RunLength(NamedTuple):
    """In updates or in seconds. The other is 0."""

    updates: int = 0
    seconds: float = 0

    @classmethod
    def of(cls, config: dict[str, Any], steps_per_update: int, usual_steps: int) -> "RunLength":
        if config["max_minutes"] and not config["total_steps"]:
            return cls(seconds=60 * config["max_minutes"])
        steps = config["total_steps"] or config.get("scale", {}).get("total_steps", usual_steps)
        return cls(updates=math.ceil(steps / steps_per_update))

    def fraction(self, updates: float, seconds: float) -> float:
        return updates / self.updates if self.updates else seconds / self.seconds


@dataclass
class Pace:
    """A learner's position in its schedules, from 0 to 1, in a run whose length may change.

    What is left of the schedules is spread evenly over what is left of the run.
    """

    fraction: float = 0.0  # The part of the run that was over when this pace was set.
    update: int = 0  # The update at which it was set.
    left: float = 1.0  # The part of the schedules that was still to come when it was set.
    position: float = 0.0  # The last position that was read.

    def read(self, fraction: float, update: int) -> float:
        """The position when the part `fraction` of the run is over, after so many updates."""
        rewarmed = LAST_PART * min((update - self.update) / REWARM_UPDATES, 1)
        remaining = max(1 - fraction, 0) / (1 - self.fraction)
        self.position = 1 - remaining * max(self.left, rewarmed)
        return self.position

    def stretched(self, fraction: float, update: int) -> "Pace":
        """It goes on from the same position, in a run of which the part `fraction` is now over."""
        return Pace(fraction, update, left=1 - self.position, position=self.position)
