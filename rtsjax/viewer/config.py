"""The keys of `rtsjax.replay`."""

from dataclasses import dataclass

from rtsjax.base.errors import UserError, check


@dataclass
class Verify:
    env: str | None = None


@dataclass
class View(Verify):
    agent: str | None = None
    temperature: float | None = None
    out: str = "replay.html"

    def __post_init__(self) -> None:
        check("temperature", self.temperature or 0, 0, 100)
        if self.temperature is not None and not self.agent:
            raise UserError("temperature= is for a policy. Add agent=POLICY, or leave it out.")
