"""The `distributed` config."""

import re
from dataclasses import dataclass

from rtsjax.base.errors import UserError, check


@dataclass
class Distributed:
    """The `distributed` config. Under `srun` with several tasks, Slurm supplies the first three."""

    coordinator: str | None = None  # HOST:PORT, where process 0 listens.
    processes: int | None = None
    rank: int | None = None
    timeout: int = 300  # Seconds to wait for the others to start.
    heartbeat: int = 20  # A process that is silent for so many seconds counts as dead.

    def __post_init__(self) -> None:
        check("distributed.timeout", self.timeout, 1, 86_400)
        check("distributed.heartbeat", self.heartbeat, 2, 86_400)
        if (self.coordinator, self.processes, self.rank) == (None,) * 3:
            return
        if self.coordinator is None or self.processes is None or self.rank is None:
            raise UserError(
                "Give all of distributed.coordinator=HOST:PORT, distributed.processes=N and "
                "distributed.rank=K, or none of them."
            )
        if not (address := re.fullmatch(r"\S+:(\d+)", self.coordinator)):
            raise UserError(f"distributed.coordinator must be HOST:PORT, not {self.coordinator!r}.")
        check("The port of distributed.coordinator", int(address[1]), 1, 65_535)
        check("distributed.processes", self.processes, 1, 65_536)
        check("distributed.rank", self.rank, 0, self.processes - 1)
