"""Who holds the cells of one game, and how fronts move through them.

Two players can share a cell, so tiles are counted exactly while a front crosses it. Each cell
works out which attack is on it, and each attack sums its cells in a table [attacker, target]. So
a pass costs the same however many attacks there are.
"""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.runtime.ops import barrier, frame, sum_by, take_flat, tree_where

from . import formulas
from .terrain import Terrain

# The engine queues a front's tiles, and a front is as fast as their wait is short. These are
# fitted to its games, with `python -m benchmarks.scenarios`.
CLIMB = 3.6  # Further ticks of waiting for each class of terrain.
CORNER = 0.55  # The share of its wait that a corner of the front saves.
KINK = 6.0  # The most ticks of a wait that CORNER applies to.
SHORTEST = 0.4  # The least wait, in ticks.
RAGGED = 1.2  # A real front touches so many times the tiles of a smooth one.


class Land(NamedTuple):
    """[rows, columns]"""

    owner: jax.Array  # A row: int32, or within a step `narrow`
    rival: jax.Array  # The row that holds the `taken` part, or else the owner
    taken: jax.Array  # float32: tiles


class Fronts(NamedTuple):
    """The first three fields are by cell, [rows, columns]. The others are by attack, [N, N]."""

    attacker: jax.Array  # The row that attacks the cell, or else its owner.
    wait: jax.Array  # `armies.waits` of the attack on the cell.
    weight: jax.Array  # The cell's claim on what the attack takes.
    weights: jax.Array  # The sum of its cells' `weight`.
    frontier: jax.Array  # Tiles that touch the attacker.
    height: jax.Array  # The mean class of the terrain that it takes.
    toll: jax.Array  # The mean cost of that terrain: see `formulas.resistance`.
    drag: jax.Array  # The mean slowness of that terrain.


def narrow(land: Land, count: int) -> Land:
    """With its `count` rows in the fewest unsigned bytes, as the passes over it need them."""
    dtype = np.min_scalar_type(count - 1)
    return barrier(Land(land.owner.astype(dtype), land.rival.astype(dtype), land.taken))


def widen(land: Land) -> Land:
    return Land(land.owner.astype(jnp.int32), land.rival.astype(jnp.int32), land.taken)


def by_block(cells: jax.Array) -> jax.Array:
    """Sums over the cells of each block."""
    return sum(cells[i::2, j::2].astype(jnp.int32) for i in range(2) for j in range(2))  # type: ignore[return-value]


def around(values: jax.Array) -> list[jax.Array]:
    """The value of the cell to the east, south, west and north of each, or 0."""
    wide = frame(values)
    return [wide[1:-1, 2:], wide[2:, 1:-1], wide[1:-1, :-2], wide[:-2, 1:-1]]


def edges(terrain: Terrain) -> list[jax.Array]:
    """Tile pairs across each cell's east, south, west and north side."""
    return [terrain.east, terrain.south, around(terrain.east)[2], around(terrain.south)[3]]


def tally(
    count: int, one: jax.Array, other: jax.Array, where: jax.Array, *values: jax.Array
) -> tuple[jax.Array, ...]:
    """Sum each of `values` over the cells `where`, into a table [one, other]."""
    index = barrier(jnp.where(where, one.astype(jnp.int32) * count + other, count**2))
    columns = barrier([value.astype(jnp.float32) for value in values])
    sums = sum_by(index.ravel(), jnp.stack(columns, -1).reshape(index.size, -1), count**2)
    return tuple(barrier(sums.T).reshape(-1, count, count))


