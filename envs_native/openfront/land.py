"""Who holds the cells of one game, and how fronts move through them.

Two players can share a cell, so tiles are counted exactly while a front crosses it. Each cell
works out which attack is on it, and each attack sums its cells in a table [attacker, target]. So
a pass costs the same however many attacks there are.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from . import formulas
from .maps import Terrain

# Fitted to the engine's fronts: see docs/openfront.md.
RAGGED = 1.25  # A real front touches so many times the tiles of a smooth one.
CORNER = 0.5  # Further weight for a cell with the attacker on another side.
CLIMB = 0.5  # A front takes lower ground first: the log of the ratio per class of terrain.


class Land(NamedTuple):
    """[rows, columns]"""

    owner: jax.Array  # int32: a row
    rival: jax.Array  # int32: who holds the part that is `taken`, or else the owner
    taken: jax.Array  # float32: tiles


class Fronts(NamedTuple):
    """By cell, [rows, columns], and then by attack, [N, N]."""

    attacker: jax.Array  # The owner where there is none.
    weight: jax.Array  # The cell's claim on what the attack takes.
    weights: jax.Array
    frontier: jax.Array  # Tiles that touch the attacker.
    toll: jax.Array  # Means of `formulas.resistance`.
    drag: jax.Array


def around(values: jax.Array) -> list[jax.Array]:
    """The value of the cell to the east, south, west and north of each, or 0."""
    wide = jnp.pad(values, 1)
    return [wide[1:-1, 2:], wide[2:, 1:-1], wide[1:-1, :-2], wide[:-2, 1:-1]]


def edges(terrain: Terrain) -> list[jax.Array]:
    """Tile pairs across each of those sides."""
    return [terrain.east, terrain.south, around(terrain.east)[2], around(terrain.south)[3]]


def tally(count: int, one: jax.Array, other: jax.Array, where: jax.Array, *values: jax.Array):  # type: ignore[no-untyped-def]
    """Sum each of `values` over the cells `where`, into a table [one, other]."""
    index = jnp.where(where, one * count + other, count**2).ravel()
    rows = jnp.stack([value.astype(jnp.float32).ravel() for value in values], axis=-1)
    sums = jnp.zeros((count**2, len(values)), jnp.float32)
    sums = sums.at[index].add(rows, mode="drop", wrap_negative_indices=False)
    return tuple(sums.T.reshape(-1, count, count))


def look_up(table: jax.Array, one: jax.Array, other: jax.Array | int = 0) -> jax.Array:
    index = one * (table.size // len(table)) + other
    return table.ravel().at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def survey(
    land: Land, terrain: Terrain, attacks: jax.Array, guards: jax.Array
) -> tuple[Land, Fronts]:
    """Find the fronts of `attacks` (bool [N, N]). `guards` names who has a post near each cell."""
    size, sides = terrain.land.astype(jnp.float32), edges(terrain)
    # An attack only ever eats into the owner's part, so the part under attack becomes that.
    turn = look_up(attacks, land.owner, land.rival)
    for other, edge in zip(around(land.owner), sides, strict=True):
        turn |= (edge > 0) & look_up(attacks, other, land.rival)
    turn &= land.taken > 0
    owner, rival = jnp.where(turn, land.rival, land.owner), jnp.where(turn, land.owner, land.rival)
    land = Land(owner, rival, jnp.where(turn, size - land.taken, land.taken))

    attacker = jnp.where(look_up(attacks, rival, owner), rival, owner)
    for other, edge in zip(around(owner), sides, strict=True):
        joins = (attacker == owner) & (edge > 0) & look_up(attacks, other, owner)
        attacker = jnp.where(joins, other, attacker)
    touching = [edge * (o == attacker) for o, edge in zip(around(owner), sides, strict=True)]
    contact = sum(touching).astype(jnp.float32)  # type: ignore[union-attr, attr-defined]
    width = jnp.sqrt(size)
    height = terrain.height / jnp.maximum(size, 1)
    weight = (width + CORNER * jnp.maximum(contact - width, 0)) * jnp.exp(-CLIMB * height)
    toll, drag = formulas.resistance(height, (guards == owner) & (owner > 0))
    values = weight, width, weight * toll, weight * drag
    weights, frontier, toll, drag = tally(len(attacks), attacker, owner, attacker != owner, *values)
    share = 1 / jnp.maximum(weights, 1e-6)
    return land, Fronts(attacker, weight, weights, RAGGED * frontier, toll * share, drag * share)


def advance(
    land: Land, terrain: Terrain, fronts: Fronts, due: jax.Array, salt: jax.Array
) -> tuple[Land, jax.Array]:
    """Hand over up to `due` tiles [N, N]. Also returns how many did change hands."""
    owner, rival, taken = land
    attacker, left = fronts.attacker, terrain.land - taken
    gain = fronts.weight * look_up(due / jnp.maximum(fronts.weights, 1e-6), attacker, owner)
    # A cell has no room for a third player, who gets the owner's part all at once or not at all.
    third = (taken > 0) & (rival != attacker)
    dice = jnp.arange(taken.size, dtype=jnp.uint32).reshape(taken.shape) + salt.astype(jnp.uint32)
    lucky = (dice * jnp.uint32(2654435761)).astype(jnp.float32) * 2**-32 * left < gain
    gain = jnp.where(third, left * lucky, jnp.minimum(gain, left))
    moved = gain > 0
    falls = moved & (gain > left - 1e-3)
    after = Land(
        jnp.where(falls, jnp.where(third, rival, attacker), owner),
        jnp.where(moved, attacker, rival),
        jnp.where(falls, third * left, taken + gain),
    )
    return after, tally(len(due), attacker, owner, moved, gain)[0]


def hand_over(land: Land, owner: jax.Array, rival: jax.Array) -> Land:
    return Land(owner, rival, land.taken * (owner != rival))


def holdings(land: Land, terrain: Terrain, count: int) -> jax.Array:
    """[N]: each row's tiles, but for row 0's."""
    held = (land.owner > 0) | (land.rival > 0)
    own, taken = tally(count, land.owner, land.rival, held, terrain.land - land.taken, land.taken)
    return (own.sum(axis=1) + taken.sum(axis=0)).at[0].set(0)


def borders(land: Land, terrain: Terrain, count: int) -> jax.Array:
    """[N, N]: the tile edges between two rows."""
    shared = land.taken > 0
    total = tally(count, land.owner, land.rival, shared, jnp.sqrt(terrain.land))[0]
    for other, rival, edge in zip(
        around(land.owner), around(land.rival), edges(terrain)[:2], strict=False
    ):
        # A shared cell has already counted the border that runs through it.
        apart = (edge > 0) & (other != land.owner) & (other != land.rival) & (rival != land.owner)
        total += tally(count, land.owner, other, apart, edge)[0]
    return total + total.T


def holder(land: Land, terrain: Terrain) -> jax.Array:
    """Who has the greater part of each cell."""
    return jnp.where(2 * land.taken > terrain.land, land.rival, land.owner)
