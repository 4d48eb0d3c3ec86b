"""Land that is shut in by other players changes hands for free."""

from functools import reduce

import jax
import jax.numpy as jnp
from jax import lax

from rtsjax.runtime.ops import barrier, settle

from .armies import Armies
from .land import Land, around, edges, hand_over, look_up, tally
from .terrain import Terrain

WORD = 32
STRIDES = (1, 2, 4, 8)  # A flood spreads by each in turn, along the rows and then the columns.
SPREADS = 12  # Nearly every flood has ended after so many. If not, nothing is annexed yet.


def annex(
    land: Land, terrain: Terrain, armies: Armies, borders: jax.Array, allied: jax.Array
) -> tuple[Land, jax.Array]:
    """Take the regions that reach no shore and no free land. Also returns who took each row's.

    Where they are most of a player's land, they fall only to a sole neighbour. No ally takes any.
    """
    tiles, attacks = armies.tiles, armies.attacks
    count, owner = len(tiles), land.owner
    sides = edges(terrain)
    others = [jnp.where(edge > 0, o, owner) for o, edge in zip(around(owner), sides, strict=True)]
    outlet = (terrain.shore > 0) | (owner == 0) | (land.rival == 0)
    foreign = land.rival
    for other in others:
        outlet |= other == 0
        foreign = jnp.where(other != owner, other, foreign)
    shut = ~flood(outlet, *((sides[k] > 0) & (others[k] == owner) for k in range(2)))
    (cells,) = tally(count, owner, foreign, shut, terrain.land - land.taken)
    contact = cells * ~(jnp.eye(count, dtype=bool) | allied)
    falls = (2 * cells.sum(axis=1) < tiles) | ((borders > 0).sum(axis=1) == 1)
    heir = jnp.where(contact > 0, attacks.T + contact * 1e-6, 0).argmax(axis=1).astype(jnp.int32)
    heir = jnp.where(falls & (heir > 0), heir, jnp.arange(count, dtype=jnp.int32))
    heirs = heir.astype(owner.dtype)
    owner = barrier(jnp.where(shut, look_up(heirs, owner), owner))
    # What the loser holds of the next cells goes with the region.
    orphan = jnp.zeros_like(shut)
    for lost, other in zip(around(owner != land.owner), others, strict=True):
        orphan |= lost & (other == land.rival)
    rival = jnp.where(orphan & (land.rival != land.owner), look_up(heirs, land.rival), land.rival)
    return hand_over(land, owner, barrier(jnp.where(land.taken > 0, rival, owner))), heir


def flood(seeds: jax.Array, east: jax.Array, south: jax.Array) -> jax.Array:
    """The cells that `seeds` reach, where a cell is joined to the next `east` and `south`.

    If the flood has not ended after SPREADS, that is all of them.
    """
    # For each stride and axis, the cells that are joined all the way to the one so far ahead.
    leaps = []
    for shift, joined in ((_from_east, _pack(east)), (_from_south, _pack(south))):
        for stride in STRIDES:
            leaps.append((shift, stride, joined))
            joined = barrier(joined & shift(joined, stride))

    def spread(wet: jax.Array) -> jax.Array:
        for shift, stride, joined in leaps:
            wet = barrier(wet | shift(wet, stride) & joined | shift(wet & joined, -stride))
        return wet

    wet, settled = settle(spread, _pack(seeds), SPREADS)
    return _unpack(jnp.where(settled, wet, ~jnp.uint32(0)))[: len(seeds)]


def _pack(cells: jax.Array) -> jax.Array:
    """uint32 [words, columns]: WORD rows to a word, the first in its lowest bit."""
    bits = barrier(jnp.pad(barrier(cells), ((0, -len(cells) % WORD), (0, 0))))
    bits = bits.reshape(-1, WORD, cells.shape[1]).astype(jnp.uint32)
    return barrier(reduce(jnp.bitwise_or, [bits[:, place] << place for place in range(WORD)]))


def _unpack(words: jax.Array) -> jax.Array:
    places = jnp.arange(WORD, dtype=jnp.uint32)[:, None]
    return barrier(words[:, None] >> places & 1 > 0).reshape(-1, words.shape[1])


def _from_east(words: jax.Array, stride: int) -> jax.Array:
    """The bit of the cell `stride` to the east of each, or 0."""
    return lax.pad(words, jnp.uint32(0), [(0, 0, 0), (-stride, stride, 0)])


def _from_south(words: jax.Array, stride: int) -> jax.Array:
    """The bit of the cell `stride` to the south of each, or 0."""
    step = 1 if stride > 0 else -1
    next_words = lax.pad(words, jnp.uint32(0), [(-step, step, 0), (0, 0, 0)])
    if stride > 0:
        return words >> stride | next_words << WORD - stride
    return words << -stride | next_words >> WORD + stride
