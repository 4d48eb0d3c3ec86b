"""The keys of `rtsjax.export`."""

from dataclasses import dataclass, field
from typing import Any

from rtsjax.base.errors import UserError, check, check_choice
from rtsjax.portable import quantize

FORMATS = ("orbax", "stablehlo", "kaggle")


@dataclass
class Export:
    run: str = ""
    format: str = ""
    out: str = ""
    quantize: str | None = None
    fallback: str | None = None
    temperature: float | None = None
    adapters: Any = field(default_factory=dict)  # Runs, by the number of players.

    def __post_init__(self) -> None:
        for key in ("run", "format", "out"):
            if not getattr(self, key):
                raise UserError(f"{key}= is missing. See --help.")
        check_choice("format", self.format, FORMATS)
        check_choice("quantize", self.quantize or "fp32", quantize.FORMATS)
        check("temperature", self.temperature or 0, 0, 100)
        runs = self.adapters.values() if isinstance(self.adapters, dict) else [None]
        if not all(run and isinstance(run, str | int) for run in runs):
            raise UserError("Name each adapter by its players, as adapters.2=RUN adapters.4=RUN.")
        self.adapters = {str(players): str(run) for players, run in self.adapters.items()}
        for key in ("fallback", "adapters"):
            if getattr(self, key) not in (None, {}) and self.format != "kaggle":
                raise UserError(f"{key}= is only for format=kaggle. Leave it out.")
