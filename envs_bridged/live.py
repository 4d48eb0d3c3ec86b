"""What live play on any engine needs: a policy that decides frame by frame, and a replay's path."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from rtsjax.base.errors import UserError
from rtsjax.base.outputs import new_files

from .engine import Record

if TYPE_CHECKING:
    from rtsjax.arena.config import Play
    from rtsjax.policy import Policy

Decide = Callable[[Record], tuple[Any, str]]  # The action for a frame, and what to say of it.


def decider(policy: "Policy", observe: Callable, blank: Record, config: "Play") -> Decide:
    """For one game. It compiles now, on a `blank` frame, since the game's clock will not wait."""
    key, memory, made = jax.random.key(config.seed), None, 0

    def decide(frame: Record) -> tuple[Any, str]:
        nonlocal memory, made
        whole = {name: np.asarray(frame.get(name, x), x.dtype)[None] for name, x in blank.items()}
        view = observe(whole, np.array([made == 0]))
        memory = policy.network.blank_memory(view) if memory is None else memory
        decision = policy.act(view, jax.random.fold_in(key, made), memory=memory)
        memory, made = decision.memory, made + 1
        value, win = decision.value.item(), 0.5 + np.tanh(decision.win_logit.item() / 2) / 2
        return np.asarray(decision.action)[0], f"  value {value:+.2f}  win {win:.0%}"

    for _ in range(2):  # The second has the first one's memory.
        decide(blank)
    made = 0
    return decide


def replay_path(out: str | None, suffix: str) -> Path | None:
    if not out:
        return None
    if (path := Path(out).expanduser().absolute()).suffix != suffix:
        raise UserError(f"out must end in {suffix}, as in out=game{suffix}, not {out!r}.")
    return new_files(path.parent, [path.name], "out")[0]
