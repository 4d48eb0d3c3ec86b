"""OpenFront's engine as one of the pool's. A frame is a `Scene`, and a step takes `SeatOrders`."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from envs_bridged.engine import Engine, Record
from envs_native.openfront.maps import unpack_name
from envs_native.openfront.scene import Scene, SeatOrders

from . import node
from .simulation import Json, LobbySettings, SceneSizes, Simulation, seat_clients, start_info


@dataclass
class OpenFrontBackend(Engine):
    """A start has `seed`, `map` (a folder's name, as bytes), `compact`, `humans` and `cells`."""

    lobby: LobbySettings  # Each start replaces its `map` and `compact`.
    sizes: SceneSizes  # Each start replaces its `cells`.
    ticks: int  # In a step.
    tiles: bool = False  # A frame also holds the game's `tile_map`.

    def start(self) -> None:
        self._node = node.connect()  # Keeps it running between games.
        self._open_game = ExitStack()

    def reset(self, start: Record) -> Record:
        self._open_game.close()
        self._game = self._open_game.enter_context(self._simulation(start))
        self._scene = self._game.place()
        return self._frame()

    def step(self, orders: Record) -> Record:
        self._scene = self._advance(self._game, self._scene, orders)
        return self._frame()

    def close(self) -> None:
        if hasattr(self, "_node"):
            self._open_game.close()
            self._node.release()
            del self._node

    def record(self, start: Record, orders: Record, names: Sequence[str]) -> Json:
        """Play a game again for its GameRecord. `orders` are [steps, S], and `names` are [S]."""
        with self._simulation(start, names) as game:
            scene = game.place()
            for step in zip(*orders.values(), strict=True):
                scene = self._advance(game, scene, dict(zip(orders, step, strict=True)))
            return game.record()

    def _simulation(self, start: Record, names: Sequence[str] | None = None) -> Simulation:
        lobby = replace(self.lobby, map=unpack_name(start["map"]), compact=bool(start["compact"]))
        humans = np.asarray(start["humans"]).tolist()
        info = start_info(lobby, start["seed"], humans, names)
        sizes = self.sizes._replace(cells=tuple(start["cells"]))
        return Simulation(info, seat_clients(humans), sizes)

    def _advance(self, game: Simulation, scene: Scene, orders: Record) -> Scene:
        given = SeatOrders(*(orders[name] for name in SeatOrders._fields))
        return game.spawn(given) if scene.spawning else game.step(given, self.ticks)

    def _frame(self) -> Record:
        return self._scene._asdict() | ({"tile_map": self._game.tile_map()} if self.tiles else {})
