"""An agent in one game of a lobby. The engine runs in this process, so that it can be heard."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from envs_bridged.engine import Record
from envs_bridged.live import Decide, decider, replay_path
from envs_bridged.openra.config import OpenRAConfig
from envs_bridged.openra.engine import PYTHON_BOTS, OpenRABackend
from envs_bridged.openra.layout import Result, Scalar
from envs_bridged.openra.lobby import Lobby
from envs_bridged.openra.orarep import SUFFIX
from rtsjax.arena.config import Play
from rtsjax.base.errors import UserError, check_choice
from rtsjax.config import build
from rtsjax.policy import Policy

REPORT = 500  # Ticks between two lines.


def play_live(env: OpenRAConfig, agent: Policy | str, config: Play) -> None:
    env = replace(env, lobby=settings(env.lobby, config))
    replay = replay_path(config.out, SUFFIX)
    engine = env.engine()
    bot = -1
    if isinstance(agent, str):
        check_choice("A built-in agent in a lobby", agent, PYTHON_BOTS)
        bot = engine.bots.index(agent)
    decide = decider(env, agent, config.seed)
    end = config.ticks or 2**31 - 1
    start = env.level(config.seed)._replace(ticks=end).start([bot])
    game: Any  # A `LobbyGame`.
    with _recording(replay) as draft, contextlib.closing(engine.open(start, draft)) as game:
        print(f"The game has started on {game.map.name}.", flush=True)
        print(_play(engine, engine.begin(game, start), decide, end=end))
    peers = game.client.Peers
    final = f"The last hash is {game.match.SyncHash & 0xFFFFFFFF:08x}."
    game.check_sync()
    others = f"{peers} other client{'s' * (peers > 1)}"
    print(f"It stayed in sync with {others}." if peers else "No other client was there.", final)


def settings(lobby: Lobby, config: Play) -> Lobby:
    """The command's own keys stand for those of `env.lobby`."""
    if config.game is not None:
        raise UserError("An OpenRA server has one lobby, which has no id. Leave out game=.")
    given = config.changed("slot", "players", "name", "wait_seconds")
    if config.server:
        if lobby.used:
            raise UserError("server= joins a lobby. Leave out env.lobby.serve, .host and .port.")
        given |= dict(zip(("host", "port"), _split(config.server), strict=True))
    lobby = build(Lobby, given, base=asdict(lobby), prefix="env.lobby.")
    if not lobby.used:
        raise UserError("Join a lobby with server=HOST:PORT, or host with env.lobby.serve=true.")
    return lobby


def _split(server: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(f"//{server}")
        if parts.netloc == server and "@" not in server and parts.hostname and parts.port:
            return parts.hostname, parts.port
    raise UserError(f"server must look like 127.0.0.1:1234, not {server!r}.")


@contextlib.contextmanager
def _recording(path: Path | None) -> Iterator[str | None]:
    """Where the engine is to record, since it overwrites. That file is kept however play ends."""
    if not path:
        yield None
        return
    draft = path.with_name(f"{path.stem}-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield str(draft)
    finally:
        if draft.exists():
            print(f"The replay is {draft if os.path.lexists(path) else draft.rename(path)}.")


def _play(engine: OpenRABackend, frame: Record, decide: Decide, end: int) -> str:
    """Returns how it ended."""
    pace = engine.ticks
    due = 0
    while True:
        action, estimates = decide(frame)
        own = frame["scalars"][0]
        tick = int(own[Scalar.tick])
        over = frame["terminated"][0] or frame["truncated"]
        if over or tick >= due:
            due = tick - tick % REPORT + REPORT
            shown = (f"{name} {own[Scalar[name]]:6}" for name in ("cash", "assets", "army"))
            orders = f"{own[Scalar.obeyed]} of {own[Scalar.given]} orders obeyed"
            print(f"tick {tick:6}", *shown, orders + estimates, sep="  ", flush=True)
        if frame["terminated"][0]:
            return f"We have {Result(own[Scalar.result]).name}, at tick {tick:,}."
        if over:
            return f"{'Left' if tick >= end else 'Every enemy has left'} at tick {tick:,}."
        engine.ticks = min(pace, end - tick)
        frame = engine.step({"action": action})
