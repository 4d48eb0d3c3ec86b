"""Kaggle's observation as padded arrays."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..constants import BODIES, CENTRE, COMET_PATH, ORBIT_LIMIT, PLANETS, SEATS

# Past this many fleets the smallest are left out of the forecast. They still count in `flying`.
FLEETS = 1024


class ParsedObservation(NamedTuple):
    """What one player is told. The sun is the origin, and padding is zero unless stated."""

    episode_steps: Any  # int32
    ship_speed: Any  # float
    step: Any  # int32
    player: Any  # int32
    players: Any  # int32: Kaggle does not say, so it is 4 if there is any sign of seat 2 or 3
    spin: Any  # float
    offset: Any  # float [PLANETS, 2]: at step 0
    radius: Any  # float [PLANETS]
    orbits: Any  # bool [PLANETS]
    production: Any  # int32 [PLANETS]
    ids: Any  # int32 [BODIES]: Kaggle's planet id, or -1
    owner: Any  # int32 [BODIES]: -1 if neutral or absent
    ships: Any  # int32 [BODIES]
    comet_path: Any  # float [COMET_PATH, 2]
    comet_start: Any  # int32
    comet_length: Any  # int32
    fleets: Any  # float [capacity, 3]: x, y, angle
    cargo: Any  # int32 [capacity, 2]: owner, ships
    flying: Any  # int32 [SEATS]: ships in flight


def field(record: Any, name: str, default: Any = None) -> Any:
    """Kaggle's records come as dicts or as objects with attributes."""
    value = record.get(name) if isinstance(record, Mapping) else getattr(record, name, None)
    return default if value is None else value


def parse(observation: Any, configuration: Any = None, capacity: int = FLEETS) -> ParsedObservation:
    """Without a `configuration`, the rules are the ladder's."""
    group = next(iter(field(observation, "comets", ())), None)
    listed = {row[0]: row for row in field(observation, "planets")}
    comets = _table([listed.pop(number) for number in field(group, "planet_ids", ())])
    planets = _table(list(listed.values()))
    at_start = {row[0]: row for row in field(observation, "initial_planets")}
    offset = _table([at_start[number] for number in listed])[:, 2:4] - CENTRE
    orbits = np.hypot(*offset.T) + planets[:, 4] < ORBIT_LIMIT
    bodies = np.concatenate([pad(planets, PLANETS, -1), pad(comets, BODIES - PLANETS, -1)])
    path = np.array(field(group, "paths", [[]])[0], float).reshape(-1, 2) - CENTRE

    fleets = _table(field(observation, "fleets", ()))
    flying = np.bincount(fleets[:, 1].astype(int), fleets[:, 6], SEATS)
    player = field(observation, "player")
    spin = field(observation, "angular_velocity")
    last_seat = max(player, planets[:, 1].max(), fleets[:, 1].max(initial=0))
    fleets = fleets[np.argsort(-fleets[:, 6], kind="stable")[:capacity]]

    episode_steps = field(configuration, "episodeSteps", 500)
    if (step := field(observation, "step")) is None:
        # Replays give the step to seat 0 only. How far the orbits have turned tells it too.
        body = orbits.argmax()
        turned = complex(*offset[body]) * np.exp(1j * spin * np.arange(episode_steps))
        turns = int(np.abs(turned - complex(*planets[body, 2:4] - CENTRE)).argmin())
        # Nothing moves in the first turn, but the homes change from their ten ships.
        untouched = not len(fleets) and (planets[planets[:, 1] >= 0, 5] == 10).all()
        step = 0 if turns == 0 and untouched else turns + 1
    return ParsedObservation(
        episode_steps=np.int32(episode_steps),
        ship_speed=np.float64(field(configuration, "shipSpeed", 6)),
        step=np.int32(step),
        player=np.int32(player),
        players=np.int32(4 if last_seat > 1 else 2),
        spin=np.float64(spin),
        offset=pad(offset, PLANETS),
        radius=pad(planets[:, 4], PLANETS),
        orbits=pad(orbits, PLANETS),
        production=pad(planets[:, 6], PLANETS).astype(np.int32),
        ids=bodies[:, 0].astype(np.int32),
        owner=bodies[:, 1].astype(np.int32),
        ships=bodies[:, 5].clip(0).astype(np.int32),
        comet_path=pad(path, COMET_PATH),
        comet_start=np.int32(step - field(group, "path_index", step)),
        comet_length=np.int32(len(path)),
        fleets=pad(fleets[:, 2:5] - [CENTRE, CENTRE, 0], capacity),
        cargo=pad(fleets[:, [1, 6]], capacity).astype(np.int32),
        flying=flying.astype(np.int32),
    )


def _table(rows: Any) -> np.ndarray:
    """Planets and fleets both have seven columns."""
    return np.array(rows, float).reshape(-1, 7)


def pad(array: np.ndarray, rows: int, value: int = 0) -> np.ndarray:
    padded = np.full((rows, *array.shape[1:]), value, array.dtype)
    padded[: len(array)] = array
    return padded
