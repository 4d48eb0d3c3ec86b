"""Time the features of one StarCraft II observation. It needs captures, and no game.

    python -m benchmarks.starcraft2_features data=FOLDER [map=KairosJunctionLE] [units=512] \\
        [samples=2000]

FOLDER holds MAP.data.pb.xz, MAP.game_info.pb.xz and MAP.observation.pb.xz. The observation is
filled up to so many units with copies of its workers, half of them the enemy's, and gets 8 effects.
The baseline is protobuf's own conversion of those units to dicts.
"""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToDict

from envs_bridged.starcraft2 import planes, tables
from envs_bridged.starcraft2.sight import Sight, Sizes
from rtsjax import cli
from rtsjax.base.errors import check
from rtsjax.config import build, parse

from .starcraft2 import captures


@dataclass
class Options:
    data: str = ""
    map: str = "KairosJunctionLE"
    units: int = 512
    samples: int = 2000


def crowded(observation: Any, count: int) -> bytes:
    raw, rng = observation.raw_data, np.random.default_rng(0)
    workers = [unit for unit in raw.units if unit.owner == 1 and unit.orders]
    for number in range(count - len(raw.units)):
        (unit := raw.units.add()).CopyFrom(workers[number % len(workers)])
        unit.tag, unit.unit_type, (unit.pos.x, unit.pos.y) = (
            2**33 + number,
            48,
            rng.uniform(20, 120, 2),
        )
        if number % 2:
            unit.owner, unit.alliance = 2, planes.ENEMY
            del unit.orders[:]  # The game does not tell an enemy's.
    for number in range(8):
        raw.effects.add(effect_id=1 + number, radius=2, pos=[{"x": 30 + 9 * number, "y": 80}])
    observation.game_loop = 10_000
    return observation.SerializeToString()


def _measure(arguments: list[str]) -> None:
    options = build(Options, parse(arguments))
    check("units", options.units, 1, 512)
    check("samples", options.samples, 1)
    data, info, response = (
        captures.load(Path(options.data).expanduser(), options.map, part)
        for part in ("data", "game_info", "observation")
    )
    sizes = Sizes(512, 1, planes.shape(info.start_raw, 1))
    sight = Sight(tables.Catalogue(tables.derive(data), data), sizes, info, 1, response.observation)
    message, parser = crowded(response.observation, options.units), type(response.observation)

    def timed(work: Callable[[Any], Any], samples: int) -> np.ndarray:
        spans = []
        for _ in range(samples):
            observation, began = parser.FromString(message), time.perf_counter()
            work(observation)
            spans.append(1000 * (time.perf_counter() - began))
        return np.quantile(spans, [0.5, 0.99])

    own = timed(sight.look, options.samples)
    theirs = timed(
        lambda each: [*map(MessageToDict, each.raw_data.units)], 1 + options.samples // 50
    )
    print(
        f"Features of {len(sight.shown.tags)} units: median {own[0]:.2f} ms, 99% {own[1]:.2f} ms."
    )
    print(
        f"The baseline takes {theirs[0]:.1f} ms, which is {theirs[0] / own[0]:.0f} times as long."
    )


def main(arguments: Sequence[str]) -> int:
    return cli.run(_measure, __doc__, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
