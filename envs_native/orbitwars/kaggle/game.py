"""The jitted rules behind Kaggle's formats."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from envs_native.orbitwars import flight, maps, rules
from envs_native.orbitwars.aim import Launches
from envs_native.orbitwars.constants import BODIES, CENTRE, PLANETS
from envs_native.orbitwars.maps import PlanetMap
from envs_native.orbitwars.rules import Board, FleetOrders, Rules

from .observations import Launch, Scene

Moves = list[list[Any]]  # Each is [planet id, angle, ships].
BlockedMoves = list[list[int]]  # Each is [planet id, its target's id, ships].

_step = jax.jit(rules.step, static_argnums=0)
_start = jax.jit(jax.vmap(rules.start, in_axes=(0, 0, None)), static_argnums=2)


@jax.jit(static_argnums=0)
def _summary(config: Rules, boards: Board) -> dict[str, Any]:
    board = jax.tree.map(lambda leaf: leaf[0], boards)
    return {
        "board": board._replace(arrivals=None),
        "positions": jnp.stack(flight.positions(board.sky, board.step), axis=1) + CENTRE,
        "present": flight.present(board.sky, board.step),
        "scores": rules.scores(board),
        "over": rules.over(config, board),
        "places": rules.places(board),
    }


class Game:
    """One game of Orbit Wars, equal to Kaggle's for the same seed and moves.

    `done` tells whether it has ended, and `rewards` then holds +1 or -1 for each player.
    `events` are those of the last turn, as a batch of one game.
    Geometry is float64 when JAX's x64 mode is on. The keywords are Kaggle's `episodeSteps`,
    `shipSpeed` and `cometSpeed`. The table of fleets grows as needed. A map may stand for the seed.
    """

    def __init__(
        self,
        seed: int | PlanetMap,
        players: int = 2,
        *,
        episode_steps: int = Rules.episode_steps,
        ship_speed: float = Rules.ship_speed,
        comet_speed: float = Rules.comet_speed,
    ) -> None:
        if players not in (2, 4):
            raise ValueError(f"Orbit Wars has 2 or 4 players, not {players}.")
        self.players = players
        self._rules = Rules(episode_steps, float(ship_speed), float(comet_speed))
        self._map = seed if isinstance(seed, PlanetMap) else maps.generate(int(seed), comet_speed)
        self.planet_count = int((self._map.radius > 0).sum())
        level = jax.tree.map(lambda leaf: jnp.asarray(leaf[None]), self._map)
        self._comets = level.comets
        self.boards = _start(level, np.array([players], np.int32), 512)  # A batch of one game.
        self._launches: dict[int, Launch] = {}  # By row of the table.
        self._next_fleet = 0
        self._refresh()

    def step(self, moves: Sequence[Moves | None]) -> None:
        """Play one turn, given a list of moves for each player. Illegal moves do nothing."""
        if self.done:
            raise ValueError("The game is over.")
        if len(moves) != self.players:
            raise ValueError(f"Expected a list of moves for each of {self.players} players.")
        orders, listed = self._orders(moves)
        self._make_room(len(listed))
        boards, events = _step(self._rules, self.boards, self._comets, orders)
        rows = np.asarray(events.row)[0]
        launched = [(int(rows[where]), *move) for where, *move in listed if rows[where] >= 0]
        for _, angle, planet in launched:  # Kaggle reads the angle of legal moves only.
            if heading(angle) is None:
                raise ValueError(f"Planet {planet} cannot launch at the angle {angle!r}.")
        self.boards = boards
        self.events = events
        for row, angle, planet in launched:
            self._launches[row] = Launch(self._next_fleet, float(angle), planet)
            self._next_fleet += 1
        self._refresh()

    def observation(self, player: int) -> dict[str, Any]:
        """Kaggle's observation, as a new dict."""
        if player not in range(self.players):
            raise ValueError(f"There is no player {player} in a game of {self.players}.")
        return self._scene.observation(player)

    def _refresh(self) -> None:
        seen = jax.device_get(_summary(self._rules, self.boards))
        board = seen["board"]  # On the host, and without the batch axis.
        self.bodies = np.flatnonzero(seen["present"]).tolist()  # Our index for each planet id.
        self._scene = Scene(
            self._map, board, seen["positions"], self.bodies, self._launches, self._next_fleet
        )
        self.done = bool(seen["over"]) and board.step.item() > 0
        self.scores = seen["scores"][: self.players]  # Each player's ships.
        places = seen["places"][: self.players]
        self.rewards = [(1 if place == 1 else -1) if self.done else 0 for place in places]

    def _orders(self, moves: Sequence[Moves | None]) -> tuple[FleetOrders, list[tuple[Any, ...]]]:
        """The moves as arrays, and where each one went, in the order that numbers the fleets."""
        rounds = [0] * BODIES
        listed, values = [], []
        for player, own in enumerate(moves):
            for move in own if isinstance(own, list) else []:
                if len(move) != 3 or move[0] not in range(len(self.bodies)):
                    continue
                body = self.bodies[int(move[0])]
                ships = min(max(int(move[2]), 0), 2**31 - 1)
                listed.append(((rounds[body], body), move[1], move[0]))
                values.append((player, heading(move[1]) or 0.0, ships))
                rounds[body] += 1
        table = np.zeros((3, 1, _bucket(max(rounds), 8), BODIES))
        for (where, _, _), value in zip(listed, values, strict=True):
            table[:, 0, *where] = value
        return FleetOrders(table[0].astype(np.int32), table[1], table[2].astype(np.int32)), listed

    def _make_room(self, launches: int) -> None:
        fleets = self.boards.fleets
        missing = _bucket(len(self._scene.rows) + launches, 512) - fleets.until.shape[1]
        if missing > 0:
            more = rules.no_fleets(missing)
            fleets = jax.tree.map(lambda old, new: jnp.append(old, new[None], axis=1), fleets, more)
            self.boards = self.boards._replace(fleets=fleets)


def kaggle_moves(orders: FleetOrders, players: int, planets: int) -> list[list[Moves]]:
    """Orders [turns, rounds, BODIES] by turn and player, in Python's own numbers."""
    moves: list[list[Moves]] = [[[] for _ in range(players)] for _ in orders.ships]
    for turn, row, body in np.argwhere((orders.ships > 0) & (orders.player >= 0)).tolist():
        player, angle, ships = (column[turn, row, body].item() for column in orders)
        moves[turn][player].append([_planet_id(body, planets), angle, ships])
    return moves


def kaggle_blocked(launches: Launches, players: int, planets: int) -> list[list[BlockedMoves]]:
    """Like `kaggle_moves`, for the launches that were called off."""
    target, ships = launches.blocked
    moves: list[list[BlockedMoves]] = [[[] for _ in range(players)] for _ in ships]
    for turn, body in np.argwhere(ships > 0).tolist():
        player = launches.orders.player[turn, 0, body]
        route = (_planet_id(end, planets) for end in (body, target[turn, body].item()))
        moves[turn][player].append([*route, ships[turn, body].item()])
    return moves


def _planet_id(body: int, planets: int) -> int:
    """Comets follow the planets."""
    return body if body < PLANETS else body - PLANETS + planets


def heading(angle: Any) -> float | None:
    """Reduce an angle, so that a huge one keeps its meaning in float32. None if it has none."""
    try:
        return math.atan2(math.sin(angle), math.cos(angle))
    except (TypeError, ValueError, OverflowError):
        return None


def _bucket(needed: int, size: int) -> int:
    """Sizes rise in large steps, because each new one is compiled."""
    while size < needed:
        size *= 4
    return size
