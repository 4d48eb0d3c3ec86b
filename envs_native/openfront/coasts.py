"""Who holds a map's berths, and where each player can sail. See `charts` for the terms."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import barrier, reduce_many_rows, reduce_rows, take_flat

from . import land
from .charts import BODIES, FORD, HARBOURS, NO_ROUTE, Sea
from .terrain import Terrain

NO_BERTH = -1


class Coasts(NamedTuple):
    """int32 [BERTHS, HARBOURS]: a row, or NO_BERTH."""

    holder: jax.Array
    across: jax.Array  # Who holds the far bank of its ford. With no ford, that is its holder.


def coasts(holder: jax.Array, terrain: Terrain) -> Coasts:
    """`holder` is by cell."""
    sea = terrain.sea
    banks = (
        land.at(holder, terrain.cell, *tile).astype(jnp.int32) for tile in (sea.site, sea.across)
    )
    return barrier(Coasts(*(jnp.where(sea.used, bank, NO_BERTH) for bank in banks)))


def fords(coasts: Coasts, count: int) -> jax.Array:
    """bool [N, N]: the first row faces a berth of the second across narrow water."""
    apart = coasts.holder != coasts.across
    index = jnp.where(apart, coasts.across * count + coasts.holder, count**2)
    return marks(index, count**2).reshape(count, count)


def share_water(coasts: Coasts, sea: Sea, count: int) -> jax.Array:
    """bool [N, N]: both rows have a berth on the same body of water."""
    index = jnp.where(coasts.holder == NO_BERTH, BODIES * count, BODIES * coasts.holder + sea.body)
    touched = marks(index, BODIES * count).reshape(count, BODIES)
    bits = barrier((touched << jnp.arange(BODIES, dtype=jnp.int32)).sum(axis=1, dtype=jnp.int32))
    return bits[:, None] & bits > 0


def harbours(coasts: Coasts, row: jax.Array) -> jax.Array:
    """bool [HARBOURS]: the row holds one of its berths."""
    return barrier(reduce_rows(jnp.logical_or, lambda holder: holder == row, coasts.holder))


def voyages(coasts: Coasts, sea: Sea, row: jax.Array) -> jax.Array:
    """int32 [BERTHS, HARBOURS]: the ticks that a row's boat needs to each berth, or NO_ROUTE."""
    blocked = jnp.where(harbours(coasts, row), 0, NO_ROUTE).astype(sea.distance.dtype)
    between = reduce_many_rows(jnp.minimum, jnp.maximum, sea.distance, blocked[:, None])
    ticks = jnp.maximum(between, sea.offset + 2 * FORD).astype(jnp.int32)
    ticks = jnp.where(coasts.across == row, FORD, ticks)
    return barrier(jnp.where((coasts.holder == NO_BERTH) | (coasts.holder == row), NO_ROUTE, ticks))


def site(sea: Sea, berth: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The x and y of berths, by their places in the flattened table."""
    return take_flat(sea.site[0], berth), take_flat(sea.site[1], berth)


def nearest_berth(sea: Sea, allowed: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    gap = abs(sea.site[0] - x) + abs(sea.site[1] - y)
    return jnp.where(allowed, gap, NO_ROUTE).argmin().astype(jnp.int32)


def harbour_of(berth: jax.Array) -> jax.Array:
    return berth % HARBOURS


def marks(index: jax.Array, count: int) -> jax.Array:
    """bool [count]: which numbers are among `index`."""
    marks = jnp.zeros(count, bool).at[barrier(index.ravel())]
    return barrier(marks.set(True, mode="drop", wrap_negative_indices=False))
