"""A policy in a live game."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from envs_bridged.openfront import node
from envs_bridged.openfront.replays import records
from envs_bridged.openfront.replays.frames import begin_inspecting, describe
from envs_bridged.openfront.simulation import Json, SceneSizes, Simulation, start_info
from envs_native.openfront.scene import Scene
from envs_native.openfront.viewer.inspector import Inspection, PolicyInspector
from rtsjax.base.errors import UserError
from rtsjax.base.outputs import new_files
from rtsjax.base.signals import deferred_signals

from .lockstep import Lockstep
from .server import GameServer

if TYPE_CHECKING:
    from rtsjax.arena.config import Play
    from rtsjax.policy import Policy

ROWS = 1024  # Room for any lobby, so that the policy can be compiled before it fills.
SPAWN_PHASE = 300  # Turns.
SPAWN_TURN = 200  # Late, since nations move until the end, but with time to try again.
LAG = 5  # With more turns than this to catch up on, an order would be stale.


def play_live(env: Any, agent: "Policy | str", config: "Play") -> None:
    if isinstance(agent, str):
        raise UserError(f"Only a policy plays OpenFront live, not the bot {agent}. Set agent=.")
    if config.slot is not None:
        raise UserError("An OpenFront lobby has no slots. Leave out slot=.")
    server = GameServer(config.server)
    out = config.out and Path(config.out).expanduser()
    if out:
        new_files(out.parent, [out.name], "out")
    inspector = PolicyInspector(agent, env, config.seed)
    sizes = SceneSizes(ROWS, env.units)
    own = start_info(env.lobby_settings(config.seed), seed=0, humans=[True])
    with contextlib.ExitStack() as stack:
        stack.callback(node.connect().release)  # Keeps Node running from the warm-up on.
        if config.game is None:
            own["config"]["gameType"] = "Private"
            game_id = server.create(_warm_up(inspector, own, sizes))
            print(f"Created a lobby. Join it with server={server.url} game={game_id}", flush=True)
        else:
            _warm_up(inspector, own | {"config": server.settings(game_id := config.game)}, sizes)
        link = stack.enter_context(server.join(game_id, config.name))
        wanted = None if config.game else config.players or 1
        start = link.await_start(wanted, config.wait_seconds)
        with server.parsing():
            info, client, missed = start["gameStartInfo"], start["myClientID"], list(start["turns"])
            if client not in [player["clientID"] for player in info["players"]]:
                raise UserError(f"Game {game_id} began without us. Join a lobby before it starts.")
        game = stack.enter_context(Simulation(info, [client], sizes))
        if out:
            stack.callback(_save, game, out)
        print(f"Game {game_id} has started on {game.info['config']['gameMap']}.", flush=True)
        begin_inspecting(inspector, game)
        with deferred_signals() as signals:  # Node has to finish its answer to give the record.
            print(_play(Lockstep(link, game, missed), inspector, end=config.ticks, signals=signals))
        if signals:
            raise KeyboardInterrupt


def _warm_up(inspector: PolicyInspector, info: Json, sizes: SceneSizes) -> Json:
    """Compile the policy while no clock runs. Returns the settings as the engine names them."""
    with Simulation(info, [info["players"][0]["clientID"]], sizes) as game:
        begin_inspecting(inspector, game)
        inspector.act(game.scene())
        return game.info["config"]


def _play(lockstep: Lockstep, inspector: PolicyInspector, end: int | None, signals: list) -> str:
    """Returns how it ended."""
    game = lockstep.game
    pace = inspector.env.ticks
    due = SPAWN_TURN  # The turn of the next order.
    spawned = False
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
        else:  # At a multiple of `pace`, as in training, and at least half of it from now.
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
            _send_orders(lockstep, scene, inspector.act(scene))
    return f"Left at turn {lockstep.turn}, with {game.scene().tiles[1]:,} tiles."


def _send_orders(lockstep: Lockstep, scene: Scene, output: Inspection) -> None:
    game = lockstep.game
    sent = [(intent, lockstep.link.send_intent(intent)) for intent in game.intents(output.orders)]
    names = {player.id: repr(player.name) for player in game.players()}
    done = [describe(each, names, game.shape[1]) + " [rate limit]" * (not ok) for each, ok in sent]
    probs = ", ".join(f"{name} {prob:.0%}" for name, prob in output.likeliest(0, 3))
    standing = f"turn {lockstep.turn:5}  land {scene.tiles[1] / max(scene.land, 1):5.1%}"
    outlook = f"value {output.value[0]:+.2f}  win {output.win[0]:4.0%}"
    print(f"{standing}  {outlook}  {probs:38} -> {'; '.join(done) or 'wait'}", flush=True)


def _save(game: Simulation, out: Path) -> None:
    records.write(out, game.record())
    print(f"Wrote {out}.")
