"""`rtsjax.play`: one game in real time, against a human or the built-in AI."""

import shutil
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from envs_bridged.env import POLICY
from envs_bridged.live import Decide, decider, replay_path
from rtsjax.base.errors import UserError, check_choice
from rtsjax.base.outputs import atomic_output

from .install import SUFFIX
from .match import LEVELS, LOOPS_A_SECOND

if TYPE_CHECKING:
    from rtsjax.arena.config import Play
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
    out = replay_path(config.out, SUFFIX)
    env = replace(env, lobby=lobby, opponents=[LEVELS[0]] if lobby.serve else env.opponents)
    with closing(engine := replace(env.engine(), realtime=True)):
        engine.loops = config.ticks or engine.loops
        decide = _decider(env, agent, config)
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
        with atomic_output(out, "out") as draft:
            shutil.copyfile(engine.save_replay(), draft)
        print(f"The replay is {out}.")


def _decider(env: Any, agent: "Policy | str", config: "Play") -> Decide:
    blank = {
        name: np.full(each.shape, 0 if each.default is None else each.default, each.dtype)
        for name, each in env.frame().items()
    }
    if isinstance(agent, str):  # The engine drives a bot's seat, whatever the action.
        return lambda frame: (blank["meant"], "")
    return decider(agent, env.observe, blank, config)
