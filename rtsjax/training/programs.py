"""What the runs of a sweep share, so that a new seed or learning rate compiles nothing."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from rtsjax.config import flatten
from rtsjax.config.tree import overlaps

from .config import Train

Made = TypeVar("Made")
# No compiled program holds the value of any of these keys.
NOT_COMPILED = (
    *("seed", "algo.learning_rate.start", "algo.learning_rate.end", "run_dir", "given"),
    *("total_steps", "max_minutes", "checkpoint", "log", "profile", "eval.every_updates"),
)


class Programs:
    """Objects that hold compiled code, for runs of one `signature`.

    A lone run keeps none, unless it may go back to a stage.
    """

    def __init__(self, keep: bool = False) -> None:
        self._made: dict[Hashable, Any] | None = {} if keep else None

    def once(self, name: Hashable, make: Callable[[], Made]) -> Made:
        if self._made is None:
            return make()
        if name not in self._made:
            self._made[name] = make()
        return self._made[name]


def signature(config: Train) -> str:
    keys = flatten(dataclasses.asdict(config))
    return repr({key: value for key, value in keys.items() if not overlaps(key, NOT_COMPILED)})
