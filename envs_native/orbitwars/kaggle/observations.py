"""From a board on the host to the observation that Kaggle would give."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from envs_native.orbitwars import maps
from envs_native.orbitwars.constants import CENTRE, COMET_STEPS, NOWHERE, PLANETS
from envs_native.orbitwars.maps import PlanetMap
from envs_native.orbitwars.rules import Board


class Launch(NamedTuple):
    """What Kaggle tells of a fleet, and the rules do not keep."""

    fleet: int  # Its id.
    angle: float
    planet: Any  # The id of its source.


class Scene(NamedTuple):
    """One game, in NumPy arrays."""

    level: PlanetMap  # Only `offset`, `ships`, `spin` and `comets` are read.
    board: Board
    positions: np.ndarray  # [BODIES, 2], on Kaggle's axes
    bodies: list[int]  # Our index for each planet id.
    launches: Mapping[int, Launch]  # By row of the table of fleets.
    next_fleet: int

    @property
    def rows(self) -> np.ndarray:
        """Of the fleets in flight."""
        return np.flatnonzero(self.board.fleets.until >= self.board.step)

    def observation(self, player: int) -> dict[str, Any]:
        """A new dict."""
        board, level = self.board, self.level
        planets, initial = [], []
        for planet, body in enumerate(self.bodies):
            owner, ships = int(board.owner[body]), int(board.ships[body])
            radius, production = float(board.sky.radius[body]), int(board.production[body])
            x, y = self.positions[body].tolist()
            planets.append([planet, owner, x, y, radius, ships, production])
            if body < PLANETS:
                x, y = (level.offset[body] + CENTRE).tolist()
                ships = int(level.ships[body])
            else:
                x = y = NOWHERE
                ships = int(level.comets.ships[self._spawn()])
            initial.append([planet, -1, x, y, radius, ships, production])
        comet_ids = [planet for planet, body in enumerate(self.bodies) if body >= PLANETS]
        return {
            "step": int(board.step),
            "player": player,
            "remainingOverageTime": 60,
            "angular_velocity": float(level.spin),
            "planets": planets,
            "initial_planets": initial,
            "fleets": self._fleets(),
            "next_fleet_id": self.next_fleet,
            "comets": [self._comet_group(comet_ids)] if comet_ids else [],
            "comet_planet_ids": comet_ids,
        }

    def _spawn(self) -> int:
        return COMET_STEPS.index(self.board.sky.comet_start)

    def _comet_group(self, ids: list[int]) -> dict[str, Any]:
        path = self.level.comets.path[self._spawn(), : self.board.sky.comet_length] @ [1, 1j]
        paths = maps.QUARTERS[:, None] * path
        return {
            "planet_ids": list(ids),
            "paths": (np.stack([paths.real, paths.imag], axis=-1) + CENTRE).tolist(),
            "path_index": int(self.board.step - self.board.sky.comet_start),
        }

    def _fleets(self) -> list[list[Any]]:
        fleets, rows = self.board.fleets, self.rows
        x, y, vx, vy = (part[rows] for part in fleets.course)
        age = self.board.step - fleets.born[rows]
        columns = (
            CENTRE + x + age * vx,
            CENTRE + y + age * vy,
            fleets.owner[rows],
            fleets.ships[rows],
        )
        launches = [self.launches[row] for row in rows.tolist()]
        listed = zip(launches, *(column.tolist() for column in columns), strict=True)
        return sorted(
            [fleet, owner, x, y, angle, planet, ships]
            for (fleet, angle, planet), x, y, owner, ships in listed
        )
