"""The boats of one game. Each carries troops to a berth, at a tile a tick."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import put, take_flat, tree_where

from . import coasts, land
from .charts import NO_ROUTE, Sea
from .coasts import Coasts
from .dice import Dice
from .land import Land
from .terrain import Terrain

FLEET = 3  # The most boats that a player has at sea.
SURVIVORS = 0.75  # The share of a boat's troops that gets home from its owner's own shore.


class Boats(NamedTuple):
    """int32 [N, FLEET]"""

    troops: jax.Array  # 0 in an empty place
    target: jax.Array  # The row that held its berth when it left. Its owner, once it is recalled.
    origin: jax.Array  # A berth
    berth: jax.Array
    departs: jax.Array  # A tick
    arrives: jax.Array


class Sailings(NamedTuple):
    """Boats that are about to leave, one for each of some rows, int32 [K]."""

    row: jax.Array
    troops: jax.Array  # 0 for none
    berth: jax.Array
    ticks: jax.Array  # Of the voyage, or NO_ROUTE


def init_boats(count: int) -> Boats:
    return Boats(*jnp.zeros((len(Boats._fields), count, FLEET), jnp.int32))


def spare(boats: Boats) -> jax.Array:
    """bool [N]: the row may send another."""
    return (boats.troops == 0).any(axis=1)


def cargo(boats: Boats) -> jax.Array:
    """float32 [N, N]: the troops at sea, by their owner and their target."""
    bound = boats.target[..., None] == jnp.arange(len(boats.troops))
    return (bound * boats.troops[..., None]).sum(axis=1).astype(jnp.float32)


def places(boats: Boats, sea: Sea, tick: jax.Array) -> tuple[jax.Array, ...]:
    """The x and y of each, as if it sailed in a straight line."""
    done = ((tick - boats.departs) / jnp.maximum(boats.arrives - boats.departs, 1)).clip(0, 1)
    ends = zip(coasts.site(sea, boats.origin), coasts.site(sea, boats.berth), strict=True)
    return tuple((start + done * (end - start)).astype(jnp.int32) for start, end in ends)


def embark(
    boats: Boats, new: Sailings, shores: Coasts, sea: Sea, tick: jax.Array
) -> tuple[Boats, jax.Array]:
    """Launch those that have a route and a place. Also returns the troops that left, int32 [N]."""
    empty = boats.troops[new.row] == 0
    leaves = (new.troops > 0) & (new.ticks < NO_ROUTE) & empty.any(axis=1)

    def origin(row: jax.Array, berth: jax.Array) -> jax.Array:
        gap = sea.distance[coasts.harbour_of(berth)]
        return jnp.where(coasts.harbours(shores, row), gap, NO_ROUTE).argmin().astype(jnp.int32)

    launched = Boats(
        troops=new.troops,
        target=take_flat(shores.holder, new.berth),
        origin=jax.vmap(origin)(new.row, new.berth),
        berth=new.berth,
        departs=jnp.full_like(new.row, tick),
        arrives=tick + new.ticks,
    )
    place = jnp.where(leaves, FLEET * new.row + empty.argmax(axis=1), boats.troops.size)
    after = jax.tree.map(lambda old, value: put(old, place, value), boats, launched)
    return after, (after.troops - boats.troops).sum(axis=1, dtype=jnp.int32)


def recall(boats: Boats, recalled: jax.Array, tick: jax.Array) -> Boats:
    """Turn the `recalled` [N, FLEET] round. They take as long back as they have been out."""
    owner = jnp.indices(recalled.shape, jnp.int32)[0]
    out = tick - boats.departs
    back = boats._replace(
        target=owner,
        origin=boats.berth,
        berth=boats.origin,
        departs=tick + out - (boats.arrives - boats.departs),
        arrives=tick + out,
    )
    return tree_where(recalled & (boats.target != owner), back, boats)


class Landings(NamedTuple):
    boats: Boats  # Those that are still at sea.
    land: Land  # With a tile for each beachhead.
    attacks: jax.Array  # float32 [N, N]: the troops that attack from one
    home: jax.Array  # int32 [N]: the troops that go home


def disembark(
    boats: Boats,
    held: Land,
    terrain: Terrain,
    dice: Dice,
    *,
    hostile: jax.Array,
    tick: jax.Array,
    most: int,
) -> Landings:
    """Land up to `most` of the boats that arrive by `tick`. The others wait.

    Troops attack if their berth is still their target's, and that is `hostile` [N, N].
    """
    count = len(boats.troops)
    place, due = dice.pick(((boats.troops > 0) & (boats.arrives <= tick)).ravel(), most)
    row = place // FLEET
    troops, target, berth = (
        each.ravel()[place] for each in (boats.troops, boats.target, boats.berth)
    )
    x, y = coasts.site(terrain.sea, berth)
    owner, rival, taken, tiles = (
        land.at(plane, terrain.cell, x, y) for plane in (*held, terrain.land)
    )
    holder = jnp.where(2 * taken > tiles, rival, owner)
    attacks = due & (holder == target) & hostile[row, target]
    # Its foothold takes the place of a third player's part of the cell.
    lacks = attacks & (owner != row) & (rival != row)
    cell = jnp.where(lacks, land.square_of(held.owner, terrain.cell, x, y), held.owner.size)
    foothold = Land(holder, row, jnp.minimum(1.0, tiles / 4))
    kept = jnp.where((holder == row) | (target == row), SURVIVORS * troops, troops)
    table = jnp.zeros((count, count), jnp.float32)
    return Landings(
        boats=boats._replace(troops=put(boats.troops, place, troops * ~due)),
        land=jax.tree.map(lambda plane, value: put(plane, cell, value), held, foothold),
        attacks=table.at[row, target].add(jnp.float32(attacks * troops)),
        home=jnp.zeros(count, jnp.int32).at[row].add((kept * (due & ~attacks)).astype(jnp.int32)),
    )
