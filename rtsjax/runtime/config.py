"""The `distributed` config."""

import re
from dataclasses import dataclass
from typing import Annotated

from rtsjax.base.errors import UserError, check
from rtsjax.base.fields import Range


@dataclass
class Distributed:
    """Under `srun` with several tasks, Slurm supplies the first three."""

    # HOST:PORT, where process 0 listens. It has no authentication, so use a private network.
    # None runs one process, or under `srun` takes the address from Slurm.
    coordinator: str | None = None
    processes: Annotated[int, Range(1, 65_536)] | None = None  # The world size, with `coordinator`.
    rank: int | None = None  # This process's number, from 0, with `coordinator`.
    timeout: Annotated[int, Range(1, 86_400)] = 300  # Seconds to wait for the others to start.
    # Seconds of silence after which a process counts as dead.
    heartbeat: Annotated[int, Range(2, 86_400)] = 20

    def __post_init__(self) -> None:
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
        check("distributed.rank", self.rank, 0, self.processes - 1)
