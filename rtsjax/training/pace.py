"""Where a learner is in its schedules, from 0 to 1, in a run whose length may change."""

from dataclasses import dataclass

# The usual learning rate ends at 0, where more updates would learn nothing. So a run that goes on
# from within this last part of its schedules works its way back to the start of that part,
LAST_PART = 0.1
REWARM_UPDATES = 100  # over so many updates.


@dataclass
class Pace:
    """What is left of the schedules is spread evenly over what is left of the run."""

    fraction: float = 0.0  # The part of the run that was over when this was last set,
    update: int = 0  # and its updates.
    left: float = 1.0  # The part of the schedules that was then still to come.
    position: float = 0.0  # The last that was read.

    def read(self, fraction: float, update: int) -> float:
        """The position when the part `fraction` of the run is over, after so many updates."""
        rewarmed = LAST_PART * min((update - self.update) / REWARM_UPDATES, 1)
        remaining = max(1 - fraction, 0) / (1 - self.fraction)
        self.position = 1 - remaining * max(self.left, rewarmed)
        return self.position

    def stretched(self, fraction: float, update: int) -> "Pace":
        """It goes on from the same position, in a run of which the part `fraction` is now over."""
        return Pace(fraction, update, left=1 - self.position, position=self.position)
