"""A GameRecord as the steps that an env would have shown its humans, with what they did."""

import atexit
import dataclasses
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from envs_bridged.openfront import node
from envs_bridged.openfront.simulation import Json, Sizes, frame
from envs_native.openfront import actions, maps, standings
from envs_native.openfront.game import TICKS_A_MINUTE, Game
from envs_native.openfront.scene import BUILDS, CELL, ORDER, Scene
from rtsjax.base.errors import UserError
from rtsjax.env import Observation, Outcome, Shown

from . import intents, records

SEATS = 8  # The most humans of one game that get a view.
ROWS = 64  # Players are padded to this times a power of two, since each shape is compiled for.
SPAWN_TURNS = {False: 300, True: 150}  # A timed spawn phase outlasts these, by `randomSpawn`.


def demonstrate(env: Game, path: Path) -> Iterator[Shown]:
    data = records.read(path)
    with records.replaying(None, path, data, SEATS, Sizes(units=env.units)) as replay:
        if not replay.clients:
            raise UserError(f"{path} has no human player to imitate.")
        _keep_node_running()
        yield from _Lesson(env, replay).steps()


def express(
    reader: intents.Interpreter, scene: Scene, moves: Sequence[Sequence[Json]], rivals: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each seat's first move that has a legal action: [S, heads], and the moves it covers [S]."""
    action = np.zeros((len(moves), len(actions.HEADS)), np.int32)
    covered = np.zeros(len(moves), np.int32)
    for place in range(max(map(len, moves))):
        told = [
            reader.order(seat, own[place]) if place < len(own) and not covered[seat] else None
            for seat, own in enumerate(moves)
        ]
        if not any(told):
            continue
        orders = intents.together([each or intents.WAIT for each in told])
        found, legal = jax.device_get(_encode(scene, orders, rivals))
        for seat, each in enumerate(told):
            if each and legal[seat]:
                action[seat], covered[seat] = found[seat], 1
                if each.order == ORDER["retreat"]:  # It ends every attack on that player.
                    ends = [move for move in moves[seat] if move["type"] == "cancel_attack"]
                    covered[seat] = sum(reader.order(seat, move) == each for move in ends)
    return action, covered


class _Lesson:
    """One record, played through."""

    def __init__(self, env: Game, replay: records.Replay) -> None:
        self.env, self.replay, game = env, replay, replay.game
        self.config, seats = game.info["config"], len(replay.clients)
        self.minutes = self.config.get("maxTimerValue") or env.minutes
        least = env.level(0).terrain.land.shape
        cells = [max(maps.bucket(n) // CELL, m) for n, m in zip(game.shape, least, strict=True)]
        self.shape = CELL * cells[0], CELL * cells[1]
        self.terrain = jax.device_put(maps.coarsen(game.terrain(), self.shape))
        assert game.sizes.rows
        rows = ROWS << ((game.sizes.rows - 1) // ROWS).bit_length()
        self.fields = frame(seats, rows, env.units, cells)
        self.playing, self.away = np.ones(seats, bool), np.zeros(seats, bool)
        self.rows: dict[str, int] = {}

    def steps(self) -> Iterator[Shown]:
        replay = self.replay
        replay.play_to(self._opening())
        scene, start, done = self._scene(), 0, False
        while not done:
            view = _view(self.env, self.minutes, scene, self.terrain, self._chart())
            if scene.spawning:
                after = self._finish_spawning()
                moves = self._moves(start, replay.turn)
                # Only a seat's last spawn stands.
                spawns = [[move for move in own if move["type"] == "spawn"][-1:] for own in moves]
                random = self.config["randomSpawn"]
                action, covered = self._express(scene, [[] if random else own for own in spawns])
                built = np.zeros(len(moves), np.int32)
                self.rows = {player.id: player.row for player in replay.game.players()}
            else:
                moves = self._moves(start, start + self.env.ticks)
                action, covered = self._express(scene, moves)
                built = self._play(scene, start + self.env.ticks)
                after = self._scene()
            counts = np.array([len(own) for own in moves], np.int32)
            waits = (counts == 0) & ~self.away & ~scene.spawning
            view = jax.device_get(view)
            seated = view.seated & self.playing[:, None]
            view = view._replace(seated=seated, acts=seated & (waits | (covered > 0))[:, None])
            outcome = self._judge(scene, after, built)
            yield Shown(view, action[:, None], outcome, counts, counts - covered)
            self._note_absences(start)
            self.playing = np.asarray(outcome.valid & ~outcome.terminated)
            scene, start, done = after, replay.turn, bool(outcome.done)

    def _opening(self) -> int:
        """The last turn at which no seat has asked for land, as none has when an env asks."""
        if self.config["randomSpawn"]:
            return 0
        for number, turn in enumerate(self.replay.intents):
            if any(i["type"] == "spawn" and i["clientID"] in self.replay.clients for i in turn):
                return min(number, SPAWN_TURNS[False]) if self._timed() else number
        raise UserError(f"{self.replay.path} has nothing to imitate: no human spawns in it.")

    def _timed(self) -> bool:
        return self.config["gameType"] != "Singleplayer"

    def _finish_spawning(self) -> Scene:
        replay = self.replay
        replay.play_to(SPAWN_TURNS[self.config["randomSpawn"]] * self._timed())
        while (scene := self._scene()).spawning:
            if replay.turn == len(replay.intents):
                raise UserError(f"{replay.path} has nothing to imitate: it ends while spawning.")
            replay.play_to(replay.turn + 1)
        return scene

    def _play(self, scene: Scene, end: int) -> np.ndarray:
        """Returns `Outcome.built`: each seat's first build that it could afford in its turn."""
        replay, built = self.replay, np.zeros(len(self.playing), np.int32)
        for number, turn in enumerate(replay.intents[replay.turn : end], replay.turn):
            for seat, client in enumerate(replay.clients):
                for move in intents.moves([turn], client):
                    if move["type"] != "build_unit" or move["unit"] not in BUILDS or built[seat]:
                        continue
                    if number > replay.turn:
                        replay.play_to(number)
                        scene = replay.game.scene()
                    build = BUILDS.index(move["unit"])
                    built[seat] = (build + 1) * scene.builds[seat, build]
        replay.play_to(end)
        return built

    def _scene(self) -> Scene:
        shapes = (each.shape for each in self.fields.values())
        return Scene(*map(_pad, self.replay.game.scene(), shapes))

    def _chart(self) -> np.ndarray | None:
        return _pad(self.replay.game.chart(), self.shape) if self.env.tiles else None

    def _moves(self, start: int, end: int) -> list[list[Json]]:
        turns = self.replay.intents[start:end]
        seats = zip(self.replay.clients, self.playing, strict=True)
        return [intents.moves(turns, client) if plays else [] for client, plays in seats]

    def _express(self, scene: Scene, moves: list[list[Json]]) -> tuple[np.ndarray, np.ndarray]:
        reader = intents.Interpreter(self.replay.game, scene, self.rows)
        return express(reader, scene, moves, self.env.rivals)

    def _note_absences(self, start: int) -> None:
        """One who has lost the connection does not choose to wait."""
        clients = self.replay.clients
        for turn in self.replay.intents[start : self.replay.turn]:
            for intent in turn:
                if intent["type"] == "mark_disconnected" and intent["clientID"] in clients:
                    self.away[clients.index(intent["clientID"])] = intent["isDisconnected"]

    def _judge(self, before: Scene, scene: Scene, built: np.ndarray) -> Outcome:
        """A game runs for as long as its record, whatever the env's minutes."""
        last = self.replay.turn == len(self.replay.intents)
        timer = self.config.get("maxTimerValue")
        late = last and not timer and scene.tick >= self.minutes * TICKS_A_MINUTE
        outcome = jax.device_get(_judge(self.env, before, scene, np.bool_(late)))
        # A late spawn intent brings the dead back, but their game has ended.
        return outcome._replace(
            reward=outcome.reward * self.playing[:, None],
            valid=outcome.valid & self.playing,
            terminated=outcome.terminated & self.playing,
            truncated=~outcome.done & last,
            done=outcome.done | last,
            built=built * self.playing,
        )


def _pad(part: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    whole = np.zeros(shape, part.dtype)
    whole[tuple(map(slice, part.shape))] = part
    return whole


@partial(jax.jit, static_argnums=(0, 1))
def _view(env: Game, minutes: int, scene: Scene, terrain: Any, chart: Any) -> Observation:
    return dataclasses.replace(env, minutes=minutes).view(scene, terrain, chart)


@partial(jax.jit, static_argnums=0)
def _judge(env: Game, before: Scene, scene: Scene, late: Any) -> Outcome:
    humans = jnp.ones(len(scene.may), bool)
    return standings.judge(env.rewards, before, scene, humans, jnp.bool_(True), late)


_encode = jax.jit(actions.encode, static_argnums=2)


@cache
def _keep_node_running() -> None:
    """Between records, which spares each a launch and lets them share their map's tables."""
    atexit.register(node.connect().release)
