"""The keys of `rtsjax.replay`."""

from dataclasses import dataclass

from rtsjax.base.errors import UserError
from rtsjax.base.fields import Temperature


@dataclass
class Verify:
    env: str | None = None  # The env whose replays these are. With null, each file tells.


@dataclass
class View(Verify):
    agent: str | None = None  # A policy whose win estimate and choices are shown at each turn.
    temperature: Temperature | None = None  # For `agent`: 0 is greedy, and null its own.
    # The page first follows the player whose name is most like this. None: like `agent`.
    follow: str | None = None
    out: str = "replay.html"  # The page. In a game that has videos, NAME.webm gets one instead.

    def __post_init__(self) -> None:
        if self.temperature is not None and not self.agent:
            raise UserError("temperature= is for a policy. Add agent=POLICY, or leave it out.")
