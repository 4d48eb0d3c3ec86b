"""The keys of `rtsjax.export`."""

from dataclasses import dataclass, field
from typing import Any

from rtsjax.base.errors import UserError, check_choice
from rtsjax.base.fields import Temperature
from rtsjax.portable import quantize


@dataclass
class Export:
    run: str = ""  # The policy: a run folder, a checkpoint, an orbax export or pretrained:NAME.
    format: str = ""  # Either orbax (a checkpoint), stablehlo (for JAX) or kaggle (a submission).
    out: str = ""  # The file or folder to write. It must not exist.
    quantize: str | None = None  # One of fp16, int8, fp8, nf5, fp4, nf4 or nf3. None: fp32 weights.
    fallback: str | None = None  # For kaggle: a smaller policy, for when overage time runs low.
    temperature: Temperature | None = None  # For sampling; 0 is greedy. None: the policy's own.
    # For kaggle and orbax: search.KEY replaces that key of the policy's. search.depth=0 is none.
    search: dict[str, Any] = field(default_factory=dict)
    # For kaggle: adapters.N=RUN names a LoRA run that started from `run`, for games of N players.
    adapters: Any = field(default_factory=dict)

    def __post_init__(self) -> None:
        for key in ("run", "format", "out"):
            if not getattr(self, key):
                raise UserError(f"{key}= is missing. See --help.")
        check_choice("quantize", self.quantize or "fp32", quantize.FORMATS)
        runs = self.adapters.values() if isinstance(self.adapters, dict) else [None]
        if not all(run and isinstance(run, str | int) for run in runs):
            raise UserError("Name each adapter by its players, as adapters.2=RUN adapters.4=RUN.")
        self.adapters = {str(players): str(run) for players, run in self.adapters.items()}
        for key in ("fallback", "adapters"):
            if getattr(self, key) not in (None, {}) and self.format != "kaggle":
                raise UserError(f"{key}= is only for format=kaggle. Leave it out.")
        if self.search and self.format == "stablehlo":
            raise UserError("format=stablehlo holds no search. Leave out search.*.")
