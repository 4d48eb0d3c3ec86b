"""OpenFront's engine as one of the pool's. A frame is a `Scene`, and a step takes `Orders`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from envs_bridged.engine import Engine, Record
from envs_native.openfront.scene import Orders, Scene

from . import node
from .simulation import Setup, Simulation, Sizes, seat_clients, start_info


@dataclass
class Match(Engine):
    """A start has `seed`, `map` (a folder's name, as bytes), `compact`, `humans` and `cells`."""

    checkout: str | None
    bots: int
    nations: int
    difficulty: str
    minutes: int
    ticks: int  # In a step.
    rows: int
    units: int
    tiles: bool = False  # A frame also holds the game's `chart`.

    def start(self) -> None:
        self._node = node.connect(self.checkout)  # Keeps it running between games.
        self._game: Simulation | None = None

    def reset(self, start: Record) -> Record:
        self._drop()
        self._game = self.simulation(start)
        self._scene = self._game.place()
        return self._frame(self._game)

    def step(self, orders: Record) -> Record:
        assert self._game is not None
        self._scene = self.advance(self._game, self._scene, orders)
        return self._frame(self._game)

    def close(self) -> None:
        if hasattr(self, "_node"):
            self._drop()
            self._node.release()
            del self._node

    def simulation(self, start: Record, names: Sequence[str] | None = None) -> Simulation:
        """The game that `start` describes, before its first turn. The caller closes it."""
        folder = np.asarray(start["map"], np.uint8).tobytes().rstrip(b"\0").decode(errors="replace")
        compact, humans = bool(start["compact"]), np.asarray(start["humans"]).tolist()
        setup = Setup(folder, compact, self.bots, self.nations, self.difficulty, self.minutes)
        info = start_info(setup, start["seed"], humans, names)
        sizes = Sizes(self.rows, self.units, tuple(start["cells"]))
        return Simulation(self.checkout, info, seat_clients(humans), sizes)

    def advance(self, game: Simulation, scene: Scene, orders: Record) -> Scene:
        """Play the decision that follows `scene`."""
        given = Orders(*(orders[name] for name in Orders._fields))
        return game.spawn(given) if scene.spawning else game.step(given, self.ticks)

    def _frame(self, game: Simulation) -> Record:
        return self._scene._asdict() | ({"chart": game.chart()} if self.tiles else {})

    def _drop(self) -> None:
        if self._game is not None:
            self._game.close()
            self._game = None
