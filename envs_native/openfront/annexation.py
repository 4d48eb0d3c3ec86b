"""Land that is shut in by other players changes hands for free."""

import jax
import jax.numpy as jnp
from jax import lax

from .land import Land, around, edges, hand_over, look_up, tally
from .maps import Terrain

WORD = 32


def annex(
    land: Land, terrain: Terrain, tiles: jax.Array, borders: jax.Array, attacks: jax.Array
) -> tuple[Land, jax.Array]:
    """Take the regions that reach neither a shore nor free land. Also returns each row's heir.

    Where they are most of a player's land, they fall only to a sole neighbour.
    """
    count, owner, sides = len(tiles), land.owner, edges(terrain)
    others = [jnp.where(edge > 0, o, owner) for o, edge in zip(around(owner), sides, strict=True)]
    outlet = (terrain.shore > 0) | (owner == 0) | (land.rival == 0)
    foreign = land.rival
    for other in others:
        outlet |= other == 0
        foreign = jnp.where(other != owner, other, foreign)
    shut = ~flood(outlet, *((sides[k] > 0) & (others[k] == owner) for k in range(2)))
    (cells,) = tally(count, owner, foreign, shut, terrain.land - land.taken)
    contact = cells * ~jnp.eye(count, dtype=bool)
    falls = (2 * cells.sum(axis=1) < tiles) | ((borders > 0).sum(axis=1) == 1)
    heir = jnp.where(contact > 0, attacks.T + contact * 1e-6, 0).argmax(axis=1).astype(jnp.int32)
    heir = jnp.where(falls & (heir > 0), heir, jnp.arange(count, dtype=jnp.int32))
    owner = jnp.where(shut, look_up(heir, owner), owner)
    # What the loser holds of the next cells goes with the region.
    orphan = jnp.zeros_like(shut)
    for lost, other in zip(around(owner != land.owner), others, strict=True):
        orphan |= lost & (other == land.rival)
    rival = jnp.where(orphan & (land.rival != land.owner), look_up(heir, land.rival), land.rival)
    return hand_over(land, owner, jnp.where(land.taken > 0, rival, owner)), heir


def flood(seeds: jax.Array, east: jax.Array, south: jax.Array) -> jax.Array:
    """The cells that `seeds` reach, where a cell is joined to the next `east` and `south`."""
    places, columns = jnp.arange(WORD, dtype=jnp.uint32), seeds.shape[1]

    def pack(mask: jax.Array) -> jax.Array:
        bits = jnp.pad(mask, ((0, 0), (0, -columns % WORD))).reshape(len(mask), -1, WORD)
        return (bits.astype(jnp.uint32) << places).sum(axis=-1, dtype=jnp.uint32)

    def spread(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        wet = carry[0]
        right, below = around(wet)[:2]
        out = wet & east
        more = wet | (wet >> 1 | right << WORD - 1) & east | out << 1 | around(out)[2] >> WORD - 1
        more |= below & south | around(wet & south)[3]
        return more, (more != wet).any()

    east, south = pack(east), pack(south)
    wet = lax.while_loop(lambda carry: carry[1], spread, (pack(seeds), jnp.bool_(True)))[0]
    return (wet[..., None] >> places & 1).reshape(len(wet), -1)[:, :columns] > 0
