"""A plain strategy for a seat, which plays on either game."""

import jax
import jax.numpy as jnp

from .actions import flags
from .land import by_block
from .maps import Terrain
from .scene import BLOCK, ORDER, SITES, Orders, Scene


def scripted(scene: Scene, terrain: Terrain, key: jax.Array) -> Orders:
    """For every seat."""
    seats = len(scene.may)
    each = jax.vmap(_one_seat, (None, None, 0, 0))
    return each(scene, terrain, jnp.arange(seats), jax.random.split(key, seats))


def _one_seat(scene: Scene, terrain: Terrain, seat: jax.Array, key: jax.Array) -> Orders:
    """Spawn on the largest landmass, expand, build cities, and attack the weakest neighbour."""
    me, may = seat + 1, {name: scene.may[seat] >> bit & 1 > 0 for name, bit in ORDER.items()}
    sites = dict(zip(SITES, flags(scene.sites[seat], range(len(SITES))), strict=True))
    luck = 1 + jax.random.uniform(key, sites["spawn"].shape, jnp.float32)
    luck *= jnp.where(
        scene.spawning, sites["spawn"] * (1.0 + by_block(terrain.mass)) ** 4, sites["ground"]
    )
    y, x = (
        BLOCK * k.astype(jnp.int32) + BLOCK // 2 for k in jnp.divmod(luck.argmax(), luck.shape[1])
    )
    victim = jnp.where(may["attack"], scene.troops, jnp.inf).argmin().astype(jnp.int32)
    fill, strong = scene.troops[me] / scene.cap[me], scene.troops[me] > 2 * scene.troops[victim]
    wishes = {
        "spawn": scene.spawning,
        "build": may["build"][0] & scene.builds[seat, 0] & sites["ground"].any(),
        "expand": may["expand"][0] & (fill > 0.15) & (scene.sent[seat, 0] < 2000),
        "attack": may["attack"].any() & (((fill > 0.5) & strong) | (fill > 0.9)),
    }
    order = jnp.select([*wishes.values()], [jnp.int32(ORDER[name]) for name in wishes], 0)
    share = jnp.where(order == ORDER["expand"], 0.2, 0.35).astype(jnp.float32)
    return Orders(order, victim, x, y, jnp.int32(0), jnp.int32(0), share)
