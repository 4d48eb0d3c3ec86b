"""The map of an episode that has no seed, read off its observations."""

from typing import Any

import numpy as np

from envs_native.orbitwars.constants import CENTRE, COMET_PATH, COMET_STEPS, ORBIT_LIMIT, PLANETS
from envs_native.orbitwars.maps import Comets, PlanetMap
from envs_native.orbitwars.standalone.observation import pad
from rtsjax.base.errors import UserError

from .episodes import Episode


def recorded_map(episode: Episode) -> PlanetMap:
    """Comets that were due after the record's last step are left out."""
    seen = [seats[0]["observation"] for seats in episode.steps]
    try:
        return _map(seen[0], _comets(seen))
    except KeyError as error:
        flaw = f"lack {error}"
    except (IndexError, TypeError, ValueError, OverflowError):
        flaw = "do not show one from step 0 on"
    raise UserError(
        f"{episode.path} has no seed to rebuild its map from, and its observations {flaw}. "
        "It can only be viewed, without an agent."
    )


def _map(first: dict[str, Any], comets: Comets) -> PlanetMap:
    planets = np.array(first["planets"], float)
    _, owner, x, y, radius, ships, production = pad(planets, PLANETS).T
    home = int(np.flatnonzero(owner[: len(planets)] == 0)[0])
    if "initial_planets" in first:  # Only these tell the garrisons that the homes replaced.
        ships = pad(np.array(first["initial_planets"], float), PLANETS)[:, 5]
    offset = (np.stack([x, y], axis=1) - CENTRE) * (radius > 0)[:, None]
    return PlanetMap(
        offset=offset,
        radius=radius,
        orbits=(np.hypot(*offset.T) + radius < ORBIT_LIMIT) & (radius > 0),
        production=production.astype(np.int32),
        ships=ships.astype(np.int32),
        spin=np.float64(float(first["angular_velocity"])),
        home=np.int32(home),
        comets=comets,
    )


def _comets(seen: list[dict[str, Any]]) -> Comets:
    """A comet cannot be hit in its first turn, so it still has the garrison that it came with."""
    path = np.zeros((len(COMET_STEPS), COMET_PATH, 2))
    length = np.zeros(len(COMET_STEPS), np.int32)
    ships = np.zeros(len(COMET_STEPS), np.int32)
    for spawn, step in enumerate(COMET_STEPS):
        if step < len(seen) and seen[step]["comets"]:
            points = np.array(seen[step]["comets"][0]["paths"][0], float) - CENTRE
            path[spawn] = pad(points, COMET_PATH)
            length[spawn] = len(points)
            ships[spawn] = seen[step]["planets"][-1][5]
    return Comets(path, length, ships)
