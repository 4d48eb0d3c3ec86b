"""What live play on any engine needs: a policy that decides frame by frame, and a replay's path."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rtsjax.base.errors import UserError
from rtsjax.base.outputs import new_files
from rtsjax.policy import Policy

from .engine import Record
from .env import EngineEnv

Decide = Callable[[Record], tuple[Any, str]]  # The action for a frame, and what to print of it.


def decider(env: EngineEnv, agent: Policy | str, seed: int) -> Decide:
    """For one game. It compiles now, on a blank frame, since the game's clock will not wait."""
    blank = {
        name: np.full(each.shape, 0 if each.default is None else each.default, each.dtype)
        for name, each in env.frame().items()
    }
    if isinstance(agent, str):  # The engine drives a bot's seat, whatever the action.
        return lambda frame: (blank["meant"], "")
    actor = agent.actor()
    observe = jax.jit(env.observe)
    key = jax.random.key(seed)
    step = 0

    def decide(frame: Record) -> tuple[Any, str]:
        nonlocal step
        batch = {name: np.asarray(frame.get(name, x), x.dtype)[None] for name, x in blank.items()}
        view = observe(batch, np.array([step == 0]))
        output = actor.act(view, jax.random.split(jax.random.fold_in(key, step), 1))
        step += 1
        win = 0.5 + np.tanh(output.win_logit.item() / 2) / 2
        return np.asarray(output.action)[0], f"  value {output.value.item():+.2f}  win {win:.0%}"

    for _ in range(2):  # The second has the first one's memory.
        decide(blank)
    step = 0
    return decide


def replay_path(out: str | None, suffix: str) -> Path | None:
    if not out:
        return None
    if (path := Path(out).expanduser().absolute()).suffix != suffix:
        raise UserError(f"out must end in {suffix}, as in out=game{suffix}, not {out!r}.")
    return new_files(path.parent, [path.name], "out")[0]
