"""The keys of `rtsjax.imitate`."""

from dataclasses import dataclass, field

from rtsjax.base.errors import UserError, check
from rtsjax.training.config import PolicyRun


@dataclass
class HeldOut:
    """Games that are not learned from. The checkpoint with the lowest loss on them is the best."""

    share: float = 0.1  # Above 0, it is at least one game, if that leaves another.
    every_updates: int = 10  # And at the end.
    batches: int = 2  # At most so many are scored, the same ones each time.


@dataclass
class Live:
    """The games of an agent in `data`."""

    games: int = 128
    players: list[int] | None = None  # Taken in turn. By default, all that the env has.
    opponents: list[str] = field(default_factory=list)  # Likewise. By default, it plays itself.


@dataclass
class Imitate(PolicyRun):
    data: list[str] = field(default_factory=list)
    cache: str | None = None  # By default, in the run folder.
    workers: int | None = None  # By default, one for each core.
    winners_only: bool = False
    held_out: HeldOut = field(default_factory=HeldOut)
    live: Live = field(default_factory=Live)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.data and all(isinstance(name, str) and name for name in self.data)):
            raise UserError("Name what to imitate with data=PATH or data=AGENT, or a list of them.")
        check("workers", 1 if self.workers is None else self.workers, 1, 1024)
        check("held_out.share", self.held_out.share, 0, 0.9)
        check("held_out.every_updates", self.held_out.every_updates, 1)
        check("held_out.batches", self.held_out.batches, 1)
        check("live.games", self.live.games, 1, 1_000_000)
        for key in ("target_kl", "upgo", "critic_warmup", "lag"):
            if getattr(self.algo, key):
                raise UserError(f"algo.{key} is for rtsjax.train. Leave it out when cloning.")
