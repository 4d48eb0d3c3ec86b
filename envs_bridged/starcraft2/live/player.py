"""`rtsjax.play`: one game in real time, against a human or the built-in AI."""

import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from envs_bridged.env import POLICY
from envs_bridged.live import decider, replay_path
from envs_bridged.starcraft2.config import StarCraft2Config
from envs_bridged.starcraft2.engine import StarCraft2Engine
from envs_bridged.starcraft2.install import SUFFIX
from envs_bridged.starcraft2.session import LEVELS, LOOPS_A_SECOND
from rtsjax.arena.config import Play
from rtsjax.base.errors import UserError, check_choice
from rtsjax.base.outputs import atomic_output
from rtsjax.policy import Policy


def play_live(env: StarCraft2Config, agent: Policy | str, config: Play) -> None:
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
        decide = decider(env, agent, config.seed)
        engine.start()
        start = {"seed": config.seed, "token": 0, "bots": [0 if isinstance(agent, str) else -1]}
        frame = engine.reset(start)
        minute = 0
        print(f"The game has started on {engine.session.infos[0].map_name}.", flush=True)
        try:
            while not (frame["terminated"][0] or frame["truncated"]):
                action, estimates = decide(frame)
                if engine.session.loop >= minute * 60 * LOOPS_A_SECOND:
                    print(f"minute {minute:3}{estimates}", flush=True)
                    minute += 1
                frame = engine.step({"action": action})
            result = engine.session.results.get(engine.session.ids[0], "Left")
            print(f"{result} for the agent, at loop {engine.session.loop:,}.")
        except KeyboardInterrupt:
            _save(engine, out)
            raise
        _save(engine, out)


def _save(engine: StarCraft2Engine, out: Path | None) -> None:
    if out:
        with atomic_output(out, "out") as draft:
            shutil.copyfile(engine.save_replay(), draft)
        print(f"The replay is {out}.")
