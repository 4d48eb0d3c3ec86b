"""The heads of an action, their masks, and the orders that an action stands for.

A seat's entities are itself, then its rivals, then its units.
"""

import jax
import jax.numpy as jnp
import numpy as np

from rtsjax.env import Head, Observation
from rtsjax.nets import categorical

from .scene import BLOCK, BUILDS, ORDER, ORDERS, SITES, TIES, Scene, SeatOrders

SHARES = (0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0)
# Logit biases. The land rules offer only these orders, so their policies start the others as RARE.
PRIOR = dict.fromkeys(("spawn", "expand", "attack", "build", "upgrade"), 0.0)
PRIOR |= {"wait": 1.0, "retreat": -2.0}
RARE = -6.0
REACH = 64  # Tiles from an order's site to the block that may stand for it.

NEEDS = {  # By head, the orders that use it. Each has a row in the head's table of masks.
    "player": [name for name, order in ORDERS.items() if order.player],
    "unit": [name for name, order in ORDERS.items() if order.unit],
    "build": [name for name, order in ORDERS.items() if order.builds],
}
_ROWS = {
    head: tuple(names.index(name) if name in names else -1 for name in ORDERS)
    for head, names in NEEDS.items()
}
_ROWS["cell"] = tuple(SITES.index(order.site) if order.site else -1 for order in ORDERS.values())
_ROWS["share"] = tuple(0 if order.share else -1 for order in ORDERS.values())

HEADS = (
    Head("order", "choice", tuple(ORDERS), prior=tuple(PRIOR.get(name, RARE) for name in ORDERS)),
    Head("player", "pointer", follows="order", rows=_ROWS["player"]),
    Head("cell", "cell", follows="order", rows=_ROWS["cell"]),
    Head("unit", "pointer", follows="order", rows=_ROWS["unit"]),
    Head("build", "choice", BUILDS, follows="order", rows=_ROWS["build"]),
    Head("share", "choice", tuple(f"{s:g}" for s in SHARES), follows="order", rows=_ROWS["share"]),
)


def unpack_bits(bits: jax.Array, places: list[int] | range) -> jax.Array:
    """bool [places, ...]: whether each of these bits is set."""
    return bits >> np.array(places, bits.dtype).reshape(-1, *[1] * bits.ndim) & 1 > 0


def rivals(scene: Scene, seat: jax.Array, count: int) -> jax.Array:
    """The rows of the players that a seat is shown: near or allied first, then by size. 0 pads."""
    near = (scene.border[seat] > 0) | (scene.sent[seat] + scene.received[seat] > 0)
    near |= scene.ties[seat] & (1 << TIES.index("allied") | 1 << TIES.index("asks")) > 0
    rank = (scene.tiles > 0) * (near + scene.tiles / jnp.maximum(scene.land, 1))
    rank = jnp.pad(rank.at[0].set(0).at[seat + 1].set(0), (0, count)).astype(jnp.float32)
    rank, rows = jax.lax.top_k(rank, count)
    return rows * (rank > 0)


def masks(scene: Scene, seat: jax.Array, rows: jax.Array) -> dict[str, jax.Array]:
    """For a seat with the rivals `rows`. An order is allowed only if it can be completed."""
    may, units = scene.may[seat], scene.unit_may[seat]
    players = jnp.concatenate([may[:1], jnp.zeros(1, may.dtype), may[rows] * (rows > 0), 0 * units])
    tables = {
        "player": unpack_bits(players, [ORDER[name] for name in NEEDS["player"]]),
        "cell": unpack_bits(scene.sites[seat].ravel(), range(len(SITES))),
        "unit": unpack_bits(
            jnp.pad(units, (2 + len(rows), 0)), [ORDER[name] for name in NEEDS["unit"]]
        ),
        "build": scene.builds[seat]
        & np.array([np.isin(BUILDS, ORDERS[name].builds) for name in NEEDS["build"]]),
    }
    orders = unpack_bits(may[0], range(len(ORDERS))) | np.isin(list(ORDERS), NEEDS["player"])
    for head in HEADS[1:-1]:
        orders &= jnp.append(tables[head.name].any(axis=1), True)[np.array(head.rows)]
    orders = orders.at[ORDER["wait"]].max(~orders.any())
    return {name: mask[..., None] for name, mask in {"order": orders, **tables}.items()}


def decode(scene: Scene, action: jax.Array, count: int) -> SeatOrders:
    """`action` is [S, heads], for seats that are shown `count` rivals."""
    order, player, cell, unit, build, share = action.astype(jnp.int32).T
    rows = jax.vmap(rivals, (None, 0, None))(scene, jnp.arange(len(action)), count)
    player = jnp.where(player[:, None] == 2 + jnp.arange(count), rows, 0).sum(1, dtype=jnp.int32)
    y, x = (BLOCK * place + BLOCK // 2 for place in jnp.divmod(cell, scene.sites.shape[-1]))
    unit = (unit - 2 - count).clip(0, scene.unit_kind.shape[-1] - 1)
    share = jnp.array(SHARES, jnp.float32)[share]
    return SeatOrders(order, player, x, y, unit, build, share)


def encode(scene: Scene, orders: SeatOrders, count: int) -> tuple[jax.Array, ...]:
    """The inverse of `decode`: the nearest legal action [S, heads], and whether there is one [S].

    Shares and sites are rounded to what is allowed. Unused heads are 0, as are all without one.
    """
    seats = jnp.arange(len(scene.may))
    return jax.vmap(lambda seat, order: _encode(scene, seat, order, count))(seats, orders)


def _encode(scene: Scene, seat: jax.Array, given: SeatOrders, count: int) -> tuple[jax.Array, ...]:
    rows = rivals(scene, seat, count)
    tables = masks(scene, seat, rows)
    players = jnp.pad(rows, (2, scene.unit_kind.shape[-1]))
    y, x = BLOCK * jnp.indices(scene.sites.shape[1:]).reshape(2, -1) + (BLOCK - 1) / 2
    away = jnp.hypot(x - given.x, y - given.y)
    missed = jnp.abs(jnp.array(SHARES) - given.share)
    # The options that would do, and how far off each is.
    fits: dict[str, tuple[jax.Array, jax.Array | float]] = {
        "player": (players == given.player, 0.0),
        "cell": (away <= REACH, away),
        "unit": (jnp.arange(len(players)) == 2 + count + given.unit, 0.0),
        "build": (jnp.arange(len(BUILDS)) == given.build, 0.0),
        "share": (given.share > 0, missed),
    }
    columns = [given.order]
    legal = tables["order"][given.order, 0]
    for head in HEADS[1:]:
        row = jnp.array(head.rows)[given.order]
        fit, gap = fits[head.name]
        if head.name in tables:
            fit &= tables[head.name][row, :, 0]
        columns.append((row >= 0) * jnp.where(fit, gap, jnp.inf).argmin())
        legal &= (row < 0) | fit.any()
    return legal * jnp.stack(columns).astype(jnp.int32), legal


def random_action(view: Observation, key: jax.Array) -> jax.Array:
    """One game's action [S, heads], in which each head picks evenly among what it allows."""
    noise = jax.random.uniform(key, (len(HEADS), *view.acts.shape), jnp.float32)
    columns: dict[str, jax.Array] = {}
    for head, uniform in zip(HEADS, noise, strict=True):
        used, mask = head.allows(view, columns)
        even = categorical.normalise(jnp.zeros((len(uniform), *mask.shape[-2:])), mask)
        columns[head.name] = used * categorical.sample(even, uniform, 1.0)
    return jnp.concatenate(list(columns.values()), axis=-1)
