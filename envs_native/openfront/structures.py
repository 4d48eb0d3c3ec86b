"""The cities and defence posts of one game."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import overlay

from . import formulas
from .formulas import BUILD_TICKS, CITY, POST
from .scene import CELL

DELAY = 2  # Ticks from an order to the start of the work.
SCRAP = 330  # A bot marks what it captures on its next turn, and it is gone 300 ticks later.
NEVER = 2**30
ROW_BITS = 16  # Enough for any row of players.


class Structures(NamedTuple):
    """int32 [U]"""

    kind: jax.Array  # CITY, POST, or 0 for an empty place
    owner: jax.Array
    x: jax.Array
    y: jax.Array
    level: jax.Array
    ready: jax.Array  # The tick from which it works
    gone: jax.Array  # The tick at which it is scrapped


def levels(built: Structures, count: int, kind: int, tick: jax.Array | int = NEVER) -> jax.Array:
    """[N]: each row's levels of this kind that work at `tick`."""
    own = built.owner == jnp.arange(count)[:, None]
    counted = own & (built.kind == kind) & (built.ready <= tick)
    return (counted * built.level).sum(axis=1, dtype=jnp.int32)


def prices(built: Structures, bought: jax.Array) -> jax.Array:
    """[N, 2]: of a city and a post, given the levels of each that a row has ever `bought`."""
    owned = jnp.stack([levels(built, len(bought), kind) for kind in (CITY, POST)], axis=1)
    return jnp.stack(formulas.prices(*jnp.minimum(owned, bought).T), axis=1)


def crowded(built: Structures, x: jax.Array, y: jax.Array) -> jax.Array:
    """Whether these tiles are too near a structure for another."""
    gap = (x[..., None] - built.x) ** 2 + (y[..., None] - built.y) ** 2
    return ((built.kind > 0) & (gap < formulas.SPACING**2)).any(axis=-1)


def add(built: Structures, new: Structures, wanted: jax.Array) -> tuple[Structures, jax.Array]:
    """Add those of `new` [S] that are `wanted`, while there is room. Also returns which fit."""
    empty = built.kind == 0
    place = wanted[:, None] & empty & (jnp.cumsum(wanted)[:, None] == jnp.cumsum(empty))
    work = jnp.where(new.kind == CITY, BUILD_TICKS[CITY], BUILD_TICKS[POST])
    new = new._replace(ready=new.ready + DELAY + work)

    def put(old: jax.Array, value: jax.Array) -> jax.Array:
        return jnp.where(place.any(axis=0), (place * value[:, None]).sum(0, dtype=old.dtype), old)

    return jax.tree.map(put, built, new), place.any(axis=1)


def capture(built: Structures, holder: jax.Array, bot: jax.Array, tick: jax.Array) -> Structures:
    """A city goes with its cell, and a post is destroyed."""
    owner = holder[built.y // CELL, built.x // CELL].astype(jnp.int32)
    lost = owner != built.owner
    gone = jnp.where(lost, jnp.where(bot[owner], tick + SCRAP, NEVER), built.gone)
    stands = ~(lost & (built.kind == POST)) & (tick < gone)
    return built._replace(kind=built.kind * stands, owner=owner, gone=gone)


def guards(built: Structures, holders: tuple[jax.Array, jax.Array], tick: jax.Array) -> jax.Array:
    """By cell: whichever of its two `holders` has a finished post in range, or 0."""
    posts = (built.kind == POST) & (built.ready <= tick)
    y, x = (CELL * jnp.arange(side) + (CELL - 1) / 2 for side in holders[0].shape)

    def cover(post: jax.Array) -> jax.Array:
        owner = built.owner[post]
        gap = (y[:, None] - built.y[post]) ** 2 + (x - built.x[post]) ** 2
        own = (holders[0] == owner) | (holders[1] == owner)
        # Where both holders have a post, the later one counts.
        return jnp.where(own & (gap <= formulas.POST_RANGE**2), post << ROW_BITS | owner, 0)

    return (overlay(cover, posts) & (1 << ROW_BITS) - 1).astype(holders[0].dtype)
