"""`rtsjax.play`: one game in real time, against a human or the built-in AI."""

import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from envs_bridged.env import POLICY
from rtsjax.errors import UserError, check_choice
from rtsjax.store.outputs import drafting, new_files

from .install import SUFFIX
from .match import LEVELS, LOOPS_A_SECOND

if TYPE_CHECKING:
    from rtsjax.play import Play
    from rtsjax.policy import Policy


def play_live(env: Any, agent: "Policy | str", config: "Play") -> None:
    if unused := config.changed("game", "slot", "players", "name", "wait_seconds"):
        raise UserError(f"StarCraft II has no use for {', '.join(unused)}=. Leave it out.")
    if isinstance(agent, str):
        check_choice("A built-in agent in live play", agent, ["random"])
    lobby = replace(env.lobby, servers=config.server.split(",")) if config.server else env.lobby
    if not lobby.serve and POLICY in env.opponents:
        raise UserError(
            "Name the opponent: env.lobby.serve=true for a human, or env.opponents=[easy]."
        )
    if out := config.out and Path(config.out).expanduser():
        if out.suffix != SUFFIX:
            raise UserError(
                f"out must end in {SUFFIX}, as in out=game{SUFFIX}, not {config.out!r}."
            )
        new_files(out.parent, [out.name], "out")
    env = replace(env, lobby=lobby, opponents=[LEVELS[0]] if lobby.serve else env.opponents)
    with closing(engine := replace(env.engine(), realtime=True)):
        engine.loops = config.ticks or engine.loops
        decide = _compile(env, agent, config)
        engine.start()
        start = {"seed": config.seed, "token": 0, "bots": [0 if isinstance(agent, str) else -1]}
        frame, minute = engine.reset(start), 0
        print(f"The game has started on {engine.match.infos[0].map_name}.", flush=True)
        try:
            while not (frame["terminated"][0] or frame["truncated"]):
                action, opinion = decide(frame)
                if engine.match.loop >= minute * 60 * LOOPS_A_SECOND:
                    print(f"minute {minute:3}{opinion}", flush=True)
                    minute += 1
                frame = engine.step({"action": action})
            result = engine.match.results.get(engine.match.ids[0], "Left")
            print(f"{result} for the agent, at loop {engine.match.loop:,}.")
        except KeyboardInterrupt:
            _save(engine, out)
            raise
        _save(engine, out)


def _save(engine: Any, out: Any) -> None:
    if out:
        with drafting(out, "out") as draft:
            shutil.copyfile(engine.save_replay(), draft)
        print(f"The replay is {out}.")


def _compile(env: Any, agent: "Policy | str", config: "Play") -> Any:
    """From a frame to its action and what to say of it. The clock does not wait for a compiler."""
    fields, key, memory = env.frame(), jax.random.key(config.seed), None
    blank = {
        name: np.full(each.shape, 0 if each.default is None else each.default, each.dtype)
        for name, each in fields.items()
    }

    def decide(frame: Any) -> tuple[Any, str]:
        nonlocal key, memory
        if isinstance(agent, str):
            return blank["meant"], ""
        whole = {name: np.asarray(frame.get(name, x), x.dtype)[None] for name, x in blank.items()}
        view, (key, own) = env.observe(whole, np.array([memory is None])), jax.random.split(key)
        memory = agent.network.blank_memory(view) if memory is None else memory
        decision = agent.act(view, own, config.temperature, memory)
        memory, win = decision.memory, 0.5 + np.tanh(decision.win_logit.item() / 2) / 2
        return np.asarray(decision.action)[0], f"  win {win:.0%}"

    for _ in range(2):  # The second has the first one's memory.
        decide(blank)
    memory = None
    return decide
