"""Time the features of one StarCraft II observation. It needs captures, and no game.

    python -m benchmarks.starcraft2_features data=FOLDER [KEY=VALUE ...]

The baseline is protobuf's own conversion of the observation's units to dicts.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from google.protobuf.json_format import MessageToDict

from envs_bridged.starcraft2 import planes, tables
from envs_bridged.starcraft2.features import FeatureSizes, Observer
from rtsjax import cli
from rtsjax.base.fields import Positive, Range
from rtsjax.config import build, parse

from .starcraft2 import captures


@dataclass
class FeatureTimingOptions:
    data: str = ""  # A folder with MAP.data.pb.xz, MAP.game_info.pb.xz and MAP.observation.pb.xz.
    map: str = "KairosJunctionLE"  # The MAP in those files' names.
    # The observation is filled up to so many units with copies of its workers, half of them the
    # enemy's, and gets 8 effects.
    units: Annotated[int, Range(1, 512)] = 512
    samples: Positive = 2000  # Timed repetitions.


def crowded(observation: Any, count: int) -> bytes:
    raw = observation.raw_data
    rng = np.random.default_rng(0)
    workers = [unit for unit in raw.units if unit.owner == 1 and unit.orders]
    for number in range(count - len(raw.units)):
        (unit := raw.units.add()).CopyFrom(workers[number % len(workers)])
        unit.tag = 2**33 + number
        unit.unit_type = 48  # A marine.
        unit.pos.x, unit.pos.y = rng.uniform(20, 120, 2)
        if number % 2:
            unit.owner, unit.alliance = 2, planes.ENEMY
            del unit.orders[:]  # The game does not tell an enemy's.
    for number in range(8):
        raw.effects.add(effect_id=1 + number, radius=2, pos=[{"x": 30 + 9 * number, "y": 80}])
    observation.game_loop = 10_000
    return observation.SerializeToString()


def _features(arguments: list[str]) -> None:
    options = build(FeatureTimingOptions, parse(arguments))
    data, info, response = (
        captures.load(Path(options.data).expanduser(), options.map, part)
        for part in ("data", "game_info", "observation")
    )
    sizes = FeatureSizes(512, 1, planes.shape(info.start_raw, 1))
    game_data = tables.GameData(tables.derive(data), data)
    observer = Observer(game_data, sizes, info, player=1, first=response.observation)
    message = crowded(response.observation, options.units)

    def timed(work: Callable[[Any], Any], samples: int) -> np.ndarray:
        spans = []
        for _ in range(samples):
            observation = response.observation.FromString(message)
            began = time.perf_counter()
            work(observation)
            spans.append(1000 * (time.perf_counter() - began))
        return np.quantile(spans, [0.5, 0.99])

    median, slow = timed(observer.observe, options.samples)
    samples = 1 + options.samples // 50
    baseline, _ = timed(lambda each: [*map(MessageToDict, each.raw_data.units)], samples)
    count = len(observer.shown.tags)
    print(f"Features of {count} units: median {median:.2f} ms, 99% {slow:.2f} ms.")
    print(f"The baseline takes {baseline:.1f} ms, which is {baseline / median:.0f} times as long.")


main = cli.Command(_features, __doc__, FeatureTimingOptions)

if __name__ == "__main__":
    raise SystemExit(main())
