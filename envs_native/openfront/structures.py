"""The structures of one game. Factories and SAM launchers cost gold, and do nothing."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import barrier, overlay

from . import formulas, land
from .formulas import BUILD_TICKS, CITY, KINDS, PORT, POST, SPACING
from .scene import BLOCK
from .terrain import Terrain

DELAY = 2  # Ticks from an order to the start of the work.
SCRAP = 330  # A bot marks what it captures on its next turn, and it is gone 300 ticks later.
NEVER = 2**30
ROW_BITS = 16  # Enough for any row of players.


class Structures(NamedTuple):
    """int32 [U]"""

    kind: jax.Array  # One of `formulas.KINDS`, or 0 for an empty place
    owner: jax.Array
    x: jax.Array
    y: jax.Array
    level: jax.Array
    ready: jax.Array  # The tick from which it works
    gone: jax.Array  # The tick at which it is scrapped
    harbour: jax.Array  # Of a port


class Works(NamedTuple):
    """What some rows want to buy, int32 [K]."""

    row: jax.Array
    kind: jax.Array  # 0 for nothing
    upgrades: jax.Array  # The place of the structure that gains a level, or -1 for a new one
    x: jax.Array
    y: jax.Array
    harbour: jax.Array


def init_structures(capacity: int) -> Structures:
    return Structures(*jnp.zeros((len(Structures._fields), capacity), jnp.int32))


def totals(built: Structures, count: int, values: jax.Array) -> jax.Array:
    """int32 [N, KINDS]: the sums of `values` [U] over each row's structures of each kind."""
    index, values = barrier((KINDS * built.owner + built.kind, values * (built.kind > 0)))
    sums = jnp.zeros(count * KINDS, jnp.int32).at[index].add(values, wrap_negative_indices=False)
    return sums.reshape(count, KINDS)


def prices(built: Structures, bought: jax.Array) -> jax.Array:
    """[N, KINDS], given the levels of each kind that a row has ever `bought`."""
    return formulas.prices(jnp.minimum(totals(built, len(bought), built.level), bought))


def city_levels(built: Structures, count: int, ticks: jax.Array) -> jax.Array:
    """int32 [len(ticks), N]: each row's levels of cities that work at each of these ticks."""
    works = (built.kind == CITY) & (built.ready <= ticks[:, None])
    owned = built.owner[:, None] == jnp.arange(count)
    return (jnp.float32(works * built.level) @ jnp.float32(owned)).round().astype(jnp.int32)


def most_ports(built: Structures) -> int:
    """Trade costs the square of their number, so they get only a part of the places."""
    return min(len(built.kind), 4 + len(built.kind) // 4)


def has_room(built: Structures) -> jax.Array:
    """bool [KINDS]: there is a place for a new structure."""
    ports = (built.kind == PORT).sum() < most_ports(built)
    return (built.kind == 0).any() & (ports | (jnp.arange(KINDS) != PORT))


def crowded(built: Structures, x: jax.Array, y: jax.Array) -> jax.Array:
    """Whether these tiles are too near a structure for another."""
    gap = (x[..., None] - built.x) ** 2 + (y[..., None] - built.y) ** 2
    return ((built.kind > 0) & (gap < SPACING**2)).any(axis=-1)


def crowded_blocks(built: Structures, terrain: Terrain) -> jax.Array:
    """`crowded` for the middle of every block, at a cost that follows the structures."""
    rows, columns = land.by_middle(terrain.land).shape
    steps = jnp.arange(2 * SPACING // BLOCK + 1, dtype=jnp.int32)[:, None]

    def around(place: jax.Array, blocks: int) -> tuple[jax.Array, jax.Array]:
        """The blocks along one axis that may be too near, and the square of how near they are."""
        near = (place - SPACING - terrain.cell) // terrain.block + 1 + steps
        gap = (terrain.block * near + terrain.cell - place) ** 2
        return barrier((near, jnp.where((near >= 0) & (near < blocks), gap, SPACING**2)))

    (column, across), (row, down) = around(built.x, columns), around(built.y, rows)
    close = (built.kind > 0) & (across + down[:, None] < SPACING**2)
    index = barrier(jnp.where(close, row[:, None] * columns + column, rows * columns).ravel())
    marks = jnp.zeros(rows * columns, bool).at[index].set(True, wrap_negative_indices=False)
    return marks.reshape(rows, columns)


def carry_out(
    built: Structures, works: Works, holder: jax.Array, terrain: Terrain, tick: jax.Array
) -> tuple[Structures, jax.Array]:
    """Make those `works` that are legal. Also returns which they were. `holder` is by cell."""
    old = jax.tree.map(lambda column: column[works.upgrades], built)
    upgrades = (works.upgrades >= 0) & (old.owner == works.row) & (old.kind == works.kind)
    upgrades &= (works.kind > 0) & (old.kind != POST) & (old.ready <= tick)
    built = built._replace(level=built.level.at[works.upgrades].add(upgrades.astype(jnp.int32)))

    ports = works.kind == PORT
    wanted = (works.upgrades < 0) & (works.kind > 0)
    wanted &= land.at(holder, terrain.cell, works.x, works.y) == works.row
    quay = (built.kind == PORT).sum() + jnp.cumsum(wanted & ports) <= most_ports(built)
    wanted &= jnp.where(ports, quay, ~crowded(built, works.x, works.y))
    empty = built.kind == 0
    place = wanted[:, None] & empty & (jnp.cumsum(wanted)[:, None] == jnp.cumsum(empty))
    new = Structures(
        kind=works.kind,
        owner=works.row,
        x=works.x,
        y=works.y,
        level=jnp.ones_like(works.row),
        ready=tick + DELAY + jnp.array(BUILD_TICKS, jnp.int32)[works.kind],
        gone=jnp.full_like(works.row, NEVER),
        harbour=works.harbour,
    )

    def put(old: jax.Array, value: jax.Array) -> jax.Array:
        return jnp.where(place.any(axis=0), (place * value[:, None]).sum(0, dtype=old.dtype), old)

    return jax.tree.map(put, built, new), upgrades | place.any(axis=1)


def capture(built: Structures, owner: jax.Array, bot: jax.Array, tick: jax.Array) -> Structures:
    """A structure goes to the `owner` [U] of its cell, but a post is destroyed."""
    lost = owner != built.owner
    gone = jnp.where(lost, jnp.where(bot[owner], tick + SCRAP, NEVER), built.gone)
    stands = ~(lost & (built.kind == POST)) & (tick < gone) & (owner > 0)
    return built._replace(kind=built.kind * stands, owner=owner, gone=gone)


def guards(
    built: Structures, holders: tuple[jax.Array, jax.Array], cell: jax.Array, tick: jax.Array
) -> jax.Array:
    """By cell: whichever of its two `holders` has a finished post in range, or 0."""
    posts = (built.kind == POST) & (built.ready <= tick)
    y, x = (cell * jnp.arange(side, dtype=jnp.int32) + cell // 2 for side in holders[0].shape)

    reach = jnp.maximum(formulas.POST_RANGE, 0.71 * cell)  # It covers at least its own cell.

    def cover(post: jax.Array) -> jax.Array:
        owner = built.owner[post]
        gap = (y[:, None] - built.y[post]) ** 2 + (x - built.x[post]) ** 2
        own = (holders[0] == owner) | (holders[1] == owner)
        # Where both holders have a post, the later one counts.
        return jnp.where(own & (gap <= reach**2), post << ROW_BITS | owner, 0)

    return (overlay(cover, posts) & (1 << ROW_BITS) - 1).astype(holders[0].dtype)
