"""What a replay keeps of each state. Stored files hold these fields, so their meanings stay."""

from typing import Any, NamedTuple

import jax.numpy as jnp

from envs_native.openfront import boats, coasts
from envs_native.openfront.board import WarBoard
from envs_native.openfront.scene import UNITS, Scene, SeatOrders
from envs_native.openfront.terrain import Terrain

UNIT_COLUMNS = ("kind", "row", "x", "y", "goal_x", "goal_y", "level", "troops")


class Moment(NamedTuple):
    """Integers, with the axes and the meanings of a `Scene`'s. In a replay, states lead."""

    turn: Any  # The spawn phase takes one, and then each tick does.
    winner: Any
    land: Any
    owner: Any
    tiles: Any
    troops: Any
    gold: Any
    home: Any
    sent: Any
    received: Any
    sailing: Any
    landing: Any
    expiry: Any
    units: Any  # [U, len(UNIT_COLUMNS)]: those of all players. An empty place has only zeros.


class Moves(NamedTuple):
    """What `OpenFront.moves` gives for one step."""

    seed: Any
    kind: Any  # As in a `Scene`.
    orders: SeatOrders
    moment: Moment  # The one that the orders led to.


def moment_of(scene: Scene, board: WarBoard, terrain: Terrain) -> Moment:
    shown = {name: getattr(scene, name) for name in Moment._fields if name in Scene._fields}
    return Moment(
        turn=scene.tick + ~scene.spawning,
        units=_units(board, terrain),
        **{name: values.astype(jnp.int32) for name, values in shown.items()},
    )._replace(owner=scene.owner)


def _units(board: WarBoard, terrain: Terrain) -> Any:
    """A scene has only the few that a seat is shown."""
    built, fleet = board.built, board.boats
    level = built.level * (built.ready <= board.tick)
    ashore = built.kind, built.owner, built.x, built.y, built.x, built.y, level, 0
    owner = jnp.arange(len(fleet.troops))[:, None]
    place = boats.places(fleet, terrain.sea, board.tick)
    goal = coasts.site(terrain.sea, fleet.berth)
    at_sea = UNITS.index("Transport"), owner, *place, *goal, 1, fleet.troops
    tables = [_table(ashore, used=built.kind > 0), _table(at_sea, used=fleet.troops > 0)]
    return jnp.concatenate(tables).astype(jnp.int32)


def _table(columns: tuple, used: Any) -> Any:
    return jnp.stack([(used * column).ravel() for column in columns], axis=-1)
