"""The nations' warships. A nation's newest one keeps to its station, and sinks boats near it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from envs_native.openfront import boats, coasts
from envs_native.openfront.boats import Boats
from envs_native.openfront.dice import Dice
from envs_native.openfront.formulas import PORT
from envs_native.openfront.situation import Situation
from envs_native.openfront.structures import Structures
from envs_native.openfront.terrain import Terrain

from .tempers import Temper

PATROLS = 50  # With a port and no warship, it buys one on one turn in so many,
ROAMING = 250  # for a station within so many tiles of that port, along each axis.
WARNING = 20  # It sends none against a boat that lands in fewer ticks,
GUARDED = 90  # nor to a shore within so many tiles of its station.
RANGE = 130  # Tiles.
SHELL_SPEED = 3  # Tiles a tick.


class Navy(NamedTuple):
    """By nation."""

    bought: jax.Array  # int32 [R]: warships, ever
    station: jax.Array  # int32 [R, 2]: x and y


def init_navy(nations: int) -> Navy:
    return Navy(jnp.zeros(nations, jnp.int32), jnp.zeros((nations, 2), jnp.int32))


def decide(
    seen: Situation,
    built: Structures,
    terrain: Terrain,
    temper: Temper,
    dice: Dice,
    *,
    rows: slice,
    navy: Navy,
    fleet: Boats,
    gold: jax.Array,
) -> tuple[Navy, jax.Array]:
    """The navy after this step's purchases, and what they cost [R]."""
    nations = jnp.arange(len(seen.kind))[rows, None]
    ports = (built.kind == PORT) & (built.ready <= seen.tick) & (built.owner == nations)
    port = ports.argmax(axis=1)
    offset = (ROAMING * (2 * dice.roll(len(port), 2) - 1)).astype(jnp.int32)
    waters = jnp.stack([built.x[port], built.y[port]], axis=1) + offset
    patrols = seen.due[rows] & (navy.bought == 0) & dice.one_in(PATROLS, len(port))

    fresh = (fleet.departs >= seen.tick - seen.ticks) & (fleet.arrives - fleet.departs >= WARNING)
    raids = ((fleet.troops > 0) & fresh).ravel() & (fleet.target.ravel() == nations)
    shore = jnp.stack(coasts.site(terrain.sea, fleet.berth.ravel()[raids.argmax(axis=1)]), axis=1)
    guarded = (navy.bought > 0) & (abs(shore - navy.station).sum(axis=1) < GUARDED)
    defends = raids.any(axis=1) & ~guarded & (dice.roll(len(port)) < temper.coast_guard)

    price = 250_000 * jnp.minimum(navy.bought + 1, 4)
    buys = (patrols | defends) & ports.any(axis=1) & (gold >= price)
    station = jnp.where(defends[:, None], shore, waters.clip(0, terrain.side))
    return Navy(navy.bought + buys, jnp.where(buys[:, None], station, navy.station)), buys * price


def sink(fleet: Boats, navy: Navy, seen: Situation, terrain: Terrain, rows: slice) -> Boats:
    """Sink each boat that a shell can reach before it lands. Allies' are spared."""
    x, y = boats.places(fleet, terrain.sea, seen.tick)
    station_x, station_y = navy.station.T[:, :, None, None]
    gap = jnp.sqrt(jnp.float32((x - station_x) ** 2 + (y - station_y) ** 2))
    reached = gap <= jnp.minimum(RANGE, SHELL_SPEED * (fleet.arrives - seen.tick))
    afloat = (navy.bought > 0) & seen.alive[rows]
    foes = afloat[:, None] & ~(seen.allied | jnp.eye(len(seen.kind), dtype=bool))[rows]
    return fleet._replace(troops=fleet.troops * ~(foes[..., None] & reached).any(axis=0))