def look_up(table: jax.Array, one: jax.Array, other: jax.Array | int = 0) -> jax.Array:
    return take_flat(barrier(table), one.astype(jnp.int32) * (table.size // len(table)) + other)


def neighbours(owner: jax.Array, terrain: Terrain) -> tuple[jax.Array, jax.Array]:
    """The lowest and the highest other player next to each cell, or 0. `owner` is `narrow`."""
    sides = zip(around(owner), edges(terrain), strict=True)
    others = [jnp.where((edge > 0) & (other != owner), other, 0) for other, edge in sides]
    lowest = reduce(jnp.minimum, [other - 1 for other in others]) + 1  # 0 wraps around.
    return barrier((lowest, reduce(jnp.maximum, others)))


def swap_parts(land: Land, terrain: Terrain, where: jax.Array) -> Land:
    """An attack only eats into the owner's part of a cell. Make that the other part."""
    where = barrier(where & (land.taken > 0))
    return barrier(tree_where(where, Land(land.rival, land.owner, terrain.land - land.taken), land))


def expose(land: Land, terrain: Terrain, attacks: jax.Array) -> Land:
    """Let attacks reach what their target holds of a third player's cells."""
    hunted = [look_up(attacks, other, land.rival) for other in neighbours(land.owner, terrain)]
    return swap_parts(land, terrain, hunted[0] | hunted[1])


def find_fronts(
    land: Land, terrain: Terrain, waits: jax.Array, guards: jax.Array
) -> tuple[Land, Fronts]:
    """Find the fronts of the attacks whose `waits` [N, N] are above 0: see `armies.waits`.

    `guards` names who has a post near each cell.
    """
    contest = look_up(waits - waits.T, land.rival, land.owner)
    land = swap_parts(land, terrain, contest < 0)
    owner = attacker = land.owner
    wait = 0 * contest
    for other in neighbours(owner, terrain):
        theirs = look_up(waits, other, owner)
        attacker, wait = tree_where(theirs > 0, (other, theirs), (attacker, wait))
    attacker, wait = barrier(tree_where(contest != 0, (land.rival, abs(contest)), (attacker, wait)))

    sides = [(e > 0) & (o == attacker) for o, e in zip(around(owner), edges(terrain), strict=True)]
    weight = barrier(_weight(terrain, wait, sides))
    guarded = (guards == owner) & (owner > 0)
    values = jnp.sqrt(terrain.land), weight, weight * mean_height(terrain), weight * guarded
    frontier, weights, *sums = tally(len(waits), attacker, owner, attacker != owner, *values)
    height, guarded = (total / jnp.maximum(weights, 1e-6) for total in sums)
    plain, fortified = (formulas.resistance(height, post) for post in (False, True))
    toll, drag = (a + guarded * (b - a) for a, b in zip(plain, fortified, strict=True))
    return land, Fronts(attacker, wait, weight, weights, RAGGED * frontier, height, toll, drag)


def mean_height(terrain: Terrain) -> jax.Array:
    return terrain.height / jnp.maximum(terrain.land, 1)


def _weight(terrain: Terrain, wait: jax.Array, sides: list[jax.Array]) -> jax.Array:
    """The tiles that a cell would lose in a tick, with the attacker on these `sides`."""
    corner = (sides[0] | sides[2]) & (sides[1] | sides[3])
    wait -= CLIMB * (3 - mean_height(terrain))
    wait -= CORNER * corner * jnp.minimum(wait, KINK)
    return jnp.sqrt(terrain.land) / jnp.maximum(wait, SHORTEST)


def advance(
    land: Land, terrain: Terrain, fronts: Fronts, due: jax.Array, salt: jax.Array
) -> tuple[Land, jax.Array]:
    """Hand over about `due` tiles [N, N]. Also returns how many did change hands."""
    owner, rival, taken = land
    left = terrain.land - land.taken
    time = look_up(due / jnp.maximum(fronts.weights, 1e-6), fronts.attacker, owner)
    attacker, claim = _spill(land, terrain, fronts, time)
    # A cell has no room for a third player, who gets the owner's part all at once or not at all.
    third = barrier((taken > 0) & (rival != attacker))
    y, x = jnp.indices(taken.shape, jnp.int32)
    noise = (97 * y + x + salt) * 40503 & 0xFFFF
    lucky = noise * left < claim * 2**16
    gain = barrier(jnp.where(third, left * lucky, jnp.minimum(claim, left)))
    moved = barrier(gain > 0)
    falls = barrier(moved & (gain > left - 1e-3))
    after = Land(
        jnp.where(falls, jnp.where(third, rival, attacker), owner),
        jnp.where(moved, attacker, rival),
        jnp.where(falls, third * left, taken + gain),
    )
    return barrier(after), tally(len(due), attacker, owner, moved, gain)[0]


def _spill(land: Land, terrain: Terrain, fronts: Fronts, time: jax.Array) -> tuple[jax.Array, ...]:
    """Each cell's attacker and claim, if one that falls early passes on the rest of its `time`."""
    plain = (land.taken == 0) | (land.rival == fronts.attacker)
    spare = barrier(plain * (time - (terrain.land - land.taken) / jnp.maximum(fronts.weight, 1e-6)))
    # A bit for each side on which a cell of the same owner has time to spare.
    joined = zip(edges(terrain), around(land.owner), around(spare > 0), strict=True)
    sides = [(edge > 0) & (other == land.owner) & offers for edge, other, offers in joined]
    bits = sum(side.astype(jnp.uint8) << place for place, side in enumerate(sides))
    bits = barrier(bits * (fronts.attacker == land.owner)).astype(jnp.int32)
    sides = [bits >> place & 1 > 0 for place in range(len(sides))]
    offers = [jnp.where(side, offer, 0) for side, offer in zip(sides, around(spare), strict=True)]
    most = offers[0]
    source = jnp.where(sides[0], 0, -1)
    for place, offer in enumerate(offers[1:], 1):
        source = jnp.where(offer > most, place, source)
        most = jnp.where(offer > most, offer, most)
    source = barrier(source)

    def passed_on(values: jax.Array) -> jax.Array:
        for place, theirs in enumerate(around(values)):
            values = jnp.where(source == place, theirs, values)
        return values

    behind = most * _weight(terrain, passed_on(fronts.wait), sides)
    claim = jnp.where(fronts.attacker != land.owner, time * fronts.weight, behind)
    return barrier((passed_on(fronts.attacker), claim))


def hand_over(land: Land, owner: jax.Array, rival: jax.Array) -> Land:
    return Land(owner, rival, land.taken * (owner != rival))


def holdings(land: Land, terrain: Terrain, count: int) -> jax.Array:
    """[N]: each row's tiles, but for row 0's."""
    held = (land.owner > 0) | (land.rival > 0)
    own, taken = tally(count, land.owner, land.rival, held, terrain.land - land.taken, land.taken)
    return (own.sum(axis=1) + taken.sum(axis=0)).at[0].set(0)


def borders(land: Land, terrain: Terrain, count: int) -> jax.Array:
    """[N, N]: the tile edges between two rows."""
    # The border that runs through a shared cell, and then those on its east and south.
    kinds = [(land.rival, land.taken > 0, jnp.sqrt(terrain.land))]
    for other, rival, edge in zip(
        around(land.owner), around(land.rival), edges(terrain)[:2], strict=False
    ):
        apart = (edge > 0) & (other != land.owner) & (other != land.rival) & (rival != land.owner)
        kinds.append((other, apart, edge.astype(jnp.float32)))
    others, where, lengths = (jnp.stack(barrier(part)) for part in zip(*kinds, strict=True))
    (total,) = tally(count, land.owner, *barrier((others, where, lengths)))
    return total + total.T


def holder(land: Land, terrain: Terrain) -> jax.Array:
    """Who has the greater part of each cell."""
    return jnp.where(2 * land.taken > terrain.land, land.rival, land.owner)


def square_of(plane: jax.Array, side: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    """The flat index of each tile's square, in a plane whose squares have `side` tiles.

    A tile beyond the plane gets the nearest square.
    """
    # A CPU divides floats a vector at a time, and integers one by one.
    column, row = (((jnp.float32(place) + 0.5) / side).astype(jnp.int32) for place in (x, y))
    rows, columns = plane.shape
    return row.clip(0, rows - 1) * columns + column.clip(0, columns - 1)


def at(plane: jax.Array, side: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    return take_flat(plane, square_of(plane, side, x, y))


def by_middle(cells: jax.Array) -> jax.Array:
    """The cell that holds the middle of each block."""
    return cells[1::2, 1::2]


def middles(terrain: Terrain) -> tuple[jax.Array, jax.Array]:
    """The x and the y of the middle of each block."""
    y, x = terrain.block * jnp.indices(by_middle(terrain.land).shape, jnp.int32) + terrain.cell
    return x, y
