"""A GameRecord as the steps that an env would have shown its humans, with what they did."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from envs_bridged.openfront import node
from envs_bridged.openfront.simulation import Json, SceneSizes
from envs_native.openfront import maps
from envs_native.openfront.base_env import OpenFrontBase, view_of_game
from envs_native.openfront.rewards import step_outcome
from envs_native.openfront.scene import BUILDS, CELL, TICKS_A_MINUTE, Scene
from envs_native.openfront.terrain import coarsen
from rtsjax.base.errors import UserError
from rtsjax.env import Outcome, Shown

from . import intents, records

SEATS = 8  # The most humans of one game that get a view.
ROWS = 64  # Players are padded to this times a power of two, since each shape is compiled for.
SPAWN_TURNS = {False: 300, True: 150}  # A timed spawn phase outlasts these, by `randomSpawn`.


def demonstrate(env: OpenFrontBase, path: Path) -> Iterator[Shown]:
    with records.RecordPlayback(path).on_engine(SEATS) as replay:
        if not replay.clients:
            raise UserError(f"{path} has no human player to imitate.")
        node.keep_running(replay.commit)  # Spares the next record a launch, and its map's tables.
        yield from _RecordDecoder(env, replay).steps()


class _RecordDecoder:
    """One record, played through."""

    def __init__(self, env: OpenFrontBase, replay: records.RecordPlayback) -> None:
        self.env, self.replay = env, replay
        game, seats = replay.game, len(replay.clients)
        self.config = game.info["config"]
        self.timed = self.config["gameType"] != "Singleplayer"  # The spawn phase has a clock.
        self.minutes = self.config.get("maxTimerValue") or env.minutes
        own = [maps.bucket(tiles) // CELL for tiles in game.shape]
        cells = tuple(np.maximum(own, env.level(0).terrain.land.shape).tolist())
        self.terrain = jax.device_put(coarsen(game.terrain(), cells))
        assert game.sizes.rows
        rows = ROWS << ((game.sizes.rows - 1) // ROWS).bit_length()
        game.pad_to(SceneSizes(rows, env.units, cells=cells))
        self.playing = np.ones(seats, bool)
        self.away = np.zeros(seats, bool)
        self.rows: dict[str, int] = {}

    def steps(self) -> Iterator[Shown]:
        replay, game = self.replay, self.replay.game
        replay.play_to(self._turn_before_spawns())
        scene = game.scene()
        start = 0
        while True:
            tile_map = game.tile_map() if self.env.tiles else None
            view = view_of_game(self.env, self.minutes, scene, self.terrain, tile_map)
            reader = intents.IntentReader(game, scene, self.rows)
            if scene.spawning:
                after = self._finish_spawning()
                moves = self._moves(start, replay.turn)
                # Only a seat's last spawn stands.
                spawns = [[move for move in own if move["type"] == "spawn"][-1:] for own in moves]
                chosen = [[] if self.config["randomSpawn"] else own for own in spawns]
                action, covered = reader.encode(chosen, self.env.actions, self.terrain)
                built = np.zeros(len(moves), np.int32)
                self.rows = {player.id: player.row for player in game.players()}
            else:
                moves = self._moves(start, start + self.env.ticks)
                action, covered = reader.encode(moves, self.env.actions, self.terrain)
                built = self._play(scene, start + self.env.ticks)
                after = game.scene()
            counts = np.array([len(own) for own in moves], np.int32)
            waits = (counts == 0) & ~self.away & ~scene.spawning
            view = jax.device_get(view)
            seated = view.seated & self.playing[:, None]
            view = view._replace(seated=seated, acts=seated & (waits | (covered > 0))[:, None])
            outcome = self._outcome(scene, after, built)
            missed = counts - covered
            yield Shown(view, action[:, None], outcome, moves=counts, inexpressible=missed)
            if outcome.done:
                return
            self._note_absences(start)
            self.playing = np.asarray(outcome.valid & ~outcome.terminated)
            scene, start = after, replay.turn

    def _turn_before_spawns(self) -> int:
        """The last turn at which no seat has asked for land, as none has when an env asks."""
        if self.config["randomSpawn"]:
            return 0
        for number, turn in enumerate(self.replay.intents):
            if any(i["type"] == "spawn" and i["clientID"] in self.replay.clients for i in turn):
                return min(number, SPAWN_TURNS[False]) if self.timed else number
        raise UserError(f"{self.replay.path} has nothing to imitate: no human spawns in it.")

    def _finish_spawning(self) -> Scene:
        replay = self.replay
        replay.play_to(SPAWN_TURNS[self.config["randomSpawn"]] * self.timed)
        while (scene := replay.game.scene()).spawning:
            if replay.turn == len(replay.intents):
                raise UserError(f"{replay.path} has nothing to imitate: it ends while spawning.")
            replay.play_to(replay.turn + 1)
        return scene

    def _play(self, scene: Scene, end: int) -> np.ndarray:
        """Returns `Outcome.built`: each seat's first build that it could afford in its turn."""
        replay = self.replay
        built = np.zeros(len(self.playing), np.int32)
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

    def _moves(self, start: int, end: int) -> list[list[Json]]:
        turns = self.replay.intents[start:end]
        seats = zip(self.replay.clients, self.playing, strict=True)
        return [intents.moves(turns, client) if plays else [] for client, plays in seats]

    def _note_absences(self, start: int) -> None:
        """One who has lost the connection does not choose to wait."""
        clients = self.replay.clients
        for turn in self.replay.intents[start : self.replay.turn]:
            for intent in turn:
                if intent["type"] == "mark_disconnected" and intent["clientID"] in clients:
                    self.away[clients.index(intent["clientID"])] = intent["isDisconnected"]

    def _outcome(self, before: Scene, scene: Scene, built: np.ndarray) -> Outcome:
        """A game runs for as long as its record, whatever the env's minutes."""
        last = self.replay.turn == len(self.replay.intents)
        timer = self.config.get("maxTimerValue")
        late = last and not timer and scene.tick >= self.minutes * TICKS_A_MINUTE
        outcome = jax.device_get(_outcome(self.env, before, scene, np.bool_(late)))
        # A late spawn intent brings the dead back, but their game has ended.
        return outcome._replace(
            reward=outcome.reward * self.playing[:, None],
            valid=outcome.valid & self.playing,
            terminated=outcome.terminated & self.playing,
            truncated=~outcome.done & last,
            done=outcome.done | last,
            built=built * self.playing,
        )


@partial(jax.jit, static_argnums=0)
def _outcome(env: OpenFrontBase, before: Scene, scene: Scene, late: Any) -> Outcome:
    humans = jnp.ones(len(scene.may), bool)
    return step_outcome(env.rewards, before, scene, humans, running=jnp.bool_(True), late=late)
