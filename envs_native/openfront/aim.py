"""The sites of orders, for a seat that is shown no grid: each order goes to its obvious place."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from rtsjax.runtime.ops import barrier

from . import coasts, dice, land, sites
from .charts import NO_ROUTE
from .orders import IMMUNITY
from .scene import BOT, BUILDS, HUMAN, NATION, ORDER, ORDERS, SITES, TIES, Scene, SeatOrders
from .terrain import SPAWNS, Terrain

BERTH_BITS = 10
AT_PLAYERS = ("boat", "move_warship", "launch")  # These name a player in place of a site.


class Passages(NamedTuple):
    """A seat's ways by sea."""

    ticks: jax.Array  # int32 [N]: of the shortest voyage to each row's shores, or NO_ROUTE
    berth: jax.Array  # int32 [N]: where that voyage ends
    quays: jax.Array  # bool [BERTHS, HARBOURS]: where it may build a port


def passages(scene: Scene, terrain: Terrain, seat: jax.Array) -> Passages:
    sea = terrain.sea
    shores = coasts.coasts(scene.owner, terrain)
    bits = land.at(scene.sites[seat], terrain.block, *sea.site)
    ticks = coasts.voyages(shores, sea, seat + 1)
    ticks = jnp.where(_has(bits, "landing"), ticks, NO_ROUTE).ravel()
    ways = barrier(ticks << BERTH_BITS | jnp.arange(ticks.size, dtype=jnp.int32))
    shortest = jnp.full(len(scene.tiles), NO_ROUTE << BERTH_BITS, jnp.int32)
    shortest = shortest.at[barrier(jnp.maximum(shores.holder, 0).ravel())].min(ways)
    # A block is a landing if any berth in it is, which says nothing of its other berths.
    allied = scene.ties[seat] >> TIES.index("allied") & 1 > 0
    immune = ((scene.kind == HUMAN) | (scene.kind == NATION)) & (scene.tick < IMMUNITY)
    return Passages(
        ticks=jnp.where(allied | immune, NO_ROUTE, shortest >> BERTH_BITS),
        berth=shortest & (1 << BERTH_BITS) - 1,
        quays=(shores.holder == seat + 1) & _has(bits, "coast"),
    )


def placed(
    scene: Scene, terrain: Terrain, seat: jax.Array, ways: Passages, order: SeatOrders
) -> SeatOrders:
    """One seat's order, with its x and y."""
    port = (ways.quays * (1 + terrain.sea.remoteness)).argmax().astype(jnp.int32)
    berth = jnp.where(order.order == ORDER["boat"], ways.berth[order.player], port)
    ashore = (order.order == ORDER["boat"]) | (order.order == ORDER["build_port"])
    place = jnp.where(
        ashore, jnp.stack(coasts.site(terrain.sea, berth)), _block(scene, terrain, seat, order)
    )
    x, y = jnp.where(order.order == ORDER["spawn"], _spawn(scene, terrain, seat), place)
    return order._replace(x=x, y=y)


def _has(bits: jax.Array, site: str | jax.Array) -> jax.Array:
    place = SITES.index(site) if isinstance(site, str) else site
    return bits.astype(jnp.int32) >> place & 1 > 0


def _spawn(scene: Scene, terrain: Terrain, seat: jax.Array) -> jax.Array:
    """A roomy site that is far from the nations. Each seat has its own to pick from."""
    rivals = (scene.kind != BOT) & (scene.tiles > 0)
    gaps = abs(terrain.spawns[:, None] - scene.home).sum(axis=-1) / terrain.side
    peace = jnp.where(rivals, gaps, 1 / 3).min(axis=1)
    numbers = jnp.arange(SPAWNS, dtype=jnp.int32)
    luck = 2 + dice.uniform(SPAWNS * scene.home.sum(dtype=jnp.int32) + numbers)
    own = numbers % min(len(scene.may), SPAWNS) == seat % SPAWNS
    return terrain.spawns[jnp.where(own, terrain.room * peace * luck, -1).argmax()]


def _block(scene: Scene, terrain: Terrain, seat: jax.Array, order: SeatOrders) -> jax.Array:
    """The site nearest to the middle of the land of the player that is named, or else its own.

    A bomb falls on that player. A defence post faces the seat's most dangerous neighbour.
    """
    site = jnp.array([SITES.index(kind.site or "ground") for kind in ORDERS.values()], jnp.int32)
    holder = barrier(land.by_middle(scene.owner).astype(jnp.int32))
    aimed = (order.order == ORDER["launch"]) | (order.order == ORDER["move_warship"])
    theirs = holder == jnp.where(aimed, order.player, seat + 1)
    allowed = _has(scene.sites[seat], site[order.order]) & (
        theirs | (order.order != ORDER["launch"])
    )
    x, y = land.middles(terrain)
    middle = [
        (theirs * axis).sum(dtype=jnp.float32) / jnp.maximum(theirs.sum(), 1) for axis in (x, y)
    ]
    danger = (scene.border[seat] > 0) * (scene.troops + 10 * scene.received[seat])
    post = (order.order == ORDER["build"]) & (order.build == BUILDS.index("Defense Post"))
    facing = sites.facing(post & (holder == danger.argmax()) & (holder > 0), terrain)
    score = facing - jnp.hypot(x - middle[0], y - middle[1]) / terrain.side
    return jnp.stack(sites.best(allowed, score, terrain))
