"""The recorded game that stands in for the engine. To record it again:

python -m tests.envs_bridged.openra.recorder
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.openra import world
from envs_bridged.openra import catalogue
from envs_bridged.openra.layout import RawObservation

from .scene import Scene

FILE = Path(__file__).with_name("trace.npz")
ENTITIES, CELL = 64, 4


class Trace(NamedTuple):
    catalogue: catalogue.Catalogue
    sights: list[RawObservation]  # The first seat's, of which the last is a win.
    meant: np.ndarray  # What its bot did in the 24 ticks after each of the others.


def record() -> dict[str, np.ndarray]:
    """Two of the engine's bots play. A step is kept now and then, or if it allows other verbs."""
    text, rows, meant, seen = catalogue.describe("ra"), [], [], set()
    scene = Scene(ENTITIES, CELL, ("rush", "normal"), startingcash="10000")
    game = scene.game
    for step in range(200):
        if step % 60 == 40:
            scene.raid()
        if step == 100:
            scene.add("tent")
        raw = RawObservation(*map(np.copy, game.observe(0)))
        game.advance(24)
        if step % 10 == 0 or raw.order.tobytes() not in seen:
            seen.add(raw.order.tobytes())
            rows.append(raw)
            meant.append(game.meant(0))
    for actor in world.actors(game, 1):
        actor.Dispose()
    game.advance(24)
    columns = RawObservation(*map(np.stack, zip(*rows, game.observe(0), strict=True)))
    return columns._asdict() | {"meant": np.stack(meant), "catalogue": np.bytes_(text)}


def load() -> Trace:
    with np.load(FILE) as file:
        sights = [
            RawObservation(*row)
            for row in zip(*(file[name] for name in RawObservation._fields), strict=True)
        ]
        return Trace(catalogue.Catalogue.parse(file["catalogue"].item()), sights, file["meant"])


if __name__ == "__main__":
    np.savez_compressed(FILE, **record())
