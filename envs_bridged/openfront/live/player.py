"""A policy in a live game."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from envs_bridged.openfront import node
from envs_bridged.openfront.env import DEFAULT_MAP
from envs_bridged.openfront.replays import records
from envs_bridged.openfront.replays.frames import describe
from envs_bridged.openfront.replays.inspector import Advice, Advisor
from envs_bridged.openfront.simulation import (
    Json,
    Setup,
    Simulation,
    Sizes,
    seat_clients,
    start_info,
)
from envs_native.openfront.scene import Scene
from rtsjax.base.errors import UserError
from rtsjax.base.outputs import new_files
from rtsjax.base.signals import deferred_signals

from .lockstep import Lockstep
from .server import Server

if TYPE_CHECKING:
    from rtsjax.arena.config import Play
    from rtsjax.policy import Policy

ROWS = 1024  # Room for any lobby, so that the policy can be compiled before it fills.
SPAWN_PHASE = 300
SPAWN_TURN = 200  # Late, since nations move until the end, but with time to try again.
LAG = 5  # With more turns than this to catch up on, an order would be stale.


def play_live(env: Any, agent: "Policy | str", config: "Play") -> None:
    if isinstance(agent, str):
        raise UserError(f"Only a policy plays OpenFront live, not the bot {agent}. Set agent=.")
    if config.slot is not None:
        raise UserError("An OpenFront lobby has no slots. Leave out slot=.")
    server, out = Server(config.server), config.out and Path(config.out).expanduser()
    if out:
        new_files(out.parent, [out.name], "out")
    advisor = Advisor(agent, env, config.seed)
    sizes = Sizes(ROWS, env.units)
    with contextlib.ExitStack() as stack:
        stack.callback(node.connect().release)  # Keeps Node running from the rehearsal on.
        if config.game is None:
            game_id = server.create(_rehearse(advisor, _settings(env, config.seed), sizes))
            print(f"Created a lobby. Join it with server={server.url} game={game_id}", flush=True)
        else:
            _rehearse(advisor, server.settings(game_id := config.game), sizes)
        link = stack.enter_context(server.join(game_id, config.name))
        wanted = None if config.game else config.players or 1
        start = link.await_start(wanted, config.wait_seconds)
        with server.understanding():
            info, client, missed = start["gameStartInfo"], start["myClientID"], list(start["turns"])
            if client not in [player["clientID"] for player in info["players"]]:
                raise UserError(f"Game {game_id} began without us. Join a lobby before it starts.")
        game = stack.enter_context(Simulation(None, info, [client], sizes))
        if out:
            stack.callback(_save, game, out)
        print(f"Game {game_id} has started on {game.info['config']['gameMap']}.", flush=True)
        advisor.begin(game)
        with deferred_signals() as signals:  # Node has to finish its answer to give the record.
            print(_play(Lockstep(link, game, missed), advisor, config.ticks, signals))
        if signals:
            raise KeyboardInterrupt


def _settings(env: Any, seed: int) -> Json:
    maps = env.maps or [DEFAULT_MAP]
    opponents = env.bots, env.nations, env.difficulty
    setup = Setup(maps[seed % len(maps)], env.compact, *opponents, env.minutes * env.timer)
    return start_info(setup, 0, [True])["config"] | {"gameType": "Private"}


def _rehearse(advisor: Advisor, settings: Json, sizes: Sizes) -> Json:
    """Compile the policy while no clock runs. Returns the settings as the engine names them."""
    info = start_info(Setup(), 0, [True]) | {"config": settings}
    with Simulation(None, info, seat_clients([True]), sizes) as game:
        advisor.begin(game)
        advisor.advise(game.scene())
        return game.info["config"]


def _play(lockstep: Lockstep, advisor: Advisor, end: int | None, signals: list[int]) -> str:
    """Returns how it ended."""
    game, pace, due, spawned = lockstep.game, advisor.env.ticks, SPAWN_TURN, False
    while lockstep.turn != end and not signals:
        lockstep.advance(end)
        if lockstep.turn < due or lockstep.turn == end or lockstep.behind() > LAG:
            continue
        scene, turn = game.scene(), lockstep.turn
        if turn >= due + pace:
            print(f"Caught up at turn {turn}, {turn - due} turns late.", flush=True)
        alive = scene.tiles[1] > 0
        if scene.spawning:
            due = max(turn + 1, SPAWN_PHASE) if alive else turn + pace
        else:  # On the beat of training, and at least half a beat from now.
            due = turn + pace + pace // 2 - (int(scene.tick) + pace // 2) % pace
        spawned |= alive
        if scene.winner:
            name = next(player.name for player in game.players() if player.row == scene.winner)
            return f"{'We have' if scene.winner == 1 else f'{name!r} has'} won, by turn {turn}."
        if not (alive or scene.spawning):
            if not spawned:
                raise UserError(f"We have no land at turn {turn}: the spawn phase passed us by.")
            return f"We have been eliminated, by turn {turn}."
        if not (alive and scene.spawning):
            _act(lockstep, scene, advisor.advise(scene))
    return f"Left at turn {lockstep.turn}, with {game.scene().tiles[1]:,} tiles."


def _act(lockstep: Lockstep, scene: Scene, advice: Advice) -> None:
    game = lockstep.game
    sent = [(intent, lockstep.link.intend(intent)) for intent in game.intents(advice.orders)]
    names = {player.id: repr(player.name) for player in game.players()}
    done = [describe(each, names, game.shape[1]) + " [rate limit]" * (not ok) for each, ok in sent]
    chances = ", ".join(f"{name} {chance:.0%}" for name, chance in advice.likeliest(0, 3))
    print(
        f"turn {lockstep.turn:5}  land {scene.tiles[1] / max(scene.land, 1):5.1%}  "
        f"value {advice.value[0]:+.2f}  win {advice.win[0]:4.0%}  "
        f"{chances:38} -> {'; '.join(done) or 'wait'}",
        flush=True,
    )


def _save(game: Simulation, out: Path) -> None:
    records.write(out, game.record())
    print(f"Wrote {out}.")
